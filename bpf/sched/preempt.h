/* SPDX-License-Identifier: GPL-2.0 */
/* Taking a CPU from a launcher that offers it, or from a task with a later deadline. */
#pragma once

#include "deadline.h"

/* How long after the clock the task on @cpu is due. */
static __always_inline s64 leeway_on(u32 cpu)
{
	const struct cpu_ctx *c = cpu_ctx(cpu);
	s64 leeway = c->deadline - queue(shared_queue(cpu))->clock;
	const struct cpu_sync *sync;

	if (!c->is_ours || c->is_claimed)
		return -2 * AT_ONCE;
	/* It has begun to wait since its slice did. */
	if (c->is_driver && (sync = lookup(cpu_syncs, cpu)) && sync->is_spinning)
		return -1;
	if (is_at_once(leeway, 0))
		return leeway;
	return c->is_spared && before(bpf_ktime_get_ns(), c->slice_end) ? -2 : max(leeway, 0);
}

struct victim {
	s64 leeway;
	s32 cpu;
};

/* Says whether to look no further. */
__noinline int consider_victim(struct victim *best, s32 cpu)
{
	s64 leeway;

	if (!best || cpu < 0)
		return true;
	leeway = leeway_on(cpu);
	if (leeway <= best->leeway)
		return false;
	*best = (struct victim){ leeway, cpu };
	return !cpu_ctx(cpu)->is_boosted;
}

/* Claims a CPU at or close by @near whose task has more than @leeway, or returns -1. */
__noinline s32 claim_victim(struct task_struct *p __trusted, u32 near, s64 leeway)
{
	struct victim best = { leeway, -1 };
	u32 in_llc = llc_info(llc_of(near))->nr_cpus;

	if (!consider_victim(&best, near) && p->nr_cpus_allowed > 1) {
		for_range(i, min(p->nr_cpus_allowed, SEARCH)) {
			u32 mask = i < in_llc ? LLC_MASK(llc_of(near)) : NODE_MASK(node_of(near));

			if (consider_victim(&best, any_cpu_in(p, mask)))
				break;
		}
	}
	if (best.cpu >= 0)
		cpu_ctx(best.cpu)->is_claimed = true;
	return best.cpu;
}

/* @cpu's launcher spins on for want of a borrower. The next task that has to queue calls it in. */
__noinline int offer_cpu(u32 cpu, u64 until)
{
	struct bpf_cpumask *lenders = get_mask(LENDERS_MASK(llc_of(cpu)));

	cpu_ctx(cpu)->offer_until = until;
	if (lenders && !bpf_cpumask_test_cpu(cpu, (struct cpumask *)lenders))
		bpf_cpumask_set_cpu(cpu, lenders);
	return 0;
}

/* Offers are not withdrawn, so some have lapsed. */
__noinline s32 claim_lender(struct task_struct *p __trusted, u32 near, u64 now)
{
	struct bpf_cpumask *lenders = get_mask(LENDERS_MASK(llc_of(near)));

	if (!lenders || bpf_cpumask_empty((struct cpumask *)lenders))
		return -1;
	for_range(i, SEARCH) {
		s32 cpu = any_cpu_in(p, LENDERS_MASK(llc_of(near)));

		if (cpu < 0)
			break;
		if (bpf_cpumask_test_and_clear_cpu(cpu, lenders) &&
		    before(now, cpu_ctx(cpu)->offer_until) && leeway_on(cpu) == -1)
			return cpu;
	}
	return -1;
}
