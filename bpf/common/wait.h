/* SPDX-License-Identifier: GPL-2.0 */
/* The beginning and the end of a wait for the GPU, whether a probe or a sample shows them. */
#pragma once

#include "classify.h"

#define JOB_STAMP_NS (200 * MSEC)

/* More CPU than this after a query is work. Less may be a switch, or time that a host stole. */
#define POLL_OVER_NS (2 * MSEC)

static __always_inline void end_burst(struct task_ctx *t, u64 now)
{
	u64 cpu_ns = cpu_time(t, now);

	t->last_burst_ns = since(t->burst_from_ns, cpu_ns);
	t->mean_burst_ns = (3 * t->mean_burst_ns + t->last_burst_ns) / 4;
	t->burst_from_ns = cpu_ns;
	t->follows_sync = false;
}

/* The job has called into the driver. */
static __always_inline void note_activity(struct job *job, u64 now)
{
	stamp(&job->active_at, now, JOB_STAMP_NS);
	if (job->asleep_since)
		job->asleep_since = 0;
}

/* Whether only a sample can tell that the thread is waiting at this moment. */
static __always_inline bool needs_samples(const struct gpu_wait *wait)
{
	return wait->is_sampled || wait->copy_ns > SMALL_COPY_NS;
}

static __always_inline bool is_spinning(const struct task_ctx *t)
{
	return t->wait.is_inside && !t->wait.has_slept &&
	       (!needs_samples(&t->wait) || t->wait.is_stalled);
}

/* A launch that has had to wait has drained nothing, so the step goes on as it was. */
static __always_inline bool drains_queue(const struct gpu_wait *wait)
{
	return wait->call >= CALL_SYNC;
}

static __always_inline void enter_wait(struct task_ctx *t, enum call call, bool is_sampled, u64 at)
{
	struct gpu_wait *wait = &t->wait;

	wait->call = call;
	if (drains_queue(wait))
		end_burst(t, at);
	wait->entered_at = wait->seen_at = at;
	wait->park_until = wait->stalled_since = wait->copy_ns = 0;
	wait->has_slept = wait->was_parked = wait->is_stalled = wait->seems_lost = false;
	wait->is_sampled = is_sampled;
	wait->may_lend = call != CALL_OTHER;
	wait->is_inside = true;
}

__noinline int end_wait(struct task_ctx *t, u64 at)
{
	u64 duration;

	if (!t)
		return 0;
	duration = time_waited(t, at);
	t->wait.is_inside = false;
	t->wait.was_sampled = t->wait.is_sampled;
	t->wait.last_entered_at = t->wait.entered_at;
	t->wait.returned_at = at;
	t->gpu_wait_ns += duration;
	count(gpu_wait_ns, duration);
	set_spinning(bpf_get_smp_processor_id(), false);
	if (!t->wait.is_sampled) {
		t->nr_syncs++;
		t->sync_ns += duration;
		count(nr_syncs, 1);
		count(sync_ns, duration);
	}
	if (drains_queue(&t->wait)) {
		t->waited_at = at;
		t->burst_from_ns = cpu_time(t, at);
		t->follows_sync = true;
		t->yield_loop_at = 0;
		t->nccl_at = 0;
	}
	update_phase(t, at);
	return 0;
}

/* Whether the probe on queries is timing a loop of them. */
static __always_inline bool is_polling(const struct task_ctx *t)
{
	return t->wait.is_inside && t->wait.call == CALL_QUERY && !t->wait.is_sampled;
}

/* A loop may give up before the GPU is ready, and no probe says so. */
static __always_inline bool has_abandoned_poll(const struct task_ctx *t, u64 now)
{
	return is_polling(t) && since(t->poll.cpu_ns, cpu_time(t, now)) > POLL_OVER_NS;
}

/*
 * Whether the return probe came off during the call, or the thread jumped out of it. The kernel
 * also forgets the return just before it runs the probe, so it takes two samples to tell.
 */
static __always_inline bool has_lost_return(struct task_struct *p, struct task_ctx *t)
{
	bool seemed_lost = t->wait.seems_lost;

	t->wait.seems_lost = t->wait.is_inside && !t->wait.is_sampled && !is_polling(t) &&
			     !BPF_CORE_READ(p, utask, return_instances);
	return seemed_lost && t->wait.seems_lost;
}

static __always_inline void set_changing(struct task_ctx *t, bool is_changing)
{
	barrier();
	t->wait.is_changing = is_changing;
	barrier();
}
