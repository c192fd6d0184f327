/* SPDX-License-Identifier: GPL-2.0 */
/* A thread becomes runnable, or has lost its CPU. */
#pragma once

#include "realtime.h"
#include "slice.h"

/*
 * A sleeper is in no load, so the rest of its cgroup has had its part. If sleep paid its debt as
 * well, many threads that run in bursts would outweigh their cgroup.
 */
static __always_inline u64 debt_after_sleep(const struct task_ctx *t)
{
	const struct group *g;

	if (!t->sched.debt || drives_gpu(t) || t->sched.latency == LATENCY_LOW)
		return 0;
	return (g = lookup(groups, t->sched.group)) && g->load > 0 ? t->sched.debt : 0;
}

/* Any number of kernel threads can share a queue, and they would stop its clock if none paid. */
#define UNBOUND_SLEEP_RATIO 16

/* Boosts all but stop the clock, and must not hold up a kernel thread that mostly sleeps. */
static __always_inline bool is_forgiven(struct task_struct *p, const struct task_ctx *t, u64 now)
{
	u64 ratio = is_per_cpu_kthread(p) ? 1 : UNBOUND_SLEEP_RATIO;

	return p->flags & PF_KTHREAD && since(t->slept_at, now) > ratio * t->last_burst_ns;
}

static __always_inline void wake(struct task_struct *p, struct task_ctx *t, u64 now)
{
	if (is_forgiven(p, t, now))
		t->sched.vtime = clock_of(t);
	if (t->identity.job)
		note_waker(p, t, now);
	t->sched.is_heavy |= t->sched.is_boosted && since(t->slept_at, now) < 3 * t->last_burst_ns;
	measure_wake(t, now);
	keep_weighed(p, t, now);
	advance(&t->sched.vtime, clock_of(t) + debt_after_sleep(t));
	bound_lag(t, 0);
	if (t->sched.is_heavy)
		join_load(t);
}

/* Waiting a moment for the waker's own CPU, with its warm cache, beats waking an idle one. */
static __always_inline bool claim_handoff(struct task_struct *p, const struct task_ctx *t, u32 prev,
					  u64 now)
{
	u32 cpu = bpf_get_smp_processor_id();
	struct cpu_ctx *c = cpu_ctx(cpu);
	const struct task_ctx *waker;

	if (!c->is_brief || c->expects_handoff || !c->is_ours || t->sched.is_boosted ||
	    llc_of(cpu) != llc_of(prev) || (!may_run_anywhere(p) && !may_run_on(p, cpu)))
		return false;
	waker = known_task(bpf_get_current_task_btf());
	if (!waker || current_burst(waker, now) > HANDOFF_BURST_NS)
		return false;
	c->expects_handoff = true;
	return true;
}

/* A waking thread that has claimed its CPU skips the queues, and any that got there before it. */
static __always_inline void run_here(struct task_struct *p, struct task_ctx *t, u64 now)
{
	/* Nobody wanted this CPU, so nobody is owed for it. */
	if (t->sched.placement == PLACED_IDLE)
		t->sched.vtime = clock_of(t);
	if (t->sched.limit)
		take_grant(t, SLICE_NS, now);
	insert_local(p, SCX(enq, ENQ_PREEMPT));
}

/*
 * Much of the kernel waits on its per-CPU threads, so they run at once. One that has used up its
 * lead queues like anyone else.
 */
static __always_inline bool is_prompt_kthread(struct task_struct *p, struct task_ctx *t, u32 cpu)
{
	if (!is_per_cpu_kthread(p) || t->queued_at != t->woke_at)
		return false;
	change_queue(t, queue_for(p, cpu), cpu);
	return is_at_once(deadline_of(t), clock_of(t));
}

/*
 * Whether @p's own @cpu, which was found busy, might now miss it in the queue. Even a kick that
 * turns out needless costs an interrupt. enqueue() holds that CPU's lock, so a task that is running
 * there has yet to pass through dispatch(), or through enqueue() with ENQ_LAST, which looks at the
 * queues. If @p is the one leaving, another is next or that flag is set.
 */
static __always_inline bool may_have_gone_idle(struct task_struct *p, u32 cpu)
{
	if (cpu == bpf_get_smp_processor_id() && cpu_ctx(cpu)->expects_handoff)
		return false;
	return !cpu_ctx(cpu)->is_ours && p != bpf_get_current_task_btf();
}

/*
 * Brings a thread's state up to date as it enters enqueue(), which happens on a wake-up, at the
 * end of a slice, and whenever its affinity, nice level or cgroup changes.
 */
__noinline int requeue(struct task_struct *p __trusted, struct task_ctx *t, u64 now)
{
	if (!t)
		return 0;
	if (t->slept_at) {
		wake(p, t, now);
		return 0;
	}
	if (t->pause == PAUSE_THROTTLED)
		end_throttle(t, now);
	if (!t->queued_at || t->pause != PAUSE_QUEUED)
		measure_queue(t, now);
	review(p, t, now);
	/* The daemon's thread that changes probes locks the memory map of each launcher. */
	t->sched.is_rescued =
		is_overdue(t, now) || holds_up_rcu(p) ||
		(queue(LLC_QUEUE(t->sched.llc))->load[1] && lookup(patchers, (u32)p->pid));
	return 0;
}

/* Whether a thread that has lost its CPU should stay off until due_at. */
static __always_inline bool should_park(struct task_ctx *t, bool is_last, u64 now)
{
	if (!t->sched.is_boosted || t->sched.placement)
		return false;
	if (!before(now, t->sched.due_at))
		t->sched.due_at = is_last ? 0 : lend_until(t, now);
	return t->sched.due_at;
}

__noinline int run_or_queue(struct task_struct *p __trusted, struct task_ctx *t, u32 cpu, u64 now)
{
	if (!t)
		return 0;
	if (!t->sched.placement || (!may_run_anywhere(p) && !may_run_on(p, t->sched.target)) ||
	    (t->sched.placement != PLACED_BUSY && notice_realtime(cpu_ctx(t->sched.target))))
		choose_cpu(p, t, cpu, now);
	else if (t->sched.placement == PLACED_BUSY)
		head_for(p, t, t->sched.target, PLACED_BUSY);
	if (t->sched.placement != PLACED_BUSY && t->sched.target == cpu &&
	    t->queued_at == t->woke_at) {
		run_here(p, t, now);
		return 0;
	}
	insert_by_key(p, enter_queue(t), deadline_of(t));
	/* The insert lands later, and by then another CPU that is busy now may have gone idle. */
	if (t->sched.placement == PLACED_BUSY && t->sched.target != cpu)
		scx_bpf_kick_cpu(t->sched.target, 0);
	kick_target(t, t->sched.target == cpu && may_have_gone_idle(p, cpu));
	return 0;
}
