/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lending: a thread that only waits, by spinning in a sync or yielding in a loop, leaves its
 * CPU to whoever is queued and comes back by timer.
 */
#pragma once

#include "preempt.h"
#include "timers.h"

/* With no forecast left, a thread naps for this part of what it has waited: so late at most. */
#define NAP_DIVISOR 16
#define MAX_NAP_NS MSEC

/* However long the forecast, a thread looks this often, which bounds what a wrong one costs. */
#define MAX_PARK_NS (50 * MSEC)

#define LOOK_NS (100 * USEC)

/* A sync gets this long to flush the driver's queue, go to sleep, or find nothing to wait for. */
#define SETTLE_NS (30 * USEC)

#define MAX_RETURN_LATENCY_NS MSEC

static __always_inline bool is_spinning(const struct task_ctx *t)
{
	return t->sync.is_inside && !t->sync.has_slept;
}

/* Long enough for a waiter to see whether its wait is over, and to get out of it. */
static __always_inline u64 look_ns(const struct task_ctx *t)
{
	return LOOK_NS + t->sync.return_latency_ns * 3 / 2;
}

/* When @t must be back if it lends its CPU now, or 0 if it should keep it. */
static __noinline u64 lend_until(const struct task_ctx *t, u64 now)
{
	const struct policy *pol = get_policy();
	u64 waiting_since, nap;

	if (!t || !pol || !pol->lending || !t->sched.is_boosted)
		return 0;
	if (is_spinning(t)) {
		if (!t->sync.may_lend)
			return 0;
		if (t->sync.park_until && before(now + pol->min_lend_ns, t->sync.park_until))
			return earlier(t->sync.park_until, now + MAX_PARK_NS);
		waiting_since = t->sync.park_until ?: t->sync.entered_at;
	} else if (t->sched.has_yielded && t->yield_loop_at && t->verdict.role != ROLE_COLLECTIVE) {
		waiting_since = t->yield_loop_at;
	} else {
		return 0;
	}
	nap = min(since(waiting_since, now) / NAP_DIVISOR, MAX_NAP_NS);
	return nap >= min(pol->min_lend_ns + look_ns(t), MAX_NAP_NS) ? now + nap : 0;
}

static __always_inline void unpark_at(u32 cpu, u64 at, u64 now)
{
	struct cpu_ctx *c = cpu_ctx(cpu);

	if (c->unpark_at && before(now, c->unpark_at + MSEC) && before(c->unpark_at, at))
		return;
	c->unpark_at = at;
	start_timer(unpark_timers, cpu, at);
}

static __always_inline void park(struct task_struct *p, struct task_ctx *t, u32 cpu, u64 now)
{
	u64 until = t->sched.due_at;
	bool is_forecast = is_spinning(t) && until == t->sync.park_until;

	t->pause = is_forecast ? PAUSE_PARKED : PAUSE_NAPPING;
	t->sched.paused_at = now;
	/* It asks for a CPU only from then on, and is no load until it does. */
	t->queued_at = until;
	leave_load(t);
	count(nr_lends, 1);

	note_queued(llc_of(cpu), TIER_URGENT, now);
	insert_by_key(p, queue_of(llc_of(cpu), TIER_URGENT), urgent_key(URGENT_PARKED, until));
	unpark_at(cpu, until, now);
}

/* A parked thread gets no wake-up, so only this timer brings it back on time. */
static int on_unpark_timer(void *map, u32 *key, struct timer *timer)
{
	u64 now = bpf_ktime_get_ns();
	u32 cpu = *key, llc = llc_of(cpu);

	cpu_ctx(cpu)->unpark_at = 0;
	if (!is_attached)
		return 0;
	bpf_rcu_read_lock();
	for_queued(p, queue_of(llc, TIER_URGENT)) {
		u64 due = p->scx.dsq_vtime;
		const struct task_ctx *t;
		s32 victim;

		if ((due & URGENCY_MASK) != URGENT_PARKED || scx_bpf_task_cpu(p) != cpu)
			continue;
		if (before(now + URGENCY_MASK, due)) {
			unpark_at(cpu, due, now);
			break;
		}
		t = known_task(p);
		victim = claim_victim(p, cpu, t && t->sync.is_inside ? RANK_URGENT : RANK_YIELDER,
				      llc_info(llc)->nr_cpus);
		if (victim >= 0)
			preempt_cpu(victim);
		else
			scx_bpf_kick_cpu(cpu, SCX(kick, KICK_IDLE));
	}
	bpf_rcu_read_unlock();
	return 0;
}

/* @t is back on a CPU after a park or a nap. */
static __always_inline void end_lend(struct task_ctx *t, const struct cpu_ctx *c, u64 now)
{
	u64 due = t->sched.due_at, lent = since(t->sched.paused_at, earlier(due, now));

	t->lent_ns += lent;
	count(lent_ns, lent);
	t->sched.has_napped = t->pause == PAUSE_NAPPING;
	/* Held up by another launcher or a proxy, it learns nothing about its forecast. */
	if (!before(now, due) && !c->was_urgent) {
		t->sync.was_parked =
			is_spinning(t) && t->sync.park_until && !before(t->sync.park_until, due);
		t->sync.return_latency_ns =
			(7 * t->sync.return_latency_ns + min(now - due, MAX_RETURN_LATENCY_NS)) / 8;
	}
}

/* @cpu's launcher spins on for want of a borrower. The next task that has to queue calls it in. */
static __always_inline void offer_cpu(u32 cpu, u64 until)
{
	struct llc_ctx *l = llc_ctx(llc_of(cpu));

	l->lender = cpu;
	l->lender_until = until;
}

static __always_inline void call_in_offer(struct task_struct *p, u32 llc, u64 now)
{
	struct llc_ctx *l = llc_ctx(llc);
	u32 lender = l->lender;

	if (before(now, l->lender_until) && may_run_on(p, lender)) {
		l->lender_until = 0;
		if (rank_on(lender) == RANK_SPINNER)
			preempt_cpu(lender);
	}
}

/* dispatch() has found nothing in the urgent queue that @cpu should run before @until. */
static __always_inline void note_none_due(u32 cpu, u64 until)
{
	struct cpu_ctx *c = cpu_ctx(cpu);

	c->none_due_until = until;
	c->nr_not_due = nr_queued(llc_of(cpu), TIER_URGENT);
}

/* Linux 7.3 lets no tracing program walk a queue, so this goes by what dispatch() last saw. */
static __always_inline bool may_have_urgent_due(u32 cpu, u64 now)
{
	const struct cpu_ctx *c = cpu_ctx(cpu);

	return nr_queued(llc_of(cpu), TIER_URGENT) >
	       (before(now, c->none_due_until) ? c->nr_not_due : 0);
}

/*
 * A probe cannot call into sched_ext, but a tracing program can. This one runs as the kernel
 * returns from a probe, so a launcher parks as its sync begins, and no timer has to poll for it.
 * A kick would arrive inside this program, where the thread is tied to its CPU; hence the timer.
 */
SEC("fexit/uprobe_notify_resume")
int BPF_PROG(after_probe)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);
	u32 cpu = bpf_get_smp_processor_id(), llc = llc_of(cpu);
	u64 now, until;

	/* A probe that has an instruction to single-step comes here a second time. */
	if (!t || !t->sync.is_new || !is_attached || p->utask->active_uprobe)
		return 0;
	t->sync.is_new = false;
	t->sched.has_napped = false;
	now = bpf_ktime_get_ns();
	until = lend_until(t, now);
	if ((until && (has_queued(llc, TIER_OTHER) || has_queued(llc, TIER_JOB))) ||
	    may_have_urgent_due(cpu, now))
		cut_turn_at(cpu, now + SETTLE_NS + t->sync.return_latency_ns / 3);
	else if (until)
		offer_cpu(cpu, until);
	return 0;
}
