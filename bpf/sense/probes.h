/* SPDX-License-Identifier: GPL-2.0 */
/* The probes on libcuda and libnccl. They run in the calling thread. */
#pragma once

#include "../common/caller.h"
#include "../common/measure.h"
#include "forecast.h"

/* No copy to the host is slower than this, page faults included: half a gigabyte a second. */
#define COPY_NS_PER_BYTE 2
#define MAX_COPY_BYTES (1ULL << 48)

#define CUDA_ERROR_NOT_READY 600

/*
 * Queries this close together, apart from their probes, leave no room for work. Each adds to a
 * score, and any other takes more away. PyTorch's allocator queries too, but between pieces of
 * work.
 */
#define POLL_GAP_NS (15 * USEC)
#define POLL_SCORE 16
#define POLL_PENALTY 2

/* A parent can serve a job only from inside the job's own cgroup and account. */
static __always_inline void introduce_parent(struct task_struct *p, struct job *job)
{
	struct task_struct *parent = p->group_leader->real_parent->group_leader;
	struct task_ctx *process;

	if (parent->tgid <= 1 || cgroup_of(parent) != cgroup_of(p) ||
	    parent->real_cred->uid.val != p->real_cred->uid.val)
		return;
	job->parent = parent->tgid;
	process = task_ctx(parent);
	if (process)
		process->child_job = p->tgid;
}

/* Records a call into libcuda, and returns the job; NULL if the call earns nothing. */
static __always_inline struct job *note_gpu_call(void *ctx, struct task_struct *p, u64 now)
{
	static const struct job new_job;
	u32 id = p->tgid;
	struct job *job;

	if (!(bpf_get_attach_cookie(ctx) & COOKIE_TRUSTED)) {
		const struct process *proc = lookup(processes, id);

		if (!proc || proc->confirmation != DRIVER_CONFIRMED)
			return NULL;
	}
	job = lookup(jobs, id);
	if (!job) {
		if (!bpf_map_update_elem(&jobs, &id, &new_job, BPF_NOEXIST))
			send_event(EVENT_JOB_STARTED, id);
		job = lookup(jobs, id);
	}
	if (!job) {
		count(nr_table_overflows, 1);
		return NULL;
	}
	if (!within(job->introduced_at, now, JOB_STAMP_NS)) {
		job->introduced_at = now;
		introduce_parent(p, job);
	}
	note_activity(job, now);
	return job;
}

static long note_driver_code(struct task_struct *p, struct vm_area_struct *vma, void *unused)
{
	struct task_ctx *process = known_task(bpf_get_current_task_btf()->group_leader);

	if (process) {
		process->driver_start = vma->vm_start;
		process->driver_end = vma->vm_end;
	}
	return 0;
}

/* Teaches the samples what this call looks like. The process may be older than the daemon. */
static __always_inline void note_entry(struct task_struct *p, struct job *job, enum call call)
{
	const struct task_ctx *process = task_ctx(p->group_leader);

	if (process && !is_driver_code(process, user_ip(p)))
		bpf_find_vma(p, user_ip(p), note_driver_code, NULL, 0);
	note_site(job, user_caller(p), call);
}

/* New evidence counts at once. The scheduler sees the changed role and weighs the thread again. */
static __always_inline void expect_role(struct task_struct *p, struct task_ctx *t, enum role role,
					u64 now)
{
	if (t->identity.role != role || !within(t->judged_at, now, 100 * MSEC))
		classify(p, t, now);
	else
		update_phase(t, now);
}

SEC("uprobe.multi")
int probe_launch(void *ctx)
{
	u64 now = bpf_ktime_get_ns();
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = task_ctx(p);
	struct job *job;

	count(probe_hits[PROBE_LAUNCH], 1);
	if (!t || !(job = note_gpu_call(ctx, p, now)))
		return 0;
	note_entry(p, job, bpf_get_attach_cookie(ctx) & COOKIE_IS_GRAPH ? CALL_GRAPH : CALL_LAUNCH);
	t->launched_at = t->launch_probed_at = now;
	t->poll = (struct poll){};
	expect_role(p, t, ROLE_LAUNCHER, now);
	pay_for_probe(t, job, PROBE_LAUNCH, 1, now);
	return 0;
}

static __always_inline void begin_timed_wait(struct task_struct *p, struct task_ctx *t,
					     enum call call, u64 copy_ns, u64 at)
{
	struct wait_history *h =
		bpf_task_storage_get(&wait_histories, p, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (t->wait.is_inside && (t->wait.is_sampled || is_polling(t)))
		end_wait(t, at);
	enter_wait(t, call, false, at);
	t->wait.copy_ns = copy_ns;
	t->wait.is_new = true;
	forecast_wait(h, &t->wait, cpu_time(t, at));
	set_spinning(bpf_get_smp_processor_id(), is_spinning(t));
}

static __always_inline void end_timed_wait(struct task_struct *p, struct task_ctx *t, u64 now)
{
	struct job *job;

	/* The queue has drained, so the job has to get ahead anew. */
	if (!within(t->wait.entered_at, now, BRIEF_US * USEC) &&
	    (job = lookup(jobs, (u32)p->tgid)) && job->full_at)
		job->full_at = 0;
	refund_wait(&t->bill, t->wait.call == CALL_READ ? PROBE_COPY : PROBE_SYNC,
		    since(t->wait.entered_at, now));
	end_wait(t, now);
	learn_wait(bpf_task_storage_get(&wait_histories, p, NULL, 0), &t->wait, cpu_time(t, now),
		   now);
}

static __always_inline void enter_call(void *ctx, enum probe probe, enum call call, u64 copy_ns)
{
	u64 now = bpf_ktime_get_ns();
	bool has_return = bpf_get_attach_cookie(ctx) & COOKIE_HAS_RETURN;
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = task_ctx(p);
	struct job *job;

	count(probe_hits[probe], 1);
	if (!t || !(job = note_gpu_call(ctx, p, now)))
		return;
	set_changing(t, true);
	/* Samples need this call's site only once its probes are gone. */
	if (!has_return || !t->waited_at || t->bill.total_ns > BURST_NS / 2)
		note_entry(p, job, call);
	t->waited_at = now;
	t->wait.reads_much = copy_ns > SMALL_COPY_NS;
	if (has_return && !is_off(job, probe)) {
		begin_timed_wait(p, t, call, copy_ns, now);
	} else if (!t->wait.is_inside) {
		end_burst(t, now);
		t->wait.returned_at = t->wait.last_entered_at = now;
		t->wait.was_sampled = true;
	}
	expect_role(p, t, ROLE_LAUNCHER, now);
	t->bill.pending_ns = pay_for_probe(t, job, probe, 1 + has_return, now);
	/* No return probe may be left to end it. */
	t->wait.is_sampled |= is_off(job, probe);
	set_changing(t, false);
}

SEC("uprobe.multi")
int probe_sync_enter(void *ctx)
{
	enter_call(ctx, PROBE_SYNC, CALL_SYNC, 0);
	return 0;
}

/* A read into pageable memory waits for its stream, and then copies. */
SEC("uprobe.multi")
int probe_copy(void *ctx)
{
	u64 bytes = third_argument(bpf_get_current_task_btf());

	enter_call(ctx, PROBE_COPY, CALL_READ, min(bytes, MAX_COPY_BYTES) * COPY_NS_PER_BYTE);
	return 0;
}

SEC("uretprobe.multi")
int probe_sync_return(void *ctx)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);

	if (!t || !t->wait.is_inside || t->wait.is_sampled)
		return 0;
	set_changing(t, true);
	end_timed_wait(p, t, bpf_ktime_get_ns());
	set_changing(t, false);
	return 0;
}

/* Adds a query that found the GPU not ready to the run, and says whether that is a tight loop. */
__noinline int is_tight_loop(struct task_ctx *t, u64 now)
{
	u64 cpu_ns;

	if (!t)
		return false;
	cpu_ns = cpu_time(t, now);
	if (t->poll.began_at && since(t->poll.cpu_ns, cpu_ns) <= POLL_GAP_NS + 3 * t->poll.query_ns)
		t->poll.score = min(t->poll.score + 1, 2 * POLL_SCORE);
	else if (t->poll.score > POLL_PENALTY && !has_abandoned_poll(t, now))
		t->poll.score -= POLL_PENALTY;
	else
		t->poll = (struct poll){ .began_at = now, .cost_ns = t->poll.cost_ns };
	t->poll.cpu_ns = cpu_ns;
	return t->poll.score >= (is_polling(t) ? 1 : POLL_SCORE);
}

/*
 * One query proves nothing: watchdogs make them too. A tight loop of them is a wait, in which the
 * probe costs only the waiter's spare time.
 */
SEC("uretprobe.multi")
int probe_query(void *ctx)
{
	u64 now = bpf_ktime_get_ns();
	struct task_struct *p = bpf_get_current_task_btf();
	struct job *job = lookup(jobs, (u32)p->tgid);
	struct task_ctx *t = task_ctx(p);

	count(probe_hits[PROBE_QUERY], 1);
	if (!t || !job)
		return 0;
	set_changing(t, true);
	if ((u32)user_result(p) != CUDA_ERROR_NOT_READY) {
		if (is_polling(t)) {
			refund(&t->bill, PROBE_QUERY, t->poll.cost_ns);
			end_timed_wait(p, t, now);
		}
		t->poll = (struct poll){};
	} else if (!is_tight_loop(t, now)) {
		if (is_polling(t))
			end_wait(t, t->wait.seen_at);
	} else if (!is_polling(t)) {
		begin_timed_wait(p, t, CALL_QUERY, 0, later(t->poll.began_at, t->wait.returned_at));
		expect_role(p, t, ROLE_LAUNCHER, now);
	}
	if (is_polling(t)) {
		t->wait.seen_at = now;
		note_activity(job, now);
		if (!job->polls)
			job->polls = true;
	} else {
		note_site(job, user_ip(p), CALL_QUERY);
		t->poll.query_ns = pay_for_probe(t, job, PROBE_QUERY, 2, now);
		t->poll.cost_ns += t->poll.query_ns;
	}
	set_changing(t, false);
	return 0;
}

/* libnccl may be the user's own, so its probes only add detail inside a job. */
SEC("uprobe.multi")
int probe_collective(void *ctx)
{
	u64 now = bpf_ktime_get_ns();
	struct task_struct *p = bpf_get_current_task_btf();
	struct job *job = lookup(jobs, (u32)p->tgid);
	struct task_ctx *t = task_ctx(p);

	count(probe_hits[PROBE_COLLECTIVE], 1);
	if (!t || !job)
		return 0;
	stamp(&job->nccl_at, now, JOB_STAMP_NS);
	t->nccl_at = now;
	update_phase(t, now);
	pay_for_probe(t, job, PROBE_COLLECTIVE, 1, now);
	return 0;
}

SEC("uprobe.multi")
int probe_proxy(void *ctx)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct job *job = lookup(jobs, (u32)p->tgid);
	struct task_ctx *t = task_ctx(p);
	u64 now = bpf_ktime_get_ns();

	count(probe_hits[PROBE_PROXY], 1);
	if (!t)
		return 0;
	t->is_proxy = true;
	if (job)
		job->proxy_at = now;
	classify(p, t, now);
	return 0;
}
