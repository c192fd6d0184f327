/* script WORD...: a workload that a test spells out. sim.Script documents the words. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

struct word {
	void (*run)(const struct word *w);
	const char *text;
	long number;
	/* The word after it, or after its block. */
	const struct word *next;
};

/* Everyone waits here for the last to arrive, so that early spinners do not slow the start. */
static struct {
	atomic_int nr_spawned, nr_arrived;
	atomic_bool is_open;
	sem_t gate;
} *start;

static pid_t first_pid;
static sigset_t cue;

static void run_words(const struct word *from, const struct word *to)
{
	for (; from != to; from = from->next)
		from->run(from);
}

static void *run_block(void *arg)
{
	const struct word *w = arg;

	run_words(w + 1, w->next);
	return NULL;
}

static void do_repeat(const struct word *w)
{
	for (long i = 0; !w->number || i < w->number; i++)
		run_block((void *)w);
}

static void do_until(const struct word *w)
{
	while (sigtimedwait(&cue, NULL, &(struct timespec){}) < 0)
		run_block((void *)w);
}

static void do_fork(const struct word *w)
{
	for (long i = 0; i < (w->number ?: 1); i++) {
		pid_t child;

		start->nr_spawned++;
		must((child = fork()) >= 0);
		if (!child) {
			run_block((void *)w);
			_exit(0);
		}
	}
}

static void do_thread(const struct word *w)
{
	for (long i = 0; i < (w->number ?: 1); i++) {
		pthread_t thread;

		start->nr_spawned++;
		must(!pthread_create(&thread, NULL, run_block, (void *)w) &&
		     !pthread_detach(thread));
	}
}

static void do_ready(const struct word *w)
{
	if (start->is_open)
		return;
	announce(*w->text ? w->text : "other", getpid(), gettid());
	if (gettid() != first_pid) {
		start->nr_arrived++;
		while (sem_wait(&start->gate))
			;
		return;
	}
	while (start->nr_arrived < start->nr_spawned)
		sleep_until(now() + MS);
	start->is_open = true;
	announce_ready();
	for (int i = start->nr_arrived; i > 0; i--)
		sem_post(&start->gate);
}

/* The kernel counts a wait for a pending io_uring request as iowait, and no disk is needed. */
static void do_io(const struct word *w)
{
	static __thread struct io_uring_sqe *sqe;
	static __thread struct io_uring_params p;
	static __thread char *rings;
	static __thread int fd;
	struct __kernel_timespec length = { w->number / 1000000, w->number % 1000000 * US };

	if (!sqe) {
		must((fd = syscall(SYS_io_uring_setup, 1, &p)) >= 0);
		rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			     IORING_OFF_SQ_RING);
		sqe = mmap(NULL, sizeof(*sqe), PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQES);
		must(rings != MAP_FAILED && sqe != MAP_FAILED);
	}
	*sqe = (struct io_uring_sqe){ .opcode = IORING_OP_TIMEOUT, .addr = (u64)&length, .len = 1 };
	++*(atomic_uint *)(rings + p.sq_off.tail);
	must(syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
	*(atomic_uint *)(rings + p.cq_off.head) = *(atomic_uint *)(rings + p.cq_off.tail);
}

static void do_futex(const struct word *w)
{
	struct timespec length = { w->number / 1000000, w->number % 1000000 * US };
	int nobody_wakes = 0;

	syscall(SYS_futex, &nobody_wakes, FUTEX_WAIT_PRIVATE, 0, &length);
}

/* The write returns when a kworker has run on each CPU. */
static void do_kworkers(const struct word *w)
{
	int fd = open("/proc/sys/vm/stat_refresh", O_WRONLY);

	must(fd >= 0 && write(fd, "1", 1) == 1 && !close(fd));
}

static void do_allreduce(const struct word *w)
{
	static ncclComm_t comm;
	ncclUniqueId id;

	must(comm || (!ncclGetUniqueId(&id) && !ncclCommInitRank(&comm, 1, id, 0)));
	must(!ncclAllReduce(NULL, NULL, 0, 0, 0, comm, NULL));
}

/* Two buffers of the word's size, end to end, that belong to this thread. */
static char *buffers(const struct word *w)
{
	static __thread char *memory;
	static __thread long size;

	if (size < w->number) {
		size = w->number;
		must(memory = realloc(memory, 2 * size));
		memset(memory, 1, 2 * size);
	}
	return memory;
}

static void do_read(const struct word *w)
{
	char *host = buffers(w);

	must(!cuMemcpyDtoHAsync_v2(host, host + w->number, w->number, NULL));
}

static void do_write(const struct word *w)
{
	char *host = buffers(w);

	must(!cuMemcpyHtoDAsync_v2(host + w->number, host, w->number, NULL));
}

/* clang-format off */
#define DO(name, body) static void do_##name(const struct word *w) { body; }
DO(gpu, must(!cuInit(0)))
DO(launch, must(!cuLaunchKernel(NULL, w->number * US, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL)))
DO(sync, must(!cuStreamSynchronize(NULL)))
DO(poll, while (cuEventQuery(NULL) == CUDA_ERROR_NOT_READY))
DO(query, cuEventQuery(NULL))
DO(busy, spin_until(now() + w->number * US))
DO(burn, burn(w->number * US))
DO(spin, for (;;) spin(1 << 20))
DO(sleep, sleep_until(now() + w->number * US))
DO(pause, for (;;) pause())
DO(yield, sched_yield())
DO(await, while (sigwaitinfo(&cue, NULL) < 0))
DO(reap, while (wait(NULL) > 0))
DO(step, step_done())
DO(name, must(!prctl(PR_SET_NAME, w->text)))
DO(nice, must(!setpriority(PRIO_PROCESS, gettid(), w->number)))
DO(idle, must(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){})))
DO(realtime, must(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 })))
DO(cpus, must(!sched_setaffinity(0, sizeof(w->number), (cpu_set_t *)&w->number)))

#define VERB(name) { #name, do_##name }
static const struct verb {
	const char *name;
	void (*run)(const struct word *w);
} verbs[] = {
	VERB(repeat), VERB(fork), VERB(thread), VERB(ready), VERB(io), VERB(futex), VERB(allreduce),
	VERB(gpu), VERB(launch), VERB(sync), VERB(burn), VERB(spin), VERB(sleep), VERB(pause),
	VERB(yield), VERB(await), VERB(reap), VERB(step), VERB(name), VERB(nice), VERB(idle),
	VERB(realtime), VERB(cpus), VERB(kworkers), VERB(read), VERB(write), VERB(poll),
	VERB(query), VERB(busy), VERB(until), {},
};
/* clang-format on */

/* Parses *@args into @w and onward, up to a "]" or the end, and returns the next free word. */
static struct word *parse(char ***args, struct word *w)
{
	while (**args && strcmp(**args, "]")) {
		char *name = *(*args)++, *value = strchr(name, '=');
		const struct verb *verb = verbs;
		struct word *next = w + 1;

		if (value)
			*value++ = '\0';
		while (verb->name && strcmp(verb->name, name))
			verb++;
		if (!verb->name)
			errx(2, "unknown word \"%s\"", name);
		if (**args && !strcmp(**args, "[")) {
			++*args;
			next = parse(args, next);
			if (!*(*args)++)
				errx(2, "the block of \"%s\" has no \"]\"", name);
		}
		*w = (struct word){ verb->run, value ?: "", value ? strtol(value, NULL, 0) : 0,
				    next };
		w = next;
	}
	return w;
}

int main(int argc, char **argv)
{
	struct word *words = calloc(argc, sizeof(*words)), *end;

	argv++;
	end = parse(&argv, words);
	if (*argv)
		errx(2, "a \"]\" closes no block");

	start = mmap(NULL, sizeof(*start), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	must(start != MAP_FAILED && !sem_init(&start->gate, true, 0));
	first_pid = getpid();
	sigaddset(&cue, SIGUSR1);
	sigprocmask(SIG_BLOCK, &cue, NULL);
	steps_open();
	run_words(words, end);
}
