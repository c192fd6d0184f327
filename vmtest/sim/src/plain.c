/* Work with no GPU in it. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

/* A fixed amount of work, so that time taken by the scheduler lowers the rate. */
static void count(int unused)
{
	for (;;) {
		spin(2000000);
		step();
	}
}

void run_busy(void)
{
	announce("other", getpid(), getpid());
	count(0);
}

void run_cpu(void)
{
	for (int i = 1; i < 4; i++)
		fork_as("other", count, 0);
	run_busy();
}

static int ping[2], pong[2];

static void answer(int unused)
{
	for (;;) {
		receive_byte(ping[0]);
		send_byte(pong[1]);
	}
}

void run_pingpong(void)
{
	announce("other", getpid(), getpid());
	must(!pipe(ping) && !pipe(pong));
	fork_as("other", answer, 0);
	for (;;) {
		for (int i = 0; i < 100; i++) {
			send_byte(ping[1]);
			receive_byte(pong[0]);
		}
		step();
	}
}

void run_forks(void)
{
	announce("other", getpid(), getpid());
	for (;;) {
		for (int i = 0; i < 8; i++) {
			pid_t child = fork();

			must(child >= 0);
			if (!child)
				_exit(0);
		}
		while (wait(NULL) > 0)
			;
		step();
	}
}

static void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

/* SIM_THREADS sleeping threads. Their stacks share a mapping, to stay under vm.max_map_count. */
void run_sleepers(void)
{
	const size_t stack_size = 32 << 10;
	const char *wanted = getenv("SIM_THREADS");
	size_t nr_threads = wanted ? atol(wanted) : 1000;
	char *stacks = mmap(NULL, nr_threads * stack_size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
	pthread_attr_t attr;
	pthread_t thread;

	must(stacks != MAP_FAILED);
	announce("other", getpid(), getpid());
	pthread_attr_init(&attr);
	for (size_t i = 0; i < nr_threads; i++) {
		pthread_attr_setstack(&attr, stacks + i * stack_size, stack_size);
		errno = pthread_create(&thread, &attr, sleep_forever, NULL);
		if (errno)
			err(1, "start thread %zu (see kernel.pid_max and kernel.threads-max)", i);
	}
	for (;;) {
		step();
		sleep_until(now() + 100 * MS);
	}
}
