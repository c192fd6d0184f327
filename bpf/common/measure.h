/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A thread's life as five events: wake, queue, start, stop, sleep. The scheduler's callbacks
 * report them, or in observe mode the tracepoints do, so both modes measure the same way.
 */
#pragma once

#include "wait.h"

#define IO_WINDOW_NS (100 * MSEC)

static __always_inline u32 io_window_fraction(const struct task_ctx *t, u64 now)
{
	u64 asleep = t->slept_at && t->is_in_iowait ? since(t->slept_at, now) : 0;
	u64 window_us = since(t->io_window_at, now) / USEC + 1;

	return min((t->io_wait_ns + asleep) / USEC * FRACTION_ONE / window_us, FRACTION_ONE);
}

__noinline int close_io_window(struct task_ctx *t, u64 now)
{
	const struct policy *pol = get_policy();
	u8 band;

	if (!t || !pol)
		return 0;
	if (t->io_window_at) {
		t->io_fraction = io_window_fraction(t, now);
		t->has_io_fraction = true;
		band = io_band(pol, t->io_fraction);
		t->io_band = steady_band(t->io_band, band, t->io_readings[0], t->io_readings[1]);
		t->io_readings[1] = t->io_readings[0];
		t->io_readings[0] = band;
	}
	t->io_window_at = now;
	t->io_wait_ns = 0;
	return 0;
}

static __always_inline void sample_io(struct task_ctx *t, u64 now)
{
	if (!within(t->io_window_at, now, IO_WINDOW_NS))
		close_io_window(t, now);
}

static __always_inline void measure_queue(struct task_ctx *t, u64 now)
{
	t->queued_at = now;
	t->pause = PAUSE_QUEUED;
}

static __always_inline void measure_wake(struct task_ctx *t, u64 now)
{
	if (t->slept_at && t->is_in_iowait)
		t->io_wait_ns += since(t->slept_at, now);
	t->slept_at = 0;
	t->woke_at = now;
	sample_io(t, now);
	measure_queue(t, now);
}

static __always_inline u32 wait_bucket(u64 ns)
{
	u32 bucket = 0;

	for (ns >>= 12; ns && bucket < NR_WAIT_BUCKETS - 1; ns >>= 2)
		bucket++;
	return bucket;
}

static __always_inline int count_wait(u32 role, u64 ns)
{
	struct stats *s = lookup(stats, 0U);
	struct role_stats *r;

	if (!s)
		return 0;
	r = &s->roles[bounded(role, NR_ROLES)];
	r->wait_ns += ns;
	r->wait_buckets[bounded(wait_bucket(ns), NR_WAIT_BUCKETS)]++;
	return 0;
}

static __always_inline void measure_start(struct task_ctx *t, u64 now)
{
	if (t->queued_at) {
		u64 waited = since(t->queued_at, now);

		t->runqueue_ns += waited;
		count_wait(t->identity.role, waited);
		if (t->wait.is_inside && t->wait.is_sampled && waited > MSEC)
			end_wait(t, t->queued_at);
	}
	t->queued_at = 0;
	t->slept_at = 0;
	t->running_at = now;
	t->wait.resumed_at = now;
}

/* Not only at ticks: a thread whose stints are short meets few of them. */
static __always_inline void measure_work(struct task_ctx *t, u64 now)
{
	u64 cpu_ns = cpu_time(t, now);

	if (t->is_at_work && t->identity.role == ROLE_LAUNCHER)
		t->work_ns += since(t->sorted_cpu_ns, cpu_ns);
	t->sorted_cpu_ns = cpu_ns;
}

/* Brings the CPU time of a running thread up to @now, and returns what was added. */
static __always_inline u64 measure_run(struct task_ctx *t, u64 now)
{
	u64 used = t->running_at ? since(t->running_at, now) : 0;

	t->cpu_ns += used;
	t->running_at = now;
	measure_work(t, now);
	count(roles[bounded(t->identity.role, NR_ROLES)].runtime_ns, used);
	sample_io(t, now);
	return used;
}

static __always_inline void measure_stop(struct task_ctx *t, u64 now)
{
	t->running_at = 0;
	t->wait.paused_at = now;
	t->wait.was_parked = false;
}

static __always_inline void measure_sleep(struct task_struct *task, struct task_ctx *t, u64 now)
{
	t->slept_at = now;
	t->is_in_iowait = BPF_CORE_READ_BITFIELD(task, in_iowait);
	t->yield_loop_at = 0;
	if (is_polling(t) || (t->wait.is_inside && t->wait.is_sampled))
		end_wait(t, now);
	t->poll.score = 0;
	if (t->wait.is_inside)
		t->wait.has_slept = true;
	else
		end_burst(t, now);
	if (!t->identity.job)
		return;
	/* Reading the system call number here costs the rest of the machine nothing; a futex hook
	 * would. */
	t->futex_waits += is_in_futex(task);
	note_launcher_sleep(t, now);
	update_phase(t, now);
}
