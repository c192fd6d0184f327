/* SPDX-License-Identifier: GPL-2.0 */
/* What a CPU runs next. */
#pragma once

#include "housekeeping.h"
#include "slice.h"

/* A thread that might run next. */
struct candidate {
	u64 deadline;
	/* What a slice costs it. */
	u64 stride;
	/* If it only waits, since when it has wanted to look whether that is over. */
	u64 waiting_since;
	u32 dsq;
	bool is_there, is_boosted, is_driver, is_proxy;
	/* It is plain work that was busy until it lost its CPU. */
	bool is_patient;
	/* The look at its queue ended among throttled threads, which may hide an earlier one. */
	bool is_doubtful;
};

/* Whom the task that has been running lets go first, whatever their deadlines. */
enum deference {
	TO_NOBODY,
	TO_DRIVERS,
	TO_JOBS,
	TO_ANYONE,
	/* It would only spin, so it takes no part. */
	LENDS,
	/* It sleeps, is throttled, or moves away. */
	LEAVES,
};

struct choice {
	/* The first of the CPU's own queue, on that queue's clock. */
	struct candidate own;
	/* On the LLC's clock: the first of either queue, and the task that has been running. */
	struct candidate next, prev;
	u64 now;
	u32 cpu;
	u32 deference;
};

/* Makes @t the candidate unless the present one is earlier. */
__noinline int nominate(struct candidate *best, const struct task_ctx *t, u64 deadline, u32 dsq)
{
	if (!best || (best->is_there && !before(deadline, best->deadline)))
		return 0;
	*best = (struct candidate){ .deadline = deadline, .dsq = dsq, .is_there = true };
	if (t) {
		best->stride = to_virtual(t, SLICE_NS);
		best->is_boosted = t->sched.is_boosted;
		best->is_driver = drives_gpu(t);
		best->is_proxy = t->identity.role == ROLE_COLLECTIVE;
		best->is_patient =
			!t->sched.is_boosted && !t->sched.has_lead && t->queued_at != t->woke_at;
		best->waiting_since = is_spinning(t) ? t->queued_at : 0;
	}
	return 0;
}

/*
 * Nominates the first thread of @dsq, if it may run on @cpu. Throttled ones leave first. True
 * if they were too many for one look.
 */
__noinline int peek(struct candidate *best, u32 dsq, u32 cpu, u64 now)
{
	u32 seen = 0;

	if (scx_bpf_dsq_nr_queued(dsq) <= 0)
		return 0;
	for_queued(p, dsq) {
		struct task_ctx *t = known_task(p);

		if (!may_run_on(p, cpu))
			break;
		if (!t || !is_throttled(p, t, now))
			return nominate(best, t, p->scx.dsq_vtime, dsq);
		throttle_queued(&p_it, p, t, now);
		if (++seen == SEARCH) {
			scx_bpf_kick_cpu(cpu, SCX(kick, KICK_IDLE));
			return true;
		}
	}
	return 0;
}

static __always_inline bool first_of(struct candidate *first, u32 id, u32 cpu, u64 now)
{
	struct queue *q = queue(id);
	int is_doubtful = peek(first, young_dsq(id) ^ 1, cpu, now);

	is_doubtful |= peek(first, young_dsq(id), cpu, now);
	first->is_doubtful = is_doubtful;
	if (q->has_driver && !first->is_driver)
		q->has_driver = false;
	return first->is_there;
}

/*
 * Where the clock of queue @id should be. It runs as fast as its load is served, but stays within a
 * slice before the earliest deadline. @prev is the task that has been running, if it competes.
 */
__noinline u64 follow(u32 id, const struct candidate *first, const struct candidate *prev, u64 now)
{
	struct queue *q = queue(id);
	u64 clock = q->clock, passed = min(since(q->followed_at, now), HOUSEKEEPING_NS), least,
	    most;

	if (!first || is_at_once(first->deadline, clock))
		return clock;
	q->followed_at = now;
	least = first->deadline - first->stride;
	most = first->deadline;
	if (prev && prev->is_there) {
		least = earlier(least, prev->deadline - prev->stride);
		most = prev->is_driver ? most : earlier(most, prev->deadline);
	}
	clock += passed * (NICE_0_WEIGHT << WEIGHT_SHIFT) / max(pressure(id, 0), MIN_WEIGHT);
	return later(least, earlier(clock, most));
}

/*
 * Threads on a crowded CPU fall behind their LLC for good, so their clock slips: they stay just far
 * enough behind to have that CPU. CPU time that nobody else wanted, queued or throttled, is no
 * debt.
 */
__noinline int advance_clocks(const struct choice *ch, const struct task_ctx *t)
{
	struct queue *own, *llc;
	u64 clock;

	/* A clock that passed hidden threads would give each a credit, whatever its weight. */
	if (!ch || ch->next.is_doubtful || ch->own.is_doubtful)
		return 0;
	own = queue(ch->cpu);
	llc = queue(shared_queue(ch->cpu));
	if (ch->next.is_there)
		advance(&llc->clock, follow(shared_queue(ch->cpu), &ch->next, &ch->prev, ch->now));
	else if (t && (!t->sched.is_short_of_quota || drives_gpu(t)))
		advance(&llc->clock, t->sched.vtime + queue(t->sched.queue)->skew);
	clock = llc->clock - own->skew;
	if (ch->own.is_there) {
		struct candidate prev = ch->prev;

		prev.deadline -= own->skew;
		clock = earlier(clock, follow(ch->cpu, &ch->own, &prev, ch->now));
	}
	advance(&own->clock, clock);
	advance(&own->skew, llc->clock - ch->own.stride - own->clock);
	return 0;
}

/* An idle CPU looks at a few other queues. Their threads also look for it as they queue. */
__noinline int steal(u32 cpu, u64 now)
{
	const volatile struct llc_info *llc = llc_info(llc_of(cpu));
	u32 chance = bpf_get_prandom_u32() >> 1;

	for_range(i, min(llc->nr_cpus, SEARCH / 2) + min(nr_llcs - 1, SEARCH / 4)) {
		struct candidate first = {};
		u32 id = i < min(llc->nr_cpus, SEARCH / 2) ?
				 cpu_at(llc->first + (chance + i) % (llc->nr_cpus ?: 1)) :
				 LLC_QUEUE((llc_of(cpu) + 1 + (chance + i) % (nr_llcs - 1 ?: 1)) %
					   nr_llcs);

		if (id != cpu && first_of(&first, id, cpu, now) && take(first.dsq))
			return true;
	}
	return false;
}

/*
 * Takes the first parked thread straight from its hold: if @is_idle, because nobody else wants the
 * CPU, and otherwise if it is due at once, which spares it the way through a queue.
 */
__noinline int take_parked(u32 cpu, bool is_idle, u64 now)
{
	if (scx_bpf_dsq_nr_queued(park_dsq(llc_of(cpu))) <= 0)
		return false;
	for_queued(p, park_dsq(llc_of(cpu))) {
		const struct task_ctx *t = known_task(p);

		if (t && may_run_on(p, cpu) && !(t->sched.limit && t->sched.is_short_of_quota) &&
		    (is_idle || (!before(now, p->scx.dsq_vtime) &&
				 is_at_once(deadline_of(t), clock_of(t)) && !is_away(t, cpu))))
			return take(park_dsq(llc_of(cpu)));
		break;
	}
	return false;
}

static __always_inline bool gives_way(const struct choice *ch)
{
	const struct cpu_ctx *c = cpu_ctx(ch->cpu);
	u64 clock = queue(shared_queue(ch->cpu))->clock;

	if (ch->deference >= TO_ANYONE || (c->is_claimed && !c->is_boosted))
		return true;
	if (ch->deference == TO_JOBS && ch->next.is_boosted)
		return !ch->prev.is_proxy || !within(ch->next.waiting_since, ch->now, MIN_SLICE_NS);
	if (ch->deference == TO_DRIVERS && (ch->next.is_driver || before(ch->now, c->slice_end)))
		return ch->next.is_driver;
	/* Those that are due at once take turns. */
	if (is_at_once(ch->prev.deadline, clock) &&
	    (is_at_once(ch->next.deadline, clock) || ch->next.waiting_since))
		return !before(ch->now, c->slice_end);
	/* Busy threads then switch half as often. */
	if (ch->next.is_patient && ch->prev.is_patient)
		return before(ch->next.deadline + ch->prev.stride, ch->prev.deadline);
	return before(ch->next.deadline, ch->prev.deadline);
}

/* Finds this CPU a task other than the one that has been running. False leaves it that one. */
__noinline int take_next(struct choice *ch, const struct task_ctx *prev)
{
	struct candidate own;

	if (!ch)
		return false;
	if (rescue(ch->cpu, ch->now) || rescue(shared_queue(ch->cpu), ch->now))
		return cpu_ctx(ch->cpu)->is_rescuing = true;
	first_of(&ch->next, shared_queue(ch->cpu), ch->cpu, ch->now);
	if (first_of(&ch->own, ch->cpu, ch->cpu, ch->now)) {
		own = ch->own;
		own.deadline += queue(ch->cpu)->skew;
		own.is_doubtful |= ch->next.is_doubtful;
		if (!ch->next.is_there || !before(ch->next.deadline, own.deadline))
			ch->next = own;
	}
	advance_clocks(ch, prev);

	if (ch->next.is_there && gives_way(ch)) {
		/* A job's thread that has to wait for its CPU does not wait long. */
		cpu_ctx(ch->cpu)->cuts_next =
			ch->prev.is_driver || (ch->prev.is_boosted && !ch->next.is_boosted);
		if (take(ch->next.dsq))
			return true;
		cpu_ctx(ch->cpu)->cuts_next = false;
		/* Another CPU was quicker. */
		if (ch->deference == LEAVES)
			scx_bpf_kick_cpu(ch->cpu, 0);
	}
	return false;
}

__noinline int deference_of(struct task_struct *p __trusted, struct task_ctx *t, u64 now)
{
	u32 cpu = scx_bpf_task_cpu(p);

	/* The kernel stops or starts the tick only at a switch. */
	if (!t || is_throttled(p, t, now) || is_tickless(cpu) != may_stop_tick(t, cpu))
		return LEAVES;
	/* Under a quota, its own cgroup is the borrower. */
	if ((t->sched.due_at = lend_until(t, now)))
		return t->sched.limit && t->sched.is_short_of_quota ? LEAVES : LENDS;
	if (t->sched.has_yielded)
		return t->sched.is_boosted ? TO_JOBS : TO_ANYONE;
	return is_spinning(t) ? TO_DRIVERS : TO_NOBODY;
}

__noinline int refill_cpu(u32 cpu, u64 now)
{
	struct choice ch = { .cpu = cpu, .now = now, .deference = LEAVES };

	return take_next(&ch, NULL) || steal(cpu, now) || take_parked(cpu, true, now);
}

/*
 * @p's slice is over. It gives way, has another, or leaves for an idle CPU that suits it better.
 * True if it does that: this CPU must then take its next task, or it would be first to @p again.
 */
__noinline int keep_or_replace(struct task_struct *p __trusted, struct task_ctx *t, u32 cpu,
			       u64 now)
{
	struct choice ch = { .cpu = cpu, .now = now, .deference = deference_of(p, t, now) };
	u64 deadline, due_at;
	s32 better;

	if (!t)
		return 0;
	/* The lead is for work. What a thread owes to others, it pays while it only waits. */
	deadline = ch.deference == TO_NOBODY ? deadline_of(t) : t->sched.vtime;
	if (ch.deference < LENDS)
		nominate(&ch.prev, t, deadline + queue(t->sched.queue)->skew, 0);
	if (take_next(&ch, t) || (ch.deference >= LENDS && steal(cpu, now))) {
		count(nr_handoffs, t->sched.has_yielded);
		return 0;
	}
	if (ch.deference == LEAVES)
		return 0;
	due_at = t->sched.due_at;
	t->sched.due_at = 0;
	if ((has_smt || has_nodes) && (better = claim_better_cpu(p, cpu, home_node(t))) >= 0) {
		head_for(p, t, better, PLACED_IDLE);
		return true;
	}
	t->sched.has_napped = false;
	begin_slice(p, t, cpu, now);
	if (due_at && is_spinning(t))
		offer_cpu(cpu, due_at);
	return 0;
}

/* True if that has given the CPU its next task. */
static __always_inline bool run_errands(u32 cpu, u64 now)
{
	struct cpu_ctx *c = cpu_ctx(cpu);
	bool has_next = false;

	for (u32 errand = 0; errand < NR_ERRANDS; errand++) {
		u32 dsq = __sync_lock_test_and_set(&c->errands[errand], 0);

		if (errand == ERRAND_PARKED && dsq && c->is_claimed && take_parked(cpu, false, now))
			has_next = true;
		else if (dsq)
			run_errand(dsq - 1, now);
	}
	return has_next;
}
