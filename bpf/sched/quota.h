/* SPDX-License-Identifier: GPL-2.0 */
/*
 * cpu.max. Each limited cgroup has a bucket of CPU time that refills at its quota's rate.
 * While a bucket is empty its threads wait in a throttle queue, oldest first.
 */
#pragma once

#include "fair.h"
#include "idle.h"
#include "timers.h"

#define RELEASE_INTERVAL_NS (5 * MSEC)
#define MIN_LIMITED_SLICE_NS (500 * USEC)

/* The kernel ejects a scheduler that leaves a task waiting 30 s. This one runs on credit instead.
 */
#define MAX_THROTTLED_NS (15 * SEC_NS)

/* Cgroups share throttle queues. A walk ends after this many threads that must wait on. */
#define MAX_REFUSALS 256

/* The release timer stops once no throttle queue has held a thread for this long. */
#define RELEASE_LINGER_NS SEC_NS

static u64 release_at;
static u64 release_armed_at;
static u64 throttled_at[NR_THROTTLE_QUEUES];

__noinline int refill(struct group *g, u64 now)
{
	u64 then, period_us, most;
	s64 room;

	if (!g)
		return 0;
	then = g->refilled_at;
	if (within(then, now, 100 * USEC) ||
	    __sync_val_compare_and_swap(&g->refilled_at, then, now) != then)
		return 0;
	period_us = g->period_ns / USEC ?: 1;
	/* With a very short period the bucket must still hold what accrues between two releases. */
	most = max(g->quota_ns, g->quota_ns * (4 * RELEASE_INTERVAL_NS / USEC) / period_us) +
	       g->burst_ns;
	room = most - g->balance_ns;
	__sync_fetch_and_add(&g->balance_ns,
			     min(room, min(since(then, now), 60 * SEC_NS) / USEC *
					       (g->quota_ns / USEC) / period_us * USEC));
	return 0;
}

#define UNLIMITED_NS ((s32)SEC_NS)

/* Takes @used from each bucket above a thread, and returns the least that any has left. */
__noinline s32 spend_quota(u64 id, u64 used, u64 now)
{
	s64 left = UNLIMITED_NS;

	for_range(level, MAX_CGROUP_DEPTH) {
		struct group *g = id ? lookup(groups, id) : NULL;

		if (!g)
			break;
		if (g->quota_ns) {
			refill(g, now);
			if (used)
				__sync_fetch_and_add(&g->balance_ns, -used);
			left = min(left, g->balance_ns);
		}
		id = g->outer_limit;
	}
	return max(left, 0);
}

/* A thread that is dying holds memory and locks that others wait for. */
static __always_inline bool is_exempt(struct task_struct *p)
{
	return p->flags & PF_EXITING || p->pending.signal.sig[0] & SIGKILL_BIT;
}

static __always_inline bool is_throttled(struct task_struct *p, const struct task_ctx *t, u64 now)
{
	return t->sched.limit && !spend_quota(t->sched.limit, 0, now) && !is_exempt(p);
}

static __always_inline void arm_release(u64 now)
{
	release_armed_at = now;
	start_timer(release_timer, 0, now + RELEASE_INTERVAL_NS);
}

static __always_inline void throttle(struct task_struct *p, struct task_ctx *t, u64 now)
{
	u64 queue = bounded((t->sched.limit * 0x9e3779b97f4a7c15ULL >> 32) % NR_THROTTLE_QUEUES,
			    NR_THROTTLE_QUEUES);

	t->pause = PAUSE_THROTTLED;
	t->sched.paused_at = now;
	t->queued_at = 0;
	leave_load(t);
	count(nr_throttles, 1);

	/* Dated back, a launcher is the first to get what accrues. */
	insert_by_key(p, queue, t->sched.is_boosted && drives_gpu(t) ? now - 100 * MSEC : now);
	stamp(&throttled_at[queue], now, QUEUED_GRAIN_NS);
	if (!within(release_armed_at, now, 4 * RELEASE_INTERVAL_NS))
		arm_release(now);
}

/* Sets one slice aside in each bucket for this walk, so that a trickle of quota wakes no herd. */
__noinline int promise_slice(u64 limit, u64 now)
{
	u64 id = limit;

	for_range(level, MAX_CGROUP_DEPTH) {
		struct group *g = id ? lookup(groups, id) : NULL;

		if (!g)
			break;
		refill(g, now);
		if (g->promised_at != now)
			g->promised_ns = 0;
		g->promised_at = now;
		if (g->quota_ns && g->balance_ns <= (s64)g->promised_ns)
			return false;
		g->promised_ns += TURN_NS / 2;
		id = g->outer_limit;
	}
	return true;
}

/* A held thread does not run, so nothing else would notice that its limit was raised. */
static __always_inline void reread_limits(struct task_struct *p)
{
	struct task_group *tg;

	if (!bpf_core_field_exists(p->sched_task_group))
		return;
	tg = p->sched_task_group;
	for_range(step, MAX_CGROUP_WALK) {
		if (is_root_group(tg))
			break;
		if (tg->css.cgroup->level <= MAX_CGROUP_DEPTH)
			read_group(tg, tg->css.cgroup->kn->id);
		tg = tg->parent;
	}
}

__noinline int end_throttle(struct task_ctx *t, u64 now)
{
	struct group *g;
	u64 held;

	if (!t)
		return 0;
	held = since(t->sched.paused_at, now);
	count(throttled_ns, held);
	g = lookup(groups, t->sched.limit);
	if (g) {
		__sync_fetch_and_add(&g->nr_throttles, 1);
		__sync_fetch_and_add(&g->throttled_ns, held);
	}
	measure_queue(t, now);
	return 0;
}

enum release {
	RELEASE_NOT_YET,
	RELEASE_FAIRLY,
	RELEASE_ON_CREDIT
};

__noinline int decide_release(const struct task_ctx *t, u64 now)
{
	const struct policy *pol = get_policy();

	if (!t || !pol || !pol->cgroup_limits || promise_slice(t->sched.limit, now))
		return RELEASE_FAIRLY;
	return within(t->sched.paused_at, now, MAX_THROTTLED_NS) ? RELEASE_NOT_YET :
								   RELEASE_ON_CREDIT;
}

struct walk {
	u64 reread;
	u32 refusals;
};

__noinline int count_refusal(struct walk *walk)
{
	return !walk || ++walk->refusals >= MAX_REFUSALS;
}

struct destination {
	u64 queue;
	u64 key;
};

__noinline int release_to(struct destination *to, struct task_ctx *t, u32 cpu, bool confined,
			  u64 now)
{
	enum tier tier;

	if (!to || !t)
		return 0;
	place(t, cpu, confined, 1);
	tier = t->sched.is_rescued ? TIER_URGENT : tier_of(t, cpu, confined);
	to->queue = queue_of(llc_of(cpu), tier);
	to->key = tier == TIER_URGENT ? urgent_key(URGENT_WORK, now) : t->sched.vtime;
	note_queued(llc_of(cpu), tier, now);
	end_throttle(t, now);
	return 0;
}

__noinline int release_queue(u32 queue, u64 now)
{
	struct destination to = {};
	struct walk walk = {};

	count_refusal(&walk);
	for_queued(p, queue) {
		struct task_ctx *t = known_task(p);
		enum release release;
		s32 cpu;

		if (!t)
			continue;
		if (t->sched.limit != walk.reread)
			reread_limits(p);
		walk.reread = t->sched.limit;
		release = is_exempt(p) ? RELEASE_FAIRLY : decide_release(t, now);
		if (release == RELEASE_NOT_YET) {
			if (count_refusal(&walk))
				break;
			continue;
		}
		t->sched.is_rescued = release == RELEASE_ON_CREDIT;
		count(nr_throttle_overrides, t->sched.is_rescued);

		cpu = scx_bpf_pick_idle_cpu(p->cpus_ptr, 0);
		if (cpu >= 0)
			scx_bpf_kick_cpu(cpu, 0);
		else
			cpu = scx_bpf_task_cpu(p);
		release_to(&to, t, cpu, is_confined(p), now);
		move_by_key(&p_it, p, to.queue, to.key);
	}
	return 0;
}

/* Tasks move between queues only in dispatch(), so whichever CPU gets there first does this. */
__noinline int release_throttled(u64 now)
{
	u64 due = release_at;

	if (!due || __sync_val_compare_and_swap(&release_at, due, 0) != due)
		return 0;
	for_range(queue, NR_THROTTLE_QUEUES) {
		if (within(throttled_at[bounded(queue, NR_THROTTLE_QUEUES)], now,
			   RELEASE_LINGER_NS))
			release_queue(queue, now);
	}
	return 0;
}

/* Whether a throttle queue holds a thread, or did so lately. */
__noinline int is_queue_throttling(u32 queue, u64 now)
{
	u64 *at = &throttled_at[bounded(queue, NR_THROTTLE_QUEUES)];

	if (*at && scx_bpf_dsq_nr_queued(queue) > 0)
		stamp(at, now, QUEUED_GRAIN_NS);
	return within(*at, now, RELEASE_LINGER_NS);
}

__noinline int is_throttling(u64 now)
{
	u32 any = 0;

	for_range(queue, NR_THROTTLE_QUEUES)
		any |= is_queue_throttling(queue, now);
	return any;
}

/* Busy CPUs reach dispatch() at the end of each slice. An idle machine needs the kick. */
static int on_release_timer(void *map, u32 *key, struct timer *timer)
{
	struct bpf_cpumask *machine;
	u64 now = bpf_ktime_get_ns();
	s32 cpu;

	if (!is_attached || !is_throttling(now))
		return 0;
	release_at = now;
	machine = get_mask(MACHINE_MASK);
	if (machine && (cpu = scx_bpf_pick_idle_cpu((struct cpumask *)machine, 0)) >= 0)
		scx_bpf_kick_cpu(cpu, 0);
	arm_release(now);
	return 0;
}
