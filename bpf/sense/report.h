/* SPDX-License-Identifier: GPL-2.0 */
/* The iterators behind "stoker tasks" and the metrics. They judge each thread afresh, asleep or
 * not. */
#pragma once

#include "../common/measure.h"

#define set_measured(f, flag, field, value)   \
	do {                                  \
		if (!((f)->present & (flag))) \
			(f)->field = (value); \
		(f)->present |= (flag);       \
	} while (0)

/* Fills in whatever @f has no override for. */
__noinline int add_thread_fields(struct task_update *f, const struct task_ctx *t, u64 now)
{
	if (!f || !t)
		return 0;
	/* A thread that sleeps on never closes its window. */
	if (t->io_window_at && !within(t->io_window_at, now, 10 * IO_WINDOW_NS))
		set_measured(f, HAS_IO_WAIT_FRACTION, io_wait_fraction, io_window_fraction(t, now));
	else if (t->has_io_fraction)
		set_measured(f, HAS_IO_WAIT_FRACTION, io_wait_fraction, t->io_fraction);
	if (cpu_time(t, now))
		set_measured(f, HAS_CPU_BURST_DURATION, cpu_burst_duration_ns,
			     max(t->last_burst_ns, current_burst(t, now)));
	if (t->wait.returned_at)
		set_measured(f, HAS_LAST_GPU_SYNC, last_gpu_sync_ns, t->wait.returned_at);
	return 0;
}

__noinline int add_job_fields(struct task_update *f, const struct task_ctx *t,
			      const struct identity *who, u64 now)
{
	const struct process *proc;

	if (!f || !t || !who || !who->job)
		return 0;
	set_measured(f, HAS_NCCL_ACTIVE, nccl_active, is_nccl_active(t, who, now));
	set_measured(f, HAS_FUTEX_WAIT_COUNT, futex_wait_count, t->futex_waits);
	proc = lookup(processes, who->job);
	if (proc && proc->gpu >= 0)
		set_measured(f, HAS_GPU_ID, gpu_id, proc->gpu);
	if (proc && proc->utilization[0] >= 0)
		set_measured(f, HAS_GPU_UTILIZATION, gpu_utilization, proc->utilization[0]);
	return 0;
}

static __always_inline void write_report(struct bpf_iter__task *ctx, struct task_struct *p,
					 const struct task_ctx *t, const struct identity *who,
					 u64 now)
{
	struct task_report r = {};

	r.tid = p->pid;
	r.pid = p->tgid;
	r.uid = p->real_cred->uid.val;
	bpf_probe_read_kernel_str(r.comm, sizeof(r.comm), p->comm);
	r.job = who->job;
	r.role = who->role;
	r.phase = phase_of(t, who, now);
	r.tenant_class = who->tenant_class;
	r.fields = who->overrides;
	add_thread_fields(&r.fields, t, now);
	add_job_fields(&r.fields, t, who, now);
	r.nr_syncs = t->nr_syncs;
	r.sync_ns = t->sync_ns;
	r.gpu_wait_ns = gpu_wait_time(t, now);
	r.work_ns = t->work_ns;
	r.is_sampled = are_waits_unprobed(who->job);
	r.cpu_ns = cpu_time(t, now);
	r.wait_ns = t->runqueue_ns;
	r.lent_ns = t->lent_ns;
	bpf_seq_write(ctx->meta->seq, &r, sizeof(r));
}

SEC("iter/task")
int report_task(struct bpf_iter__task *ctx)
{
	struct task_struct *p = ctx->task;
	u64 now = bpf_ktime_get_ns();
	const struct task_ctx *t;
	struct identity who;

	if (!p || p->exit_state)
		return 0;
	t = task_ctx(p);
	if (!t)
		return 0;
	judge(p, t, &who, now);
	write_report(ctx, p, t, &who, now);
	return 0;
}

/*
 * One byte for each thread: its role, or for the few that drive a GPU NR_ROLES and then a whole
 * report. Each scrape walks all threads, so those of a process that was just found to be in no
 * job are not judged again.
 */
SEC("iter/task")
int report_role(struct bpf_iter__task *ctx)
{
	static u32 jobless;
	struct task_struct *p = ctx->task;
	const struct task_ctx *t;
	struct identity who;
	u8 role = ROLE_OTHER;

	if (!p || p->exit_state)
		return 0;
	if ((p->pid == p->tgid || p->tgid != jobless || lookup(task_updates, (u32)p->pid)) &&
	    (t = task_ctx(p))) {
		u64 now = bpf_ktime_get_ns();

		judge(p, t, &who, now);
		jobless = who.job || who.tenant_class == CLASS_OPT_OUT ? 0 : p->tgid;
		if (who.job && (who.role == ROLE_LAUNCHER || t->gpu_wait_ns || t->lent_ns)) {
			role = NR_ROLES;
			bpf_seq_write(ctx->meta->seq, &role, sizeof(role));
			write_report(ctx, p, t, &who, now);
			return 0;
		}
		role = who.role;
	}
	bpf_seq_write(ctx->meta->seq, &role, sizeof(role));
	return 0;
}
