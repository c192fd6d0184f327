/* SPDX-License-Identifier: GPL-2.0 */
/* What each LLC does a few times a second: end long waits, and even out the load. */
#pragma once

#include "fair.h"

#define CHORES_INTERVAL_NS (100 * MSEC)

/*
 * Weights can differ by a factor of millions, so a fair turn may be further off than the
 * kernel's watchdog allows. A few such tasks are rescued early, and all before it is too late.
 */
#define STARVING_NS (2 * SEC_NS)
#define DESPERATE_NS (10 * SEC_NS)
/* This one includes time spent throttled. */
#define LAST_CALL_NS (20 * SEC_NS)
#define MAX_STARVING_RESCUES 2
#define RESCUE_SLICE_NS (500 * USEC)

/* Others may be waiting for a lock that a kernel thread or an RCU reader holds, whatever its
 * weight. */
#define HOLDER_STARVING_NS (CHORES_INTERVAL_NS / 2)
#define MAX_HOLDER_RESCUES 4
/* Some read sections are long, such as the one in which khugepaged fills a huge page. */
#define MAX_RESCUE_DOUBLINGS 5

struct survey {
	u64 load;
	u32 rescues;
	u32 holder_rescues;
};

/* Adds a queued task to the survey, and says whether to rescue it. */
__noinline int survey_task(struct survey *survey, struct task_ctx *t, bool is_holder, u64 now)
{
	u64 waited;

	if (!survey || !t)
		return false;
	survey->load += t->sched.plain_weight;
	waited = t->queued_at ? since(t->queued_at, now) : 0;
	if (is_holder && waited >= HOLDER_STARVING_NS &&
	    survey->holder_rescues < MAX_HOLDER_RESCUES)
		survey->holder_rescues++;
	else if (waited >= (survey->rescues < MAX_STARVING_RESCUES ? STARVING_NS : DESPERATE_NS) ||
		 since(off_cpu_since(t), now) >= LAST_CALL_NS)
		survey->rescues++;
	else
		return false;
	t->sched.is_rescued = true;
	count(nr_rescues, 1);
	return true;
}

__noinline int survey_queue(struct survey *survey, u32 llc, u32 tier, u64 now)
{
	for_queued(p, queue_of(llc, tier)) {
		bool is_holder = p->flags & PF_KTHREAD || holds_up_rcu(p);

		note_queued(llc, tier, now);
		if (tier != TIER_URGENT && survey_task(survey, known_task(p), is_holder, now)) {
			note_queued(llc, TIER_URGENT, now);
			move_by_key(&p_it, p, queue_of(llc, TIER_URGENT),
				    urgent_key(URGENT_WORK, now));
		}
	}
	return 0;
}

static __always_inline u64 load_per_cpu(u32 llc, s64 change)
{
	return since(-change, llc_ctx(llc)->load) / (llc_info(llc)->nr_cpus ?: 1);
}

__noinline u32 busier_llc(u32 a, u32 b)
{
	return load_per_cpu(b, 0) > load_per_cpu(a, 0) ? b : a;
}

/* Moves @t's weight from LLC @from to @cpu's if that leaves them no less even. */
__noinline int shift_load(struct task_ctx *t, u32 from, u32 cpu, bool confined)
{
	u32 to = llc_of(cpu);
	s64 weight;

	if (!t)
		return false;
	weight = t->sched.plain_weight;
	if (t->verdict.node >= 0 && t->verdict.node != node_of(cpu))
		return false;
	if (load_per_cpu(to, weight) >= load_per_cpu(from, 0) * 15 / 16)
		return false;
	llc_ctx(from)->load = since(weight, llc_ctx(from)->load);
	llc_ctx(to)->load += weight;
	t->sched.vtime +=
		clock_of(t, clocks_for(cpu, confined)) - clock_of(t, &llc_ctx(from)->clocks);
	place(t, cpu, confined, 1);
	return true;
}

/* An idle CPU steals at once. This is for busy LLCs, whose threads deserve equal shares too. */
__noinline int pull_from(u32 from, u32 tier, u32 cpu, u64 now)
{
	for_queued(p, queue_of(from, tier)) {
		struct task_ctx *t = known_task(p);

		if (t && may_run_on(p, cpu) && shift_load(t, from, cpu, is_confined(p))) {
			note_queued(llc_of(cpu), tier, now);
			move_by_key(&p_it, p, queue_of(llc_of(cpu), tier), t->sched.vtime);
		}
	}
	return 0;
}

__noinline int add_running_load(struct survey *survey, u32 cpu)
{
	if (survey)
		survey->load += cpu_ctx(cpu)->weight;
	return 0;
}

__noinline int do_chores(u32 cpu, u64 now)
{
	u32 llc = llc_of(cpu), busiest = llc;
	struct llc_ctx *l = llc_ctx(llc);
	u64 due = l->chores_at;
	struct survey survey = {};

	if (before(now, due) ||
	    __sync_val_compare_and_swap(&l->chores_at, due, now + CHORES_INTERVAL_NS) != due)
		return 0;
	survey_queue(&survey, llc, TIER_URGENT, now);
	survey_queue(&survey, llc, TIER_JOB, now);
	survey_queue(&survey, llc, TIER_OTHER, now);
	if (nr_llcs == 1)
		return 0;

	for_range(i, llc_info(llc)->nr_cpus)
		add_running_load(&survey, cpu_at(llc_info(llc)->first + i));
	l->load = survey.load;
	for_range(other, nr_llcs)
		busiest = busier_llc(busiest, other);
	if (load_per_cpu(busiest, 0) > load_per_cpu(llc, 0) * 9 / 8) {
		pull_from(busiest, TIER_OTHER, cpu, now);
		pull_from(busiest, TIER_JOB, cpu, now);
	}
	return 0;
}
