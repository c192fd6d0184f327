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

/* A cgroup owes no more than it earns in this time, so that a crowd's debt ends with the crowd. */
#define MAX_DEBT_NS (30 * SEC_NS)

/*
 * A walk ends after this many threads that must wait on. Cgroups share throttle queues, so now
 * and then one goes to the end, or a crowd would hold up another cgroup's threads behind it.
 */
#define MAX_REFUSALS 64
#define FULL_WALK_INTERVAL_NS (50 * MSEC)

/* The release timer stops once no throttle queue has held a thread for this long. */
#define RELEASE_LINGER_NS SEC_NS

static u64 release_at;
static u64 release_armed_at;
static u64 full_walk_at;
static u64 throttled_at[NR_THROTTLE_QUEUES];

static __always_inline s64 earned_in(const struct group *g, u64 ns)
{
	return ns / USEC * (g->quota_ns / USEC) / (g->period_ns / USEC ?: 1) * USEC;
}

__noinline int refill(struct group *g, u64 now)
{
	s64 old, least, most, new;
	u64 then;

	if (!g)
		return 0;
	then = g->refilled_at;
	if (within(then, now, 100 * USEC) ||
	    __sync_val_compare_and_swap(&g->refilled_at, then, now) != then)
		return 0;
	/* With a very short period the bucket must still hold what accrues between two releases. */
	most = max(g->quota_ns, earned_in(g, 4 * RELEASE_INTERVAL_NS)) + g->burst_ns;
	least = -earned_in(g, MAX_DEBT_NS);
	old = READ_ONCE(g->balance_ns);
	new = max(old, least) + earned_in(g, min(since(then, now), 2 * MAX_DEBT_NS));
	__sync_fetch_and_add(&g->balance_ns, min(new, most) - old);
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

static __always_inline bool is_overdue(const struct task_ctx *t, u64 now)
{
	return !t->running_at && since(off_cpu_since(t), now) > MAX_THROTTLED_NS;
}

static __always_inline bool is_throttled(struct task_struct *p, const struct task_ctx *t, u64 now)
{
	return t->sched.limit && !spend_quota(t->sched.limit, 0, now) && !is_exempt(p) &&
	       !is_overdue(t, now) && !holds_up_rcu(p);
}

static __always_inline void arm_release(u64 now)
{
	release_armed_at = now;
	start_timer(release_timer, 0, now + RELEASE_INTERVAL_NS);
}

/* Notes which of the buckets above @t is the empty one. */
__noinline int blame_limit(struct task_ctx *t)
{
	if (!t)
		return 0;
	t->sched.held_by = t->sched.limit;
	for_range(level, MAX_CGROUP_DEPTH) {
		const struct group *g = lookup(groups, t->sched.held_by);

		if (!g || !g->outer_limit || (g->quota_ns && g->balance_ns <= 0))
			break;
		t->sched.held_by = g->outer_limit;
	}
	return 0;
}

static __always_inline void throttle(struct task_struct *p, struct task_ctx *t, u64 now)
{
	u64 queue = bounded((t->sched.limit * 0x9e3779b97f4a7c15ULL >> 32) % NR_THROTTLE_QUEUES,
			    NR_THROTTLE_QUEUES);

	t->pause = PAUSE_THROTTLED;
	t->sched.paused_at = now;
	t->queued_at = 0;
	leave_load(t);
	blame_limit(t);
	count(nr_throttles, 1);

	/* Dated back, a launcher is the first to get what accrues. */
	insert_by_key(p, queue,
		      off_cpu_since(t) - (t->sched.is_boosted && drives_gpu(t) ? 100 * MSEC : 0));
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
	g = lookup(groups, t->sched.held_by);
	if (g) {
		__sync_fetch_and_add(&g->nr_throttles, 1);
		__sync_fetch_and_add(&g->throttled_ns, held);
	}
	measure_queue(t, now);
	return 0;
}

struct walk {
	u64 reread;
	u64 refused;
	u32 refusals_left;
};

__noinline int start_walk(struct walk *walk, bool is_full)
{
	if (walk)
		*walk = (struct walk){ .refusals_left = is_full ? ~0U : MAX_REFUSALS };
	return 0;
}

__noinline int may_release(struct walk *walk, const struct task_ctx *t, u64 now)
{
	const struct policy *pol = get_policy();

	if (!walk || !t || !pol || !pol->cgroup_limits)
		return true;
	if (t->sched.limit != walk->refused && promise_slice(t->sched.limit, now))
		return true;
	walk->refused = t->sched.limit;
	if (is_overdue(t, now)) {
		count(nr_throttle_overrides, 1);
		return true;
	}
	walk->refusals_left--;
	return false;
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
	tier = tier_of(t, cpu, confined);
	to->queue = queue_of(llc_of(cpu), tier);
	to->key = tier == TIER_URGENT ? urgent_key(URGENT_WORK, now) : t->sched.vtime;
	note_queued(llc_of(cpu), tier, now);
	end_throttle(t, now);
	return 0;
}

__noinline int release_queue(u32 queue, bool is_full, u64 now)
{
	struct destination to = {};
	struct walk walk = {};

	start_walk(&walk, is_full);
	for_queued(p, queue) {
		struct task_ctx *t = known_task(p);
		u64 kick;
		s32 cpu;

		if (!walk.refusals_left)
			break;
		if (!t)
			continue;
		if (t->sched.limit != walk.reread)
			reread_limits(p);
		walk.reread = t->sched.limit;
		if (!is_exempt(p) && !may_release(&walk, t, now))
			continue;

		cpu = scx_bpf_pick_idle_cpu(p->cpus_ptr, 0);
		kick = cpu < 0 ? SCX(kick, KICK_IDLE) : 0;
		if (cpu < 0)
			cpu = scx_bpf_task_cpu(p);
		release_to(&to, t, cpu, is_confined(p), now);
		move_by_key(&p_it, p, to.queue, to.key);
		/* A CPU that was found busy may have run out of work since. */
		scx_bpf_kick_cpu(cpu, kick);
	}
	return 0;
}

/* Tasks move between queues only in dispatch(), so whichever CPU gets there first does this. */
__noinline int release_throttled(u64 now)
{
	bool is_full = !within(full_walk_at, now, FULL_WALK_INTERVAL_NS);
	u64 due = release_at;

	if (!due || __sync_val_compare_and_swap(&release_at, due, 0) != due)
		return 0;
	if (is_full)
		full_walk_at = now;
	for_range(queue, NR_THROTTLE_QUEUES) {
		if (within(throttled_at[bounded(queue, NR_THROTTLE_QUEUES)], now,
			   RELEASE_LINGER_NS))
			release_queue(queue, is_full, now);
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
	bpf_rcu_read_lock();
	machine = get_mask(MACHINE_MASK);
	if (machine && (cpu = scx_bpf_pick_idle_cpu((struct cpumask *)machine, 0)) >= 0)
		scx_bpf_kick_cpu(cpu, 0);
	bpf_rcu_read_unlock();
	arm_release(now);
	return 0;
}
