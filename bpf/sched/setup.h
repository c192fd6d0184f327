/* SPDX-License-Identifier: GPL-2.0 */
/* Creating the queues, CPU masks and timers as the scheduler attaches. */
#pragma once

#include "housekeeping.h"
#include "nohz.h"

#define ENOMEM 12
#define ANY_NODE (-1)

extern u32 scx_bpf_nr_cpu_ids(void) __ksym;

/* Creates mask @index of the @count CPUs from @first in cpu_order that are on @node. */
static __noinline s32 create_mask(u32 index, u32 first, u32 count, s32 node)
{
	struct mask *m = lookup(masks, index);
	struct bpf_cpumask *cpus_in;

	if (!m || !(cpus_in = bpf_cpumask_create()))
		return -ENOMEM;
	for_range(i, count) {
		u32 cpu = cpu_at(first + i);

		if (node == ANY_NODE || node_of(cpu) == node)
			bpf_cpumask_set_cpu(cpu, cpus_in);
	}
	cpus_in = bpf_kptr_xchg(&m->cpus, cpus_in);
	if (cpus_in)
		bpf_cpumask_release(cpus_in);
	return 0;
}

static __always_inline s32 create_dsqs(u32 first)
{
	return scx_bpf_create_dsq(first, ANY_NODE) ?: scx_bpf_create_dsq(first + 1, ANY_NODE);
}

static __always_inline bool set_up_llc(u32 llc)
{
	const volatile struct llc_info *info = llc_info(llc);

	return !create_dsqs(RUN_DSQ(LLC_QUEUE(llc), 0)) &&
	       !create_dsqs(HOLD_DSQ(HOLD_OF(llc, 0))) &&
	       !init_timer(hold_timers, HOLD_OF(llc, ERRAND_PARKED), on_hold_timer) &&
	       !init_timer(hold_timers, HOLD_OF(llc, ERRAND_THROTTLED), on_hold_timer) &&
	       !create_mask(LLC_MASK(llc), info->first, info->nr_cpus, ANY_NODE) &&
	       !create_mask(LENDERS_MASK(llc), 0, 0, ANY_NODE) &&
	       !create_mask(NODE_MASK(info->node), 0, nr_cpus, info->node);
}

static __always_inline bool set_up_cpu(u32 cpu)
{
	return !create_dsqs(RUN_DSQ(cpu, 0)) && !create_mask(SCRATCH_MASK(cpu), 0, 0, ANY_NODE) &&
	       !init_timer(cut_timers, cpu, on_cut_timer) &&
	       !init_timer(sample_timers, cpu, on_sample_timer) &&
	       !(is_nohz_full(cpu) && init_timer(tick_timers, cpu, on_tick_timer));
}

static __always_inline s32 set_up(void)
{
	nr_cpu_ids = min(scx_bpf_nr_cpu_ids(), MAX_CPUS);
	for_range(llc, nr_llcs) {
		if (!set_up_llc(llc))
			return -ENOMEM;
	}
	for_range(cpu, nr_cpu_ids) {
		if (!set_up_cpu(cpu))
			return -ENOMEM;
	}
	if (create_mask(MACHINE_MASK, 0, nr_cpus, ANY_NODE) ||
	    init_timer(housekeeping_timer, 0, on_housekeeping_timer))
		return -ENOMEM;
	is_attached = true;
	start_timer_as(housekeeping_timer, 0, bpf_ktime_get_ns() + HOUSEKEEPING_NS, 0);
	return 0;
}
