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

/* Like the tick, it keeps to the clock and not to the thread, so that short bursts meet it too. */
static __always_inline void keep_ticking(u32 cpu, u64 now)
{
	u64 at = now - now % SLICE_NS + SLICE_NS;

	if (!is_nohz_full(cpu) || is_tickless(cpu) || cpu_ctx(cpu)->tick_at == at)
		return;
	cpu_ctx(cpu)->tick_at = at;
	start_timer(tick_timers, cpu, at);
}

static int on_tick_timer(void *map, u32 *cpu, struct timer *timer)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);
	struct cpu_ctx *c = cpu_ctx(*cpu);
	u64 now = bpf_ktime_get_ns();

	c->tick_at = 0;
	if (!is_attached || !c->is_ours || c->is_tickless)
		return 0;
	/* A slice that another CPU began has left the timer there. The next one brings it back. */
	if (!t || *cpu != bpf_get_smp_processor_id() || sample_in_timer(p, t, true, now) ||
	    !before(now, c->slice_end))
		preempt_cpu(*cpu);
	else
		keep_ticking(*cpu, now);
	return 0;
}
