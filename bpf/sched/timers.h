/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel ends a slice only on a tick. Anything finer takes a timer and a kick. */
#pragma once

#include "../common/timer.h"
#include "deadline.h"

ARRAY(cut_timers, BPF_MAP_TYPE_ARRAY, struct timer, MAX_CPUS);
ARRAY(sample_timers, BPF_MAP_TYPE_ARRAY, struct timer, MAX_CPUS);
ARRAY(tick_timers, BPF_MAP_TYPE_ARRAY, struct timer, MAX_CPUS);
ARRAY(hold_timers, BPF_MAP_TYPE_ARRAY, struct timer, NR_HOLDS);
ARRAY(housekeeping_timer, BPF_MAP_TYPE_ARRAY, struct timer, 1);

/* Pinned, so that the interrupt arrives on the CPU that has to act. */
#define start_timer(map, index, at) start_timer_as(map, index, at, BPF_F_TIMER_CPU_PIN)

/* Moves a timer's due time forward to @at, and says whether it has to be started for that. */
static __always_inline bool hasten(u64 *due, u64 at, u64 now)
{
	if (*due && before(now, *due + MSEC) && before(*due, at))
		return false;
	*due = at;
	return true;
}

static __always_inline void preempt_cpu(u32 cpu)
{
	scx_bpf_kick_cpu(cpu, SCX(kick, KICK_PREEMPT));
}

/*
 * A timer is never cancelled: it finds that the slice it was set for is over.
 *
 * A thread that is preempted while it is tied to its CPU, as in a BPF program, has its affinity
 * rewritten on the way out and on the way back, which doubles the cost of the switch. So it gets a
 * few moments to come free.
 */
static int on_cut_timer(void *map, u32 *cpu, struct timer *timer)
{
	struct cpu_ctx *c = cpu_ctx(*cpu);
	u64 now = bpf_ktime_get_ns();

	if (!is_attached || !c->cut_at || before(now, c->cut_at))
		return 0;
	if (bpf_get_current_task_btf()->migration_disabled && before(now, c->cut_at + MIN_SLICE_NS))
		start_timer(cut_timers, *cpu, now + MIN_SLICE_NS / 4);
	else
		preempt_cpu(*cpu);
	return 0;
}

static __always_inline void cut_slice_at(u32 cpu, u64 at)
{
	cpu_ctx(cpu)->cut_at = at;
	start_timer(cut_timers, cpu, at);
}
