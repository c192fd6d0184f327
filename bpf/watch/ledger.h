/* SPDX-License-Identifier: GPL-2.0 */
/* Divides the time of each thread of a job among the activities. */
#pragma once

#include "state.h"

/* A sync that returns this soon after its thread got a CPU was over already. */
#define PROMPT_RETURN_NS (250 * USEC)

/* Returns NULL for a thread outside any job. A new ledger begins now, with @activity. */
static __noinline struct ledger *ledger_of(struct task_struct *p, const struct task_ctx *t,
					   u32 activity, u64 now)
{
	static const struct ledger blank;
	u32 tid = p->pid;
	struct ledger *l;

	if (!t->identity.job)
		return NULL;
	l = lookup(ledgers, tid);
	if (!l) {
		bpf_map_update_elem(&ledgers, &tid, &blank, BPF_NOEXIST);
		l = lookup(ledgers, tid);
		if (!l) {
			__sync_fetch_and_add(&nr_dropped, 1);
			return NULL;
		}
	}
	/* Another hook may get here before the one that made it, and would count from boot. */
	if (!l->counted_at) {
		l->began_at = now;
		l->gpu_wait_ns = gpu_wait_time(t, now);
		l->thread_work_ns = t->work_ns;
		l->returned_at = t->wait.returned_at;
		l->due_at = t->queued_at;
		l->activity = activity;
		l->cpu = cpu_of(p);
		__sync_lock_test_and_set(&l->counted_at, now);
	}
	l->pid = p->tgid;
	l->uid = p->real_cred->uid.val;
	l->job = t->identity.job;
	l->role = t->identity.role;
	l->is_sampled |= l->role == ROLE_LAUNCHER && are_waits_unprobed(l->job);
	return l;
}

/* Brings @l up to @now. Time inside a timed wait is the GPU's, however it is spent. */
__noinline int count_time(struct ledger *l, const struct task_ctx *t, u64 now)
{
	u64 all, inside;

	if (!l || !t)
		return 0;
	all = since(l->counted_at, now);
	inside = min(all, since(l->gpu_wait_ns, gpu_wait_time(t, now)));
	l->gpu_wait_ns = gpu_wait_time(t, now);
	l->work_ns += t->work_ns - l->thread_work_ns;
	l->thread_work_ns = t->work_ns;
	l->spent_ns[bounded(l->activity, NR_ACTIVITIES)] += all - inside;
	l->spent_ns[ACTIVITY_SYNC] += inside;
	l->counted_at = later(l->counted_at, now);

	if (l->activity == ACTIVITY_RUNNING) {
		l->cpu_ns += all;
		if (is_remote(t, l->cpu))
			l->remote_ns += all;
	} else {
		l->last_wait = l->activity;
		l->last_wait_ns = inside;
	}
	return 0;
}

/* Ends what the thread was doing, and begins @next. */
static __noinline void turn_to(struct task_struct *p, const struct task_ctx *t, struct ledger *l,
			       u32 next, u64 now)
{
	count_time(l, t, now);
	if (l->activity != ACTIVITY_ASLEEP)
		send_span(p, t, l->activity, l->began_at, now);
	l->activity = next;
	l->began_at = l->counted_at;
	l->due_at = t->queued_at;
	l->cpu = cpu_of(p);
}

/* Past the time at which it was due back, a thread that lent its CPU is waiting for one. */
static __always_inline void end_loan(struct task_struct *p, const struct task_ctx *t,
				     struct ledger *l, u64 now)
{
	if (l->activity == ACTIVITY_LENT && before(l->due_at, now))
		turn_to(p, t, l, ACTIVITY_QUEUED, l->due_at);
}

/*
 * Reports the thread's latest wait for the GPU, if that is news. Losing the CPU inside one costs
 * nothing while the GPU is still at work. Only the last such loss can have kept it idle, and only
 * if the wait then ended at once.
 */
static __noinline void report_wait(struct task_struct *p, const struct task_ctx *t,
				   struct ledger *l, u64 now)
{
	u64 returned_at = t->wait.returned_at;
	u8 loss = l->last_wait;

	/* In one step, since the timer's hook can interrupt the others and report the same wait. */
	if (__sync_lock_test_and_set(&l->returned_at, returned_at) == returned_at)
		return;
	send_span(p, t, ACTIVITY_SYNC, later(t->wait.last_entered_at, started_at), l->returned_at);
	count_time(l, t, now);
	l->nr_syncs += !t->wait.was_sampled;
	if ((loss == ACTIVITY_QUEUED || loss == ACTIVITY_THROTTLED) &&
	    within(l->began_at, l->returned_at, PROMPT_RETURN_NS)) {
		l->spent_ns[ACTIVITY_SYNC] -= l->last_wait_ns;
		l->spent_ns[bounded(loss, NR_ACTIVITIES)] += l->last_wait_ns;
	}
	l->last_wait_ns = 0;
}
