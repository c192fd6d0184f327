/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What probes may cost. A thread that goes over its budget loses its dearest kind of probe, for
 * its whole process, and samples take over. The daemon obeys job.probes_off.
 *
 * Each switch holds up every fork on the machine, so probes go back only for a reason, and twice
 * as late each time that they came off again.
 */
#pragma once

#include "maps.h"

/* A period allows a burst and then a steady rate, 1.6% in all, so a high rate is stopped early. */
#define BILLING_NS (3 * SEC_NS)
#define BURST_NS (18 * MSEC)
#define STEADY_DIVISOR 100

/*
 * A program cannot time the trap that runs it. That takes a microsecond or two on hardware, and
 * under an emulator five more than twice the program, whether the caches are warm or cold.
 */
#define TRAP_NS (5 * USEC)
/* A program that takes this much more than twice its usual time was interrupted. */
#define PROGRAM_JITTER_NS (20 * USEC)

/* Launch probes show only who launches, and from where. This many do that. */
#define LAUNCHES_PER_BILL 64

#define FIRST_RETURN_NS (2 * SEC_NS)
#define MAX_RETURN_BACKOFF 16
/* This also bounds how long a boost can outlast the last call. */
#define MAX_FALSE_SILENCES 8
/* Probes that stayed on for this long were worth their return. */
#define SETTLED_NS (600 * SEC_NS)
/* Launch probes that stayed on for this long went back for a pause, not for want of samples. */
#define PAUSE_NS (60 * SEC_NS)
/* Time for the daemon to put probes back, and for them to see a call. */
#define SWITCH_NS SEC_NS

#define WAIT_PROBES (1 << PROBE_SYNC | 1 << PROBE_COPY)

static __always_inline bool is_off(const struct job *job, enum probe probe)
{
	return job->probes_off >> probe & 1;
}

/* Most jobs that lose the probe on queries make them between pieces of work, and never poll. */
static __always_inline bool polls_unprobed(const struct job *job)
{
	return is_off(job, PROBE_QUERY) && job->polls;
}

static __always_inline bool are_waits_unprobed(u32 id)
{
	const struct job *job = lookup(jobs, id);

	return job && (job->probes_off & WAIT_PROBES || polls_unprobed(job));
}

static __always_inline bool makes_collectives(const struct job *job, u64 span, u64 now)
{
	return within(job->nccl_at, now, span) || is_off(job, PROBE_COLLECTIVE);
}

__noinline int take_off(struct job *job, u32 id, u32 probe, u64 now)
{
	if (!job || probe >= NR_PROBES || is_off(job, probe))
		return 0;
	if (!within(job->switched_at[probe], now, probe == PROBE_LAUNCH ? PAUSE_NS : SETTLED_NS))
		job->backoff[probe] = job->nr_false_silences = 0;
	else if (job->seemed_silent)
		job->nr_false_silences = min(job->nr_false_silences + 1, MAX_FALSE_SILENCES);
	job->seemed_silent = false;
	job->switched_at[probe] = now;
	job->probes_off |= 1 << probe;
	send_event(EVENT_PROBES_CHANGED, id);
	return 0;
}

__noinline int put_back(struct job *job, u32 id, u32 probe, u64 now)
{
	if (!job || probe >= NR_PROBES || !is_off(job, probe))
		return 0;
	job->backoff[probe] = min(job->backoff[probe] + 1, MAX_RETURN_BACKOFF);
	job->switched_at[probe] = now;
	job->probes_off &= ~(1 << probe);
	job->polls &= probe != PROBE_QUERY;
	send_event(EVENT_PROBES_CHANGED, id);
	return 0;
}

static __always_inline u32 dearest_probe(const struct probe_bill *bill)
{
	u32 dearest = 0, most = 0;

	for (u32 probe = 0; probe < NR_PROBES; probe++) {
		if (bill->cost_ns[probe] > most) {
			most = bill->cost_ns[probe];
			dearest = probe;
		}
	}
	return dearest;
}

static __always_inline void refund(struct probe_bill *bill, u32 probe, u32 ns)
{
	ns = min(ns, bill->cost_ns[bounded(probe, NR_PROBES)]);
	bill->cost_ns[bounded(probe, NR_PROBES)] -= ns;
	bill->total_ns -= ns;
}

/*
 * The entry of a real wait costs only time that the thread would have waited, and lending repays
 * the return, and at most one brief call besides. A call that waits for nothing still seems to last
 * about as long as its probes take.
 */
static __always_inline void refund_wait(struct probe_bill *bill, u32 probe, u64 waited_ns)
{
	u64 cost = bill->pending_ns;

	refund(bill, probe, min(since(BRIEF_US * USEC + cost, waited_ns) / 2, 2 * cost));
	bill->pending_ns = 0;
}

/* Charges the current thread, @t, for a program that has run since @began. Returns the sum. */
__noinline u32 pay_for_probe(struct task_ctx *t, struct job *job, u32 probe, u32 traps, u64 began)
{
	u64 now = bpf_ktime_get_ns();
	struct probe_bill *bill;
	u32 program_ns, cost;

	if (!t || !job || probe >= NR_PROBES || is_off(job, probe))
		return 0;
	program_ns = min(since(began, now), 2 * t->usual_program_ns + PROGRAM_JITTER_NS);
	t->usual_program_ns = (7 * t->usual_program_ns + program_ns) / 8;
	cost = program_ns + traps * (TRAP_NS + 2 * program_ns);
	bill = &t->bill;
	if (!within(bill->since, now, BILLING_NS))
		*bill = (struct probe_bill){ .since = now };
	bill->cost_ns[probe] += cost;
	bill->total_ns += cost;
	/* Where samples did not do, launch probes get the whole budget. */
	if (bill->total_ns > BURST_NS + since(bill->since, now) / STEADY_DIVISOR)
		probe = dearest_probe(bill);
	else if (probe != PROBE_LAUNCH || job->backoff[PROBE_LAUNCH] ||
		 ++bill->nr_launches <= LAUNCHES_PER_BILL)
		return cost;
	refund(bill, probe, ~0U);
	take_off(job, bpf_get_current_pid_tgid() >> 32, probe, now);
	return cost;
}

/* Samples have shown something that this kind of probe would serve better. */
static __always_inline void want_probe(struct job *job, u32 id, enum probe probe, u64 now)
{
	if (is_off(job, probe) &&
	    !within(job->switched_at[probe], now, FIRST_RETURN_NS << job->backoff[probe]))
		put_back(job, id, probe, now);
}

/* How long a job may go unseen by samples before its probes go back, to see if it is still one. */
static __always_inline u64 silence_ns(const struct job *job, u64 decay)
{
	return decay / 2 << job->nr_false_silences;
}

/* How long a job's calls may have gone unseen, beyond half a decay. */
static __always_inline u64 blind_ns(const struct job *job, u64 decay)
{
	return SWITCH_NS * (job->probes_off & WAIT_PROBES ? 2 : 1) + silence_ns(job, decay) -
	       decay / 2;
}

/* @t is a thread of process @id, which maps the driver. */
__noinline int review_probes(struct task_ctx *t, u32 id, u64 now)
{
	const struct policy *pol = get_policy();
	struct job *job = lookup(jobs, id);
	u64 silence;

	if (!t || !pol || !job)
		return 0;
	if (job->nr_false_silences && !is_off(job, PROBE_LAUNCH) &&
	    !within(job->switched_at[PROBE_LAUNCH], now, PAUSE_NS))
		job->nr_false_silences = 0;
	if (!job->probes_off)
		return 0;
	/* Another thread has lost the process the probe that would have ended this wait. */
	if (t->wait.is_inside && t->wait.call != CALL_QUERY &&
	    is_off(job, t->wait.call == CALL_READ ? PROBE_COPY : PROBE_SYNC))
		t->wait.is_sampled = true;
	silence = silence_ns(job, pol->role_decay_ns);
	if (within(job->active_at, now, silence))
		return 0;
	/* A job that comes here late has slept, and samples have missed nothing. */
	if (is_off(job, PROBE_LAUNCH))
		job->seemed_silent = within(job->active_at, now, silence + SWITCH_NS);
	/* Nearly every job launches, so the other probes go back only if these see nothing. */
	put_back(job, id, PROBE_LAUNCH, now);
	if (!within(job->switched_at[PROBE_LAUNCH], now, SWITCH_NS)) {
		put_back(job, id, PROBE_SYNC, now);
		put_back(job, id, PROBE_COPY, now);
		/* Only the answers tell a GPU that hangs from one that is idle. */
		if (job->polls)
			put_back(job, id, PROBE_QUERY, now);
	}
	return 0;
}
