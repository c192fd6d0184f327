/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Waits that no probe shows: a launch on a full queue, and any wait of a process that cannot
 * afford its probes. Ticks sample the thread, and a timer looks again where that settles
 * nothing. A sample also keeps a launcher's role alive.
 */
#pragma once

#include "follow.h"

/* Two samples this far apart that show the same call show a wait. */
#define SECOND_LOOK_NS (80 * USEC)

/*
 * A thread whose registers have not changed may not have run at all: on a slow CPU one look can
 * follow another with no time between. So it is left alone for this long. A look that comes twice
 * as late shows that the CPU was elsewhere.
 */
#define UNMOVED_NS (500 * USEC)

/* A sample costs more than the tick itself, so a thread that has not stalled of late gets fewer. */
#define QUIET_INTERVAL_NS (18 * MSEC)
#define STALL_MEMORY_NS SEC_NS

/* Getting back onto a CPU counts as CPU time too, though the thread does not run in it. */
static __always_inline u64 time_to_move(const struct task_ctx *t, u64 cpu_ns, u64 now)
{
	return min(cpu_ns,
		   since(t->wait.resumed_at + t->wait.return_latency_ns / 2 + SECOND_LOOK_NS, now));
}

/* Whether the thread has surely run since its last sample. */
static __always_inline bool has_had_time(struct task_ctx *t, struct sighting *s, u64 digest,
					 u64 cpu_ns, u64 now)
{
	u64 gap = time_to_move(t, since(s->cpu_ns, cpu_ns), now);

	t->wait.is_unmoved = digest == s->digest;
	if (!t->wait.is_unmoved)
		return gap >= SECOND_LOOK_NS;
	s->cpu_ns = cpu_ns;
	return gap >= UNMOVED_NS && gap < 2 * UNMOVED_NS;
}

static __noinline enum sample sample_driver(struct task_struct *p, struct task_ctx *t,
					    struct job *job, const struct spot *spot, u64 now)
{
	struct sighting *s =
		bpf_task_storage_get(&sightings, p, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	u64 cpu_ns = cpu_time(t, now), elapsed_ns, digest;
	struct frame frame = {};
	struct registers r;
	bool is_same;

	if (!s)
		return SAMPLE_WORKING;
	t->wait.may_stall = false;
	read_registers(p, &r);
	digest = digest_of(&r, user_ip(p) + t->yield_cpu_ns);
	elapsed_ns = since(s->cpu_ns, cpu_ns);
	if (!has_had_time(t, s, digest, cpu_ns, now))
		return SAMPLE_UNSURE;
	s->cpu_ns = cpu_ns;
	s->digest = digest;
	/* A return probe has replaced the return address. */
	if (!t->wait.is_inside || t->wait.is_sampled)
		find_frame(job, &frame, user_sp(p));

	if (frame.call == CALL_QUERY) {
		/* A loop of queries is many calls. */
		is_same = !s->nr_misses && s->slot == frame.slot;
		s->slot = frame.slot;
		s->nr_misses = 0;
	} else {
		is_same = is_same_call(s, &frame, &r, spot, elapsed_ns);
	}
	s->nr_same = is_same ? s->nr_same + 1 : 0;
	if (!is_same)
		s->first_at = now;
	if (frame.call == CALL_LAUNCH && s->nr_same >= REPEATS_TO_LEARN &&
	    !is_being_probed(t, job, now)) {
		learn_loop(job, s->address);
		prove_loop(job, spot->address, now);
	} else if (frame.call == CALL_LAUNCH && is_near(user_ip(p), t->yield_ip)) {
		/* A launch at work does not yield. */
		prove_loop(job, spot->address, now);
	}
	s->address = spot->address;
	s->is_in_loop = was_proved(job, now) && is_known_loop(job, spot->address);

	if (frame.call != CALL_OTHER && frame.call != CALL_QUERY) {
		note_activity(job, now);
		t->launched_at = now;
		if (t->identity.role != ROLE_LAUNCHER)
			t->judged_at = 0;
	}
	return follow_wait(t, s, job, frame.call, now);
}

static __always_inline enum sample sample_thread(struct task_struct *p, struct task_ctx *t,
						 struct task_ctx *process, u64 now)
{
	struct spot spot;
	struct sighting *s;
	struct job *job;

	if (has_abandoned_poll(t, now))
		end_wait(t, t->wait.seen_at);
	if (has_lost_return(p, t))
		t->wait.is_sampled = true;
	if (t->wait.is_inside && !needs_samples(&t->wait))
		return SAMPLE_WORKING;
	find_spot(p, t, process, &spot);
	if (spot.where == IN_OWN_CODE) {
		leave_sampled_wait(t, now);
		if (t->identity.job && (s = bpf_task_storage_get(&sightings, p, NULL, 0)))
			s->nr_misses = 1;
		return SAMPLE_WORKING;
	}
	job = lookup(jobs, (u32)p->tgid);
	if (job)
		return sample_driver(p, t, job, &spot, now);
	/* A forked child maps nothing anew, so the daemon may have given it no probes. */
	if (!process->is_announced)
		send_event(EVENT_LIBRARY_MAPPED, p->tgid);
	process->is_announced = true;
	return SAMPLE_WORKING;
}

static __always_inline bool takes_tick(struct task_ctx *t, u64 now)
{
	if (within(t->ticked_at, now, QUIET_INTERVAL_NS) &&
	    !within(t->wait.stalled_at, now, STALL_MEMORY_NS))
		return false;
	t->ticked_at = now;
	return true;
}

/* Samples the current thread, which an interrupt has stopped. */
static __noinline enum sample take_sample(struct task_struct *p, struct task_ctx *t, bool is_tick,
					  u64 now)
{
	enum sample sample = SAMPLE_WORKING;
	struct task_ctx *process;

	if (t->wait.is_changing || p->flags & PF_EXITING)
		return sample;
	if (!is_tick || takes_tick(t, now)) {
		process = known_task(p->group_leader);
		if (!process || !process->driver_end)
			return sample;
		set_changing(t, true);
		sample = sample_thread(p, t, process, now);
		set_changing(t, false);
		if (is_tick)
			t->was_working = sample == SAMPLE_WORKING;
	}
	if (is_tick) {
		t->is_at_work = t->was_working && !t->wait.is_inside;
		measure_work(t, now);
	}
	return sample;
}

/*
 * When to look again after a sample that began at @then. The rest of the interrupt must not pass
 * for a stall, and what the sample took tells how slow the machine is.
 */
static __always_inline u64 second_look_at(const struct task_ctx *t, u64 then)
{
	u64 now = bpf_ktime_get_ns();

	if (t->wait.is_unmoved)
		return now + UNMOVED_NS;
	return now + SECOND_LOOK_NS + min(2 * since(then, now), 2 * SECOND_LOOK_NS);
}

/* Whether the accounts need another look. Once the queue is known to be full, most do not. */
__noinline int is_in_doubt(const struct task_ctx *t, u32 sample, bool is_tick, u64 now)
{
	const struct job *job;

	if (!t || t->identity.kin != KIN_SELF || sample != SAMPLE_UNSURE)
		return false;
	if (!is_tick || t->wait.may_stall)
		return t->wait.may_stall;
	if (!t->wait.is_inside)
		return true;
	job = lookup(jobs, t->identity.job);
	return t->wait.call == CALL_LAUNCH && job && !within(job->full_at, now, FULL_NOW_NS / 3);
}
