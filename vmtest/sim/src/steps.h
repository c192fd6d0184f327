/* libsteps.so: how a workload, in C or Python, tells its observer what it does. */
#pragma once

#include <sys/types.h>

#include "clock.h"

#pragma GCC visibility push(default)

/*
 * Map the step log: the descriptor named by SIM_STEPS_FD, or else private
 * memory. Processes forked afterwards write to the same log.
 */
void steps_open(void);
/* End the calling process's step and begin its next. Makes no system call. */
void step_done(void);
u64 steps_count(void);

/* Print "ROLE PID TID": the role that a scheduler should find for a thread. */
void announce(const char *role, pid_t pid, pid_t tid);
/* Print "ready": every thread has been announced. */
void announce_ready(void);

#pragma GCC visibility pop
