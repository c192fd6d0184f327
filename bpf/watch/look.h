/* SPDX-License-Identifier: GPL-2.0 */
/* What a thread is doing at one moment, as seen from any CPU. */
#pragma once

#include "../common/budget.h"
#include "activity.h"

#define PF_MEMALLOC 0x00000800
#define FUTEX_PRIVATE_FLAG 128
#define TASK_STOPPED_OR_TRACED 0xc

/* A sleep this long may be for children that have worked this lately, and not yet fed it. */
#define WAITS_FOR_CHILDREN_NS (100 * MSEC)
#define CHILD_AT_WORK_NS (400 * MSEC)

/* timeline.Look documents each field. */
struct look {
	u64 at;
	u64 entered_at;
	u64 due_at;
	u64 returned_at;
	u64 launched_at;
	u64 queued_at;
	u64 waited_ns;
	u64 cpu_ns;
	u64 runqueue_ns;
	u64 lent_ns;
	u64 nr_syncs;
	u32 tid;
	u32 rival_pid;
	u32 rival_uid;
	u32 rival_job;
	u8 rival_comm[COMM_LEN];
	s16 syscall;
	u8 activity;
	bool is_stopped;
	bool is_locked;
	bool is_short_of_memory;
	bool is_remote;
	bool was_fed;
	bool do_children_work;
	bool is_sampled;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct signal_struct___look {
	u64 sum_sched_runtime;
};

struct task_struct___look {
	unsigned in_memstall : 1;
	unsigned frozen : 1;
	u64 stime;
	u64 start_time;
	unsigned long numa_pages_migrated;
};

#pragma clang attribute pop

extern struct task_struct *bpf_task_from_pid(s32 pid) __ksym;
extern void bpf_task_release(struct task_struct *p) __ksym;

/* Whoever runs on the CPU for which @p is queued. */
static __always_inline void name_rival(struct look *l, struct task_struct *p)
{
	const struct task_ctx *t;
	struct task_struct *rival;
	struct cfs_rq *queue;

	if (!bpf_core_field_exists(p->se.cfs_rq))
		return;
	queue = BPF_CORE_READ(p, se.cfs_rq);
	if (bpf_core_field_exists(queue->throttle_count) && BPF_CORE_READ(queue, throttle_count)) {
		l->activity = ACTIVITY_THROTTLED;
		return;
	}
	rival = BPF_CORE_READ(queue, rq, curr);
	rival = bpf_task_from_pid(BPF_CORE_READ(rival, pid));
	if (!rival)
		return;
	/* If that is @p, it has only just left an idle CPU's queue. */
	if (rival->pid != p->pid) {
		l->rival_pid = rival->tgid;
		l->rival_uid = rival->real_cred->uid.val;
		bpf_probe_read_kernel_str(l->rival_comm, COMM_LEN, rival->group_leader->comm);
		if ((t = known_task(rival)))
			l->rival_job = t->identity.job;
	}
	bpf_task_release(rival);
}

static __always_inline void describe_sleep(struct look *l, struct task_struct *p,
					   const struct task_ctx *t)
{
	const struct job *job = lookup(jobs, (u32)p->tgid);
	struct task_struct___look *more = (void *)p;

	l->is_stopped = p->__state & TASK_STOPPED_OR_TRACED;
	if (bpf_core_field_exists(more->frozen))
		l->is_stopped |= BPF_CORE_READ_BITFIELD(more, frozen);
	l->activity = sleeping_activity(p);
	l->syscall = current_syscall(p);
	l->is_locked = is_in_futex(p) && second_argument(p) & FUTEX_PRIVATE_FLAG;
	l->was_fed = t->was_fed;
	l->do_children_work = job && !within(t->slept_at, l->at, WAITS_FOR_CHILDREN_NS) &&
			      within(job->child_worked_at, l->at, CHILD_AT_WORK_NS);
}

static __noinline void take_look(struct look *l, struct task_struct *p, const struct task_ctx *t,
				 u64 now)
{
	struct task_struct___look *more = (void *)p;

	l->at = now;
	l->tid = p->pid;
	l->returned_at = t->wait.returned_at;
	l->launched_at = t->launched_at;
	/* Stoker's throttling counts as time in a queue, as the kernel's does. */
	l->queued_at = t->pause == PAUSE_THROTTLED && !t->running_at && !p->__state ?
			       t->sched.paused_at :
			       t->queued_at;
	l->waited_ns = gpu_wait_time(t, now);
	l->cpu_ns = cpu_time(t, now);
	l->runqueue_ns =
		t->runqueue_ns + t->throttled_ns + (l->queued_at ? since(l->queued_at, now) : 0);
	l->lent_ns = t->lent_ns;
	l->nr_syncs = t->nr_syncs;
	l->is_sampled = are_waits_unprobed(t->identity.job);
	/* As in gpu_wait_time(), only a probe vouches for time without a CPU. */
	if (t->wait.is_inside &&
	    !(t->wait.is_sampled && l->queued_at && before(l->queued_at, now))) {
		l->entered_at = t->wait.entered_at;
		l->due_at = t->wait.park_until;
	}
	/* The flag covers reclaim and compaction where the kernel keeps no pressure figures. */
	l->is_short_of_memory = p->flags & PF_MEMALLOC;
	if (bpf_core_field_exists(more->in_memstall))
		l->is_short_of_memory |= BPF_CORE_READ_BITFIELD(more, in_memstall);

	if (l->queued_at) {
		l->activity = waiting_activity(t);
		/* A thread that has lent its CPU is queued from when it is due back. */
		if (l->activity == ACTIVITY_LENT && before(l->queued_at, now))
			l->activity = ACTIVITY_QUEUED;
		if (l->activity == ACTIVITY_QUEUED)
			name_rival(l, p);
	} else if (p->__state) {
		describe_sleep(l, p, t);
	} else {
		l->is_remote = is_remote(t, cpu_of(p));
	}
}
