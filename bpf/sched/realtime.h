/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A thread in a CPU's local queue waits for that CPU alone, and nothing can take it out again. So
 * none is put there while a real-time task is about to run.
 */
#pragma once

#include "hold.h"

/* Up to 6.18 a CPU dispatches before it looks for real-time tasks. The loader sets this. */
const volatile bool dispatches_first = true;

/* A CPU's own kernel threads lead to its run queue, even if it never gets to dispatch(). */
static __always_inline void learn_rq(struct task_struct *p)
{
	const struct rq *rq;

	if (!bpf_core_field_exists(p->se.cfs_rq) || !is_per_cpu_kthread(p))
		return;
	rq = p->se.cfs_rq->rq;
	if (rq)
		cpu_ctx(rq->cpu)->rq = (u64)rq;
}

static __always_inline bool notice_realtime(struct cpu_ctx *c)
{
	const struct rq *rq = (void *)c->rq;
	int is_queued = 0;

	if (rq)
		bpf_probe_read_kernel(&is_queued, sizeof(is_queued), &rq->rt.rt_queued);
	if (is_queued)
		c->is_ours = false;
	return is_queued;
}

/* Sends another CPU for whatever this one came to dispatch() for. */
__noinline int pass_on(u32 cpu)
{
	struct cpu_ctx *c = cpu_ctx(cpu), *other;
	u32 to;

	if (!c->recalled_job && !has_errand(c) && !has_queued(shared_queue(cpu)))
		return 0;
	scx_bpf_test_and_clear_cpu_idle(cpu);
	to = claim_for_errand(cpu);
	other = cpu_ctx(to);
	for (u32 errand = 0; errand < NR_ERRANDS; errand++) {
		if (!other->errands[errand])
			other->errands[errand] = __sync_lock_test_and_set(&c->errands[errand], 0);
	}
	if (c->recalled_job && !other->recalled_job) {
		other->recall_holds = c->recall_holds;
		other->recalled_job = c->recalled_job;
		c->recall_holds = false;
		c->recalled_job = 0;
	}
	preempt_cpu(to);
	return 0;
}
