/* SPDX-License-Identifier: GPL-2.0 */
/* One slice on a CPU: how long it lasts, and what it costs the thread. */
#pragma once

#include "nohz.h"

/*
 * A thread counts in the load once it competes for this long, or finds no idle CPU for its cgroup.
 * Weights decide nothing for the rest, whose wake-ups are thus spared the shared counters.
 */
#define HEAVY_NS MSEC

/* A waker whose bursts are this short sleeps sooner than an idle CPU would wake. */
#define HANDOFF_BURST_NS (20 * USEC)

/* @unbilled is what the kernel has counted beyond the time between the callbacks. */
__noinline int charge(struct task_ctx *t, s64 unbilled, u64 now)
{
	u64 used;

	if (!t)
		return 0;
	used = measure_run(t, now);
	t->sched.billed_ns += used;
	settle_grant(t, used + unbilled, now);
	t->sched.vtime += to_virtual(t, used + (t->sched.group ? max(unbilled, 0) : 0));
	return 0;
}

/* Brings @t's account up to date as its slice ends. */
static __always_inline void review(struct task_struct *p, struct task_ctx *t, u64 now)
{
	keep_weighed(p, t, now);
	if (!is_counted(t) && !within(t->woke_at, now, HEAVY_NS))
		join_load(t);
	apply_floor(t);
	bound_lag(t, LEAD_NS);
}

static __always_inline void hint_frequency(u32 cpu, u32 percent)
{
	struct cpu_ctx *c = cpu_ctx(cpu);

	if (c->perf == percent)
		return;
	c->perf = percent;
	scx_bpf_cpuperf_set(cpu, percent ? percent * SCX_CPUPERF_ONE / 100 : SCX_CPUPERF_ONE);
}

/* One that will yield or sleep first needs no timer. If it does neither, a tick stops it. */
static __always_inline bool may_fill(const struct task_ctx *t, u64 length, u64 now)
{
	return !t->sched.has_yielded && max(t->last_burst_ns, current_burst(t, now)) > length / 2;
}

/* Plans the end of @t's next slice, and returns how long the kernel may leave it running. */
__noinline u32 cut_slice(struct task_ctx *t, u32 cpu, u64 slice, u64 now)
{
	struct cpu_ctx *c = cpu_ctx(cpu);
	u64 length = slice;

	if (!t)
		return slice;
	if (is_spinning(t) &&
	    ((t->sched.has_napped && !needs_samples(&t->wait)) || has_driver_for(cpu)))
		length = look_ns(t);
	else if (t->sched.is_rescued)
		length = MIN_SLICE_NS;
	else if (c->cuts_next)
		length = min(slice, 2 * MIN_SLICE_NS);
	if (t->sched.limit) {
		take_grant(t, length, now);
		length = min(length, t->sched.grant_ns);
	}
	c->is_short_of_quota = t->sched.limit && t->sched.is_short_of_quota;
	c->cut_at = 0;
	if (length < slice || c->cuts_next || c->is_short_of_quota ||
	    (length < SLICE_NS / 2 && may_fill(t, length, now) && has_work_for(cpu)))
		cut_slice_at(cpu, now + length);
	c->slice_end = now + length;
	return c->cut_at || t->sched.limit ? length : max(length, LEAD_NS);
}

__noinline int begin_slice(struct task_struct *p __trusted, struct task_ctx *t, u32 cpu, u64 now)
{
	const struct policy *pol = get_policy();
	struct cpu_ctx *c = cpu_ctx(cpu);
	const struct phase_policy *phase;
	const struct role_policy *role;
	u64 slice, deadline;

	if (!t || !pol)
		return 0;
	role = &pol->roles[bounded(t->identity.role, NR_ROLES)];
	phase = &pol->phases[bounded(t->phase, NR_PHASES)];
	slice = cut_slice(t, cpu, phase->slice_ns ?: role->slice_ns, now);
	c->is_tickless = may_stop_tick(t, cpu);
	set_slice(p, c->is_tickless ? SCX_SLICE_INF : slice);
	tick_for(cpu, slice, now);
	hint_frequency(cpu, phase->perf_percent ?: role->perf_percent);
	count(nr_floor_slices, t->sched.floored_weight > t->sched.weight);

	t->sched.has_yielded = false;
	deadline = deadline_of(t);
	if (!is_at_once(deadline, clock_of(t)))
		deadline += to_virtual(t, SLICE_NS);
	c->deadline = deadline + queue(t->sched.queue)->skew;
	c->is_boosted = t->sched.is_boosted;
	c->is_driver = drives_gpu(t);
	c->is_spared = c->is_boosted && !c->is_driver && within(now, c->slice_end, SLICE_NS / 2);
	c->is_idle_class = t->sched.is_idle_class;
	c->is_brief = !t->sched.is_boosted && t->mean_burst_ns < HANDOFF_BURST_NS;
	c->is_ours = true;
	c->is_claimed = c->cuts_next = false;
	c->offer_until = 0;
	if (c->is_driver)
		set_spinning(cpu, is_spinning(t));
	t->sched.is_rescued = false;
	t->sched.placement = PLACED_NOWHERE;
	return 0;
}
