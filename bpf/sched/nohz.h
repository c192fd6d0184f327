/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tick of a nohz_full CPU. Most kernels leave it stopped for any thread that follows the idle
 * task there, whatever its slice, so a timer stands in for it while a thread needs one.
 */
#pragma once

#include "sampler.h"

static __always_inline bool is_nohz_full(u32 cpu)
{
	return has_nohz_full && cpu_info(cpu)->is_nohz_full;
}

/* A job's threads keep the tick for its samples, and limited ones for their grants. */
static __always_inline bool may_stop_tick(const struct task_ctx *t, u32 cpu)
{
	return is_nohz_full(cpu) && !t->identity.job && !t->sched.limit && !has_work_for(cpu);
}

static __always_inline void keep_ticking(u32 cpu, u64 now)
{
	if (cpu_ctx(cpu)->tick_at != next_tick(now))
		start_timer(tick_timers, cpu, cpu_ctx(cpu)->tick_at = next_tick(now));
}

/* The kernel has been given a slice of @length. */
static __always_inline void tick_for(u32 cpu, u64 length, u64 now)
{
	if (!is_nohz_full(cpu) || is_tickless(cpu))
		return;
	cpu_ctx(cpu)->expires_at = now + length;
	keep_ticking(cpu, now);
}

static int on_tick_timer(void *map, u32 *cpu, struct timer *timer)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);
	struct cpu_ctx *c = cpu_ctx(*cpu);
	u64 now = bpf_ktime_get_ns();

	c->tick_at = 0;
	if (!is_attached || c->is_tickless)
		return 0;
	/* A slice that another CPU began has left the timer there. The next one brings it back. */
	if (*cpu != bpf_get_smp_processor_id()) {
		preempt_cpu(*cpu);
		return 0;
	}
	if (!t || !t->running_at)
		return 0;
	if (sample_in_timer(p, t, true, now) || is_review_due(*cpu, now) ||
	    !before(now, c->expires_at))
		preempt_cpu(*cpu);
	else
		keep_ticking(*cpu, now);
	return 0;
}
