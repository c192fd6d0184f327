/* SPDX-License-Identifier: GPL-2.0 */
/* Observe mode: the kernel's own scheduler runs, and its tracepoints drive the measurements. */
#pragma once

#include "looks.h"

/* Unlike sched_wakeup, this one always runs in the waker. */
SEC("tp_btf/sched_waking")
int BPF_PROG(observe_waking, struct task_struct *p)
{
	struct task_ctx *t = known_task(p);

	if (t && t->identity.job)
		note_waker(p, t, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(observe_wakeup, struct task_struct *p)
{
	struct task_ctx *t = known_task(p);

	if (t && t->slept_at)
		measure_wake(t, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(observe_switch, bool preempted, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	u64 now = bpf_ktime_get_ns();
	struct task_ctx *t;

	if (next->pid && (t = task_ctx(next))) {
		sample_on_return(t, now);
		measure_start(t, now);
		observe_if_tickless(t, now);
	}
	if (!prev->pid || !(t = known_task(prev)))
		return 0;

	measure_run(t, now);
	measure_stop(t, now);
	if (is_identity_stale(t, now))
		classify(prev, t, now);
	if (prev_state && !preempted)
		measure_sleep(prev, t, now);
	else
		measure_queue(t, now);
	return 0;
}

/* A yield with nobody to yield to switches nothing, so the tracepoints never see it. */
SEC("fentry/yield_task_fair")
int BPF_PROG(observe_yield)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = task_ctx(p);
	u64 now = bpf_ktime_get_ns();

	if (!t)
		return 0;
	measure_run(t, now);
	note_yield(p, t, now);
	if (is_identity_stale(t, now))
		classify(p, t, now);
	return 0;
}

/* Like the hook on yields, this one is not called under sched_ext. */
SEC("fentry/task_tick_fair")
int BPF_PROG(observe_tick, struct rq *rq, struct task_struct *ticked)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);
	u64 now = bpf_ktime_get_ns();

	/* A CPU that has stopped its tick is ticked from another. */
	if (ticked->pid != p->pid)
		*tickless_at(rq->cpu) = now;
	if (!t || ticked->pid != p->pid)
		return 0;
	if (!observe_if_tickless(t, now))
		observe_sample(p, t, true, now);
	/* A thread that has a CPU to itself is never switched out. */
	measure_run(t, now);
	if (is_identity_stale(t, now))
		classify(p, t, now);
	return 0;
}
