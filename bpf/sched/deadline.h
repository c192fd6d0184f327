/* SPDX-License-Identifier: GPL-2.0 */
/* Rules 1 and 2: the account of virtual time, and the deadline that comes of it. */
#pragma once

#include "weight.h"

/* The kernel ejects a scheduler after a wait of 30 s. */
#define OVERDUE_NS (15 * SEC_NS)

/* Further before the clock than any credit reaches. */
#define AT_ONCE (1ULL << 56)

static __always_inline bool is_at_once(u64 deadline, u64 clock)
{
	return before(deadline, clock - AT_ONCE / 2);
}

static __always_inline u64 to_virtual(const struct task_ctx *t, u64 ns)
{
	return ns * (NICE_0_WEIGHT << WEIGHT_SHIFT) / (t->sched.floored_weight ?: MIN_WEIGHT);
}

static __always_inline u64 clock_of(const struct task_ctx *t)
{
	return queue(t->sched.queue)->clock;
}

static __always_inline u64 lead_of(const struct task_ctx *t)
{
	return t->sched.has_lead ? to_virtual(t, LEAD_NS) : 0;
}

/* @t takes its credit or debt along to another queue's clock. */
__noinline int change_queue(struct task_ctx *t, u32 id, u32 cpu)
{
	if (!t || t->sched.queue == id)
		return 0;
	t->sched.vtime += queue(id)->clock - clock_of(t);
	t->sched.queue = id;
	t->sched.llc = llc_of(cpu);
	move_load(t);
	return 0;
}

/* A thread runs by its CPU's clock, wherever it was taken from or was last headed. */
static __always_inline void settle_on(struct task_struct *p, struct task_ctx *t, u32 cpu)
{
	if (t->sched.queue != shared_queue(cpu) && t->sched.queue != cpu)
		change_queue(t, queue_for(p, cpu), cpu);
}

/* Bounds the credit to @credit_ns of CPU time, and the debt to LEAD_NS beyond any lead. */
static __always_inline void bound_lag(struct task_ctx *t, u64 credit_ns)
{
	u64 clock = clock_of(t);

	t->sched.vtime = later(t->sched.vtime, clock - to_virtual(t, credit_ns));
	t->sched.vtime = earlier(t->sched.vtime, clock + lead_of(t) + to_virtual(t, LEAD_NS));
}

static __always_inline bool is_overdue(const struct task_ctx *t, u64 now)
{
	return !t->running_at && since(off_cpu_since(t), now) > OVERDUE_NS;
}

/* It lost its CPU while it spun in a wait, and has no lead until it has work again. */
static __always_inline bool is_set_aside(const struct task_ctx *t)
{
	return drives_gpu(t) && is_spinning(t) && !t->running_at && t->pause == PAUSE_QUEUED;
}

/* On the clock of @t's queue. */
__noinline u64 deadline_of(const struct task_ctx *t)
{
	u64 clock, deadline;

	if (!t)
		return 0;
	clock = clock_of(t);
	deadline = t->sched.vtime - lead_of(t);
	if (t->sched.is_rescued)
		return clock - AT_ONCE;
	/* A yield loop queues behind the work that it waits for. A proxy's is that work. */
	if (t->sched.has_yielded && !t->running_at && t->identity.role != ROLE_COLLECTIVE)
		return later(deadline, clock + to_virtual(t, SLICE_NS));
	if (is_set_aside(t))
		return t->sched.vtime;
	/* Or plain work that is just as due would put a whole slice into a job's brief burst. */
	if (t->sched.is_boosted && !t->sched.has_lead)
		return t->sched.vtime - to_virtual(t, SLICE_NS);
	return t->sched.has_lead && before(deadline, clock) ? clock - AT_ONCE : deadline;
}

/* Spares a shared line the write where nothing changes. */
static __always_inline void advance(u64 *clock, u64 to)
{
	if (before(*clock, to))
		*clock = to;
}
