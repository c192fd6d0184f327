/* SPDX-License-Identifier: GPL-2.0 */
/* Catching a wait early enough to lend it: at its probe, or by samples between the ticks. */
#pragma once

#include "recall.h"

/*
 * While there is a borrower and a wait is likely, samples come this often at first. They thin out
 * as a slice goes on, until the tick will do.
 */
#define SAMPLE_INTERVAL_NS (700 * USEC)
#define THINNING_DIVISOR 8
#define MAX_SAMPLE_INTERVAL_NS (3 * MSEC)
#define MAX_SECOND_LOOKS 2

static __always_inline bool has_borrower(u32 cpu)
{
	return cpu_ctx(cpu)->is_short_of_quota || has_work_for(cpu);
}

static __always_inline void sample_at(u32 cpu, u64 at, u64 now)
{
	if (hasten(&cpu_ctx(cpu)->sample_at, at, now))
		start_timer(sample_timers, cpu, at);
}

static __always_inline u64 sample_interval(const struct task_ctx *t, u64 now)
{
	return SAMPLE_INTERVAL_NS +
	       since(later(t->wait.resumed_at, t->wait.seen_at), now) / THINNING_DIVISOR;
}

static __always_inline bool expects_stall(const struct task_ctx *t, u64 now)
{
	const struct job *job;

	if (t->wait.is_inside && t->wait.is_stalled)
		return true;
	return t->wait.call == CALL_LAUNCH && sample_interval(t, now) < MAX_SAMPLE_INTERVAL_NS &&
	       (job = lookup(jobs, t->identity.job)) && is_far_ahead(job, now);
}

static __always_inline bool needs_pair(const struct task_ctx *t, u64 now)
{
	const struct job *job = lookup(jobs, t->identity.job);

	return !job || !trusts_loops(job, now) || t->wait.call != CALL_LAUNCH;
}

static __always_inline bool could_lend(const struct task_ctx *t, u32 cpu)
{
	const struct policy *pol = get_policy();

	return pol && pol->lending && t->sched.is_boosted && has_borrower(cpu);
}

/* @t has just got @cpu. */
__noinline int resume_sampling(const struct task_ctx *t, u32 cpu, u64 now)
{
	if (t && expects_stall(t, now) && could_lend(t, cpu))
		sample_at(cpu,
			  now + (t->wait.is_inside ? look_ns(t) + SECOND_LOOK_NS :
						     SAMPLE_INTERVAL_NS),
			  now);
	return 0;
}

/* Plans the next sample of the current thread, or says that it should leave its CPU now. */
__noinline int act_on_sample(const struct task_ctx *t, u32 sample, bool is_tick, u64 now)
{
	u32 cpu = bpf_get_smp_processor_id();
	struct cpu_ctx *c = cpu_ctx(cpu);

	if (!t || t->identity.kin != KIN_SELF)
		return false;
	c->nr_unsure = (is_tick || sample == SAMPLE_WORKING ? 0 : c->nr_unsure) +
		       (sample == SAMPLE_UNSURE);
	if (sample == SAMPLE_STALLED && recall_for_spinner(t, cpu, now))
		return true;
	if (sample == SAMPLE_WORKING && !expects_stall(t, now))
		return false;
	if (!could_lend(t, cpu)) {
		if (is_in_doubt(t, sample, is_tick, now))
			sample_at(cpu, second_look_at(t, now), now);
		return false;
	}
	if (sample == SAMPLE_STALLED && lend_until(t, now))
		return true;
	if (sample == SAMPLE_UNSURE &&
	    (t->wait.may_stall || (c->nr_unsure <= MAX_SECOND_LOOKS && needs_pair(t, now)))) {
		sample_at(cpu, second_look_at(t, now), now);
	} else if (expects_stall(t, now)) {
		c->nr_unsure = 0;
		sample_at(cpu, now + sample_interval(t, now), now);
	}
	return false;
}

static __always_inline bool sample_in_timer(struct task_struct *p, struct task_ctx *t, bool is_tick,
					    u64 now)
{
	enum sample sample;

	bpf_rcu_read_lock();
	sample = take_sample(p, t, is_tick, now);
	bpf_rcu_read_unlock();
	return act_on_sample(t, sample, is_tick, now);
}

static int on_sample_timer(void *map, u32 *cpu, struct timer *timer)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);
	u64 now = bpf_ktime_get_ns();

	cpu_ctx(*cpu)->sample_at = 0;
	if (is_attached && t && t->identity.kin == KIN_SELF && sample_in_timer(p, t, false, now))
		preempt_cpu(bpf_get_smp_processor_id());
	return 0;
}

/*
 * A probe cannot call into sched_ext, but a tracing program can. This one runs as the kernel
 * returns from a probe, so a launcher parks as its wait begins, and no timer has to poll for it.
 * A kick would arrive inside this program, where the thread is tied to its CPU; hence the timer.
 */
SEC("fexit/uprobe_notify_resume")
int BPF_PROG(after_probe)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);
	u32 cpu = bpf_get_smp_processor_id();
	u64 now, until;

	/* A probe that has an instruction to single-step comes here a second time. */
	if (!t || !t->wait.is_new || !is_attached || p->utask->active_uprobe)
		return 0;
	t->wait.is_new = false;
	t->sched.has_napped = false;
	now = bpf_ktime_get_ns();
	until = lend_until(t, now);
	if (needs_samples(&t->wait) && t->wait.park_until && has_borrower(cpu))
		sample_at(cpu, now + SETTLE_NS, now);
	else if (until ? has_borrower(cpu) : has_driver_for(cpu))
		cut_slice_at(cpu, now + SETTLE_NS + t->wait.return_latency_ns / 3);
	else if (until)
		offer_cpu(cpu, until);
	return 0;
}
