/* SPDX-License-Identifier: GPL-2.0 */
/* What a sample inside the driver does to a thread's wait: begin it, confirm it, or end it. */
#pragma once

#include "full.h"
#include "measure.h"

/* A nap takes a call that is seen again this often. Fewer samples may agree by chance. */
#define REPEATS_TO_NAP 4

/* A wait this long is worth its probes. */
#define LONG_WAIT_NS (2 * MSEC)
/* An unknown call that waits may be a launch from a site that the probes have not seen. */
#define MAX_SITE_SEARCHES 3

enum sample {
	SAMPLE_WORKING,
	SAMPLE_UNSURE,
	SAMPLE_STALLED,
};

__noinline int ask_for_probes(struct job *job, const struct sighting *s, u32 call, u64 now)
{
	u32 id = bpf_get_current_pid_tgid() >> 32;

	if (!job || !s)
		return 0;
	if (call == CALL_OTHER && !is_far_ahead(job, now) &&
	    job->backoff[PROBE_LAUNCH] < MAX_SITE_SEARCHES)
		want_probe(job, id, PROBE_LAUNCH, now);
	if (within(s->first_at, now, LONG_WAIT_NS))
		return 0;
	if (call == CALL_SYNC)
		want_probe(job, id, PROBE_SYNC, now);
	else if (call == CALL_READ)
		want_probe(job, id, PROBE_COPY, now);
	else if (call == CALL_QUERY)
		want_probe(job, id, PROBE_QUERY, now);
	return 0;
}

static __always_inline void set_stalled(struct task_ctx *t, bool is_stalled, u64 now)
{
	/* Only a large read needs the end of its stall. In any other wait it would add samples. */
	if (is_stalled || (t->wait.is_stalled && t->wait.copy_ns > SMALL_COPY_NS))
		t->wait.seen_at = now;
	t->wait.is_stalled = is_stalled;
}

static __always_inline void leave_sampled_wait(struct task_ctx *t, u64 now)
{
	set_stalled(t, false, now);
	if (t->wait.is_inside && t->wait.is_sampled)
		end_wait(t, now);
}

/* Whether to be in @call at all is to wait. Any other call has to be seen stalled. */
static __always_inline bool is_a_wait(const struct task_ctx *t, const struct job *job, u32 call,
				      u64 now)
{
	switch (call) {
	case CALL_SYNC:
		return true;
	case CALL_READ:
		return !t->wait.reads_much || is_off(job, PROBE_COPY);
	case CALL_LAUNCH:
		return is_far_ahead(job, now) && within(job->full_at, now, FULL_NOW_NS);
	case CALL_QUERY:
		return t->identity.role == ROLE_LAUNCHER && polls_unprobed(job);
	}
	return false;
}

/* Each sample speaks for the time until the next, so the shares come out right on average. */
__noinline int follow_wait(struct task_ctx *t, const struct sighting *s, struct job *job, u32 call,
			   u64 now)
{
	bool is_trusted, is_again, is_stalled, is_waiting;

	if (!t || !s || !job)
		return SAMPLE_WORKING;
	/* The thread is on its way into a call that a probe will time. */
	if (!t->wait.is_inside && t->nr_syncs &&
	    ((call == CALL_SYNC && !is_off(job, PROBE_SYNC)) ||
	     (call == CALL_READ && !is_off(job, PROBE_COPY))))
		return SAMPLE_UNSURE;
	/* Whatever waits where launches do has the whole queue ahead of it too. */
	is_trusted = call <= CALL_LAUNCH && s->is_in_loop && trusts_loops(job, now);
	/* Of an unknown call there is only the pose to go by. */
	is_again = s->nr_same > (call == CALL_OTHER) && (call != CALL_LAUNCH || s->is_in_loop);
	is_stalled = is_trusted || (is_again && (call != CALL_LAUNCH || is_proved(job, now)));
	if (!t->wait.is_inside || t->wait.is_sampled) {
		if (s->nr_same > (call == CALL_OTHER ? REPEATS_TO_NAP : 1))
			ask_for_probes(job, s, call, now);
		if (is_again && call == CALL_LAUNCH)
			note_full_queue(job, s->nr_same == 1, now);
		if (is_trusted)
			call = CALL_LAUNCH;
		is_waiting =
			is_a_wait(t, job, call, now) ||
			(is_stalled && t->identity.role == ROLE_LAUNCHER && call != CALL_QUERY);
		if (!is_waiting || t->wait.call != call)
			leave_sampled_wait(t, now);
		if (is_waiting && !t->wait.is_inside) {
			enter_wait(t, call, true, now);
			update_phase(t, now);
		}
	}
	set_stalled(t, is_stalled, now);
	t->wait.may_stall = s->nr_same && !is_stalled;
	if (is_stalled || s->nr_same)
		t->wait.stalled_at = now;
	t->wait.stalled_since = s->nr_same >= REPEATS_TO_NAP ? s->first_at : 0;
	return is_stalled ? SAMPLE_STALLED : SAMPLE_UNSURE;
}
