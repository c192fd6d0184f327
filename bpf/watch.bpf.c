// SPDX-License-Identifier: GPL-2.0
/*
 * The hooks behind "stoker why", "trace" and "compare", loaded only while one of those runs.
 * They read the sensing side's state, and change none of it.
 */
#include "watch/ledger.h"
#include "watch/rivals.h"

char _license[] SEC("license") = "GPL";

const struct span *span_type;
const enum activity *activity_type;

#define NCCL_MEMORY_NS (10 * SEC_NS)

/* Unlike sched_wakeup, this one always runs in the waker. */
SEC("tp_btf/sched_waking")
int BPF_PROG(watch_waking, struct task_struct *p)
{
	struct task_struct *waker = bpf_get_current_task_btf();
	const struct task_ctx *w;
	struct ledger *l;

	if (!is_on || !(l = lookup(ledgers, (u32)p->pid)) || l->role != ROLE_LAUNCHER)
		return 0;
	w = known_task(waker);
	l->is_woken_by_loader = w && w->identity.job == l->job && w->identity.role == ROLE_LOADER &&
				is_signalling(waker);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(watch_wakeup, struct task_struct *p)
{
	u64 now = bpf_ktime_get_ns();
	const struct task_ctx *t;
	struct ledger *l;

	if (!is_on || !(t = known_task(p)) || !(l = ledger_of(p, t, ACTIVITY_ASLEEP, now)))
		return 0;
	if (l->activity == ACTIVITY_ASLEEP && l->is_woken_by_loader)
		l->activity = ACTIVITY_LOADERS;
	/* A thread can be woken before it has left its CPU. */
	if (l->activity != ACTIVITY_RUNNING)
		turn_to(p, t, l, waiting_activity(t), now);
	return 0;
}

static __noinline void leave_cpu(struct task_struct *p, struct history *h, bool sleeps, u64 now)
{
	const struct task_ctx *t = p->pid ? known_task(p) : NULL;
	struct ledger *l = t ? ledger_of(p, t, ACTIVITY_RUNNING, now) : NULL;

	if (l) {
		l->activity = ACTIVITY_RUNNING;
		report_wait(p, t, l, now);
		turn_to(p, t, l, sleeps ? sleeping_activity(p) : waiting_activity(t), now);
	} else if (t) {
		send_span(p, t, ACTIVITY_RUNNING, stint_began(h), now);
	}
	end_stint(h, p, l ? l->job : 0, now);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(watch_switch, bool preempted, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	struct history *h = lookup(histories, bpf_get_smp_processor_id());
	u64 now = bpf_ktime_get_ns();
	const struct task_ctx *t;
	struct ledger *l;

	if (!is_on || !h)
		return 0;
	leave_cpu(prev, h, prev_state && !preempted, now);
	if (!(t = known_task(next)) || !(l = ledger_of(next, t, ACTIVITY_RUNNING, now)))
		return 0;
	end_loan(next, t, l, now);
	if (l->activity == ACTIVITY_QUEUED)
		blame(h, l);
	turn_to(next, t, l, ACTIVITY_RUNNING, now);
	return 0;
}

static __noinline int report_current_wait(bool interrupts)
{
	struct task_struct *p = bpf_get_current_task_btf();
	const struct task_ctx *t = known_task(p);
	u64 now = bpf_ktime_get_ns();
	struct ledger *l;

	if (is_on && t && !(interrupts && t->wait.is_changing) &&
	    t->identity.role == ROLE_LAUNCHER && (l = ledger_of(p, t, ACTIVITY_RUNNING, now)))
		report_wait(p, t, l, now);
	return 0;
}

/* These hook the sensing side's own probes, and so every libcuda that they are on. */
SEC("fexit/probe_sync_return")
int watch_sync(void *ctx)
{
	return report_current_wait(false);
}

/* A hook on each query would loosen the very loop that it is to report. */
SEC("fexit/end_wait")
int watch_poll(void *ctx)
{
	return report_current_wait(false);
}

/* A sampled wait ends at a tick, or at a timer's sample. */
SEC("tp_btf/hrtimer_expire_exit")
int BPF_PROG(watch_timer)
{
	return report_current_wait(true);
}

static __always_inline u8 present_activity(struct task_struct *p, const struct task_ctx *t)
{
	if (p->__state)
		return sleeping_activity(p);
	return t->queued_at || t->pause != PAUSE_QUEUED ? waiting_activity(t) : ACTIVITY_RUNNING;
}

/* A thread may meet no hook in a whole watch. So this runs at its start, and after its end. */
SEC("iter/task")
int watch_settle(struct bpf_iter__task *ctx)
{
	struct task_struct *p = ctx->task;
	u64 now = bpf_ktime_get_ns();
	const struct history *h;
	const struct task_ctx *t;
	const struct job *job;
	struct ledger *l;

	if (!p || p->exit_state || !(t = known_task(p)))
		return 0;
	l = ledger_of(p, t, present_activity(p, t), now);
	if (is_on)
		return 0;
	if (!l) {
		h = lookup(histories, cpu_of(p));
		if (h && t->running_at && !p->__state && p != bpf_get_current_task_btf())
			send_span(p, t, ACTIVITY_RUNNING, stint_began(h), now);
		return 0;
	}
	if (l->activity == ACTIVITY_ASLEEP && l->role == ROLE_LAUNCHER && t->was_fed)
		l->activity = ACTIVITY_LOADERS;
	turn_to(p, t, l, ACTIVITY_ASLEEP, now);
	job = lookup(jobs, l->job);
	l->uses_nccl = job && makes_collectives(job, NCCL_MEMORY_NS, now);
	return 0;
}
