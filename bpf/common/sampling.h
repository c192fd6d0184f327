/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Launch probes are too dear to leave on. They go on for a window when a thread asks: one that
 * could be launching, uses the CPU as a launcher would, and is not known by its syncs.
 */
#pragma once

#include "maps.h"

/* A thread that windows never show launching asks half as often each time, down to once a minute.
 */
#define ASK_INTERVAL_NS (500 * MSEC)
#define MAX_ASK_BACKOFF 7

/* It asks only while it uses this part of a CPU, which a driver's polling thread does not. */
#define BUSY_DIVISOR 64

static __always_inline bool is_busy(struct task_ctx *t, u64 now)
{
	bool has_worked = since(t->busy_from_ns, t->cpu_ns) >=
			  max(since(t->busy_at, now), ASK_INTERVAL_NS) / BUSY_DIVISOR;

	if (has_worked || !within(t->busy_at, now, ASK_INTERVAL_NS)) {
		t->busy_at = now;
		t->busy_from_ns = t->cpu_ns;
	}
	return has_worked;
}

__noinline int ask_for_window(struct task_ctx *t, u64 now)
{
	const struct policy *pol = get_policy();

	if (!t || !pol || t->verdict.role == ROLE_COLLECTIVE || t->sync.is_inside ||
	    within(t->waited_at, now, pol->role_decay_ns / 2))
		return 0;
	if (within(t->launched_at, now, pol->role_decay_ns / 2)) {
		t->ask_backoff = 0;
		return 0;
	}
	if (!is_busy(t, now) || within(t->asked_at, now, ASK_INTERVAL_NS << t->ask_backoff))
		return 0;
	t->asked_at = now;
	t->ask_backoff = min(t->ask_backoff + 1, MAX_ASK_BACKOFF);
	send_event(EVENT_LAUNCHES_WANTED, 0);
	return 0;
}

static __always_inline bool could_launch(struct task_struct *p, const struct task_ctx *t)
{
	const struct task_ctx *process;

	if (t->verdict.kin == KIN_SELF)
		return true;
	process = known_task(p->group_leader);
	return process && process->maps_cuda;
}
