#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "steps.h"

#define NR_SLOTS 16384

/* Keep in step with stepLog in steps.go. */
static struct step_log {
	atomic_ulong count;
	struct {
		u64 start;
		atomic_ulong end;
	} slots[NR_SLOTS];
} *steps;

static u64 step_start;

void steps_open(void)
{
	const char *fd = getenv("SIM_STEPS_FD");

	steps = mmap(NULL, sizeof(*steps), PROT_READ | PROT_WRITE,
		     MAP_SHARED | (fd ? 0 : MAP_ANONYMOUS), fd ? atoi(fd) : -1, 0);
	if (steps == MAP_FAILED)
		err(1, "map the step log");
	step_start = now();
}

void step_done(void)
{
	u64 slot = steps->count++ % NR_SLOTS;
	u64 end = now();

	steps->slots[slot].end = 0;
	steps->slots[slot].start = step_start;
	steps->slots[slot].end = end;
	step_start = end;
}

u64 steps_count(void)
{
	return steps->count;
}

void announce(const char *role, pid_t pid, pid_t tid)
{
	dprintf(STDOUT_FILENO, "%s %d %d\n", role, pid, tid);
}

void announce_ready(void)
{
	dprintf(STDOUT_FILENO, "ready\n");
}
