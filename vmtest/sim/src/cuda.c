/*
 * libcuda.so.1: one GPU for each process, with one queue. The GPU costs no
 * CPU: a launch only moves the time at which the queue drains.
 */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/prctl.h>

#include "gpu.h"

#define CUDA_ERROR_OUT_OF_MEMORY 2
#define CUDA_ERROR_NOT_READY 600

static atomic_ulong queue_end;
static const atomic_ulong *_Atomic hold_counter;
static atomic_ulong hold_value;
static unsigned int wait_mode = CU_CTX_SCHED_SPIN;

u64 sim_queue_end(void)
{
	return queue_end;
}

void sim_hold_queue(const atomic_ulong *counter, unsigned long value)
{
	hold_value = value;
	hold_counter = counter;
}

static bool is_done(u64 end)
{
	const atomic_ulong *counter = hold_counter;

	return now() >= end && (!counter || *counter >= hold_value);
}

__attribute__((used)) static int launch(void *function, unsigned int ns)
{
	unsigned long end = queue_end;
	u64 t = now();

	while (!atomic_compare_exchange_weak(&queue_end, &end, (end > t ? end : t) + ns))
		;
	return 0;
}

/* CUlaunchConfig begins with gridDimX, and a simulated graph with its length. */
__attribute__((used)) static int launch_described(const unsigned int *ns)
{
	return launch(NULL, *ns);
}

__attribute__((used)) static int synchronize(void)
{
	u64 end = queue_end;

	while (!is_done(end)) {
		if (wait_mode == CU_CTX_SCHED_BLOCKING_SYNC)
			sleep_until(end > now() ? end : now() + 50 * US);
		else if (wait_mode == CU_CTX_SCHED_YIELD)
			sched_yield();
		else
			spin(500);
	}
	return 0;
}

__attribute__((used)) static int query(void)
{
	return is_done(queue_end) ? 0 : CUDA_ERROR_NOT_READY;
}

static void *handle_events(void *unused)
{
	prctl(PR_SET_NAME, "cuda-EvtHandlr");
	for (;;)
		poll(NULL, 0, 100);
	return NULL;
}

__attribute__((used)) static int init(void)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, handle_events, NULL) ? CUDA_ERROR_OUT_OF_MEMORY : 0;
}

__attribute__((used)) static int set_flags(unsigned int flags)
{
	wait_mode = flags;
	return 0;
}

__attribute__((used)) static int driver_state;

/*
 * NVIDIA's entry points begin with a compare against a global, and a branch.
 * What a probe costs depends on the instruction under it.
 */
/* clang-format off */
#define ENTRY(name, body)						\
	__asm__(".pushsection .text\n"					\
		".p2align 4\n"						\
		".globl " #name "\n"					\
		".type " #name ", @function\n"				\
		#name ": cmpl $0x321cba00, driver_state(%rip)\n"	\
		"jne " #body "\n"					\
		"mov $4, %eax\n"					\
		"ret\n"							\
		".size " #name ", . - " #name "\n"			\
		".popsection")
/* clang-format on */

ENTRY(cuInit, init);
ENTRY(cuCtxSetFlags, set_flags);
ENTRY(cuLaunchKernel, launch);
ENTRY(cuLaunchKernel_ptsz, launch);
ENTRY(cuLaunchCooperativeKernel, launch);
ENTRY(cuLaunchCooperativeKernel_ptsz, launch);
ENTRY(cuLaunchKernelEx, launch_described);
ENTRY(cuLaunchKernelEx_ptsz, launch_described);
ENTRY(cuGraphLaunch, launch_described);
ENTRY(cuGraphLaunch_ptsz, launch_described);
ENTRY(cuStreamSynchronize, synchronize);
ENTRY(cuStreamSynchronize_ptsz, synchronize);
ENTRY(cuEventSynchronize, synchronize);
ENTRY(cuCtxSynchronize, synchronize);
ENTRY(cuCtxSynchronize_v2, synchronize);
ENTRY(cuMemcpyDtoH_v2, synchronize);
ENTRY(cuMemcpyDtoH_v2_ptds, synchronize);
ENTRY(cuMemcpyDtoHAsync_v2, synchronize);
ENTRY(cuMemcpyDtoHAsync_v2_ptsz, synchronize);
ENTRY(cuEventQuery, query);
