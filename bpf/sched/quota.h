/* SPDX-License-Identifier: GPL-2.0 */
/* cpu.max. Each limited cgroup has a bucket of CPU time that refills at its quota's rate. */
#pragma once

#include "fair.h"

#define RELEASE_INTERVAL_NS (5 * MSEC)
#define MIN_LIMITED_SLICE_NS (500 * USEC)

/* A cgroup owes no more than it earns in this time, so that a crowd's debt ends with the crowd. */
#define MAX_DEBT_NS (30 * SEC_NS)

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
__noinline s32 spend_quota(u64 id, s64 used, u64 now)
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

/* Sets one slice aside in each bucket for this walk, so that a trickle of quota wakes no herd. */
__noinline int promise_slice(u64 limit, u64 credit, u64 now)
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
		if (g->quota_ns && g->balance_ns + (s64)credit <= (s64)g->promised_ns)
			return false;
		g->promised_ns += TURN_NS;
		id = g->outer_limit;
	}
	return true;
}
