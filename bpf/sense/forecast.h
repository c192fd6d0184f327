/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How long the next sync will last, at the least.
 *
 * A step calls the same syncs in the same order, so a thread's durations repeat with some
 * period. The forecast is the shortest of the last SAMPLES durations at this place in the
 * cycle. A minimum is safe where lengths are random, or where the period is wrong: it lends
 * less, but it does not come back late.
 */
#pragma once

#include "../common/maps.h"

#define SAMPLES 8
/* A thread's first syncs wait for set-up, and say little of the next. */
#define FIRST_SYNCS 4
#define MAX_PERIOD 16
#define HISTORY (SAMPLES * MAX_PERIOD)
#define SYNCS_PER_PERIOD_SEARCH 32
#define LEAST_GAIN_US 20

#define RETURN_AT_ONCE_NS (30 * USEC)

#define LATE_RATE_ONE 1024
#define LATE_RATE_LIMIT (LATE_RATE_ONE / 3)
/* Two late returns start the next rest. One of 512 syncs keeps them out of the p99. */
#define MAX_BACKOFF 5

struct sync_history {
	u32 durations_us[HISTORY];
	u64 sum_us;
	/* A bit for each sync, the latest lowest: whether it ended unseen, before its forecast. */
	u64 overshoots;
	u32 nr;
	u32 period;
	u32 forecast_us;

	u32 late_rate;
	u32 backoff;
	u32 resting;
};

TASK_STORAGE(sync_histories, struct sync_history);

/* The shortest duration in the place that sync number @next takes in a cycle of @period. */
__noinline int shortest_us(const struct sync_history *h, u32 next, u32 period)
{
	u32 shortest = ~0U >> 1;

	if (!h || next < period)
		return 0;
	for (u32 back = period, i = 0; i < SAMPLES && back <= next; i++, back += period)
		shortest = min(shortest, h->durations_us[(next - back) % HISTORY]);
	return shortest;
}

/* What a sync would be forecast to last on average, if the cycle had this @period. */
__noinline int mean_forecast_us(const struct sync_history *h, u32 period)
{
	u64 sum = 0;

	if (!h || !period || h->nr < SAMPLES * period)
		return 0;
	for_range(place, period)
		sum += shortest_us(h, h->nr + place, period);
	return sum / period;
}

/*
 * The best period lends the most. A longer one must win clearly, or noise would choose. None
 * forecasts more than the mean duration, which ends most searches after a period or two.
 */
__noinline int choose_period(struct sync_history *h)
{
	u64 to_beat = 0;

	if (!h)
		return 0;
	h->period = 1;
	for_range(i, MAX_PERIOD) {
		u64 mean = (u32)mean_forecast_us(h, i + 1);

		if (mean > to_beat) {
			to_beat = mean + mean / 4;
			h->period = i + 1;
		}
		if ((to_beat + LEAST_GAIN_US) * min(h->nr, HISTORY) > h->sum_us)
			break;
	}
	return 0;
}

/*
 * A sync that returns this soon after its thread resumes had ended already. Leaving it takes a
 * trap on cold caches, as resuming did, so it scales with the machine as that latency does.
 */
static __always_inline u64 return_at_once(const struct sync_state *sync)
{
	return RETURN_AT_ONCE_NS + sync->return_latency_ns / 2;
}

/* Half of the forecast, and then none. Where lengths vary anyway, one overshoot is no news. */
static __always_inline u32 after_overshoot(const struct sync_history *h, u32 period)
{
	u32 streak = 1;

	while (streak < 3 && h->overshoots >> ((streak + 1) * period - 1) & 1)
		streak++;
	if (h->durations_us[(h->nr - (streak + 1) * period) % HISTORY] > h->forecast_us * 5 / 4)
		streak--;
	return streak < 2 ? h->forecast_us >> streak : 0;
}

static __always_inline void forecast_sync(struct sync_history *h, struct sync_state *sync)
{
	u64 least, margin;
	u32 period;

	/* On the way in, the GPU still has work and does not wait for the search. */
	if (h->nr % SYNCS_PER_PERIOD_SEARCH == 0)
		choose_period(h);
	period = h->period ?: 1;
	h->forecast_us = h->nr < FIRST_SYNCS ? 0 : shortest_us(h, h->nr, period);
	/* Only a thread that is back in time learns by how much its sync has shrunk. */
	if (h->overshoots >> (period - 1) & 1)
		h->forecast_us = after_overshoot(h, period);
	least = h->forecast_us * USEC;
	margin = sync->return_latency_ns + return_at_once(sync) + least / 64;
	sync->may_lend = !h->resting;
	sync->park_until = 0;
	/* Leaving the CPU takes about as long as coming back, and the borrower pays for both. */
	if (least > margin + 2 * sync->return_latency_ns)
		sync->park_until = sync->entered_at + least - margin;
	/* Only a park measures the latency, so one that rules them all out has to fade. */
	else if (least > 4 * RETURN_AT_ONCE_NS)
		sync->return_latency_ns -= sync->return_latency_ns / 1024;
}

/* A thread that is often late rests from lending, for twice as many syncs each time. */
static __always_inline void note_lateness(struct sync_history *h, bool is_late)
{
	h->late_rate += (is_late ? LATE_RATE_ONE / 16 : 0) - h->late_rate / 16;
	if (h->late_rate > LATE_RATE_LIMIT) {
		h->resting = 16U << h->backoff;
		h->backoff = min(h->backoff + 1, MAX_BACKOFF);
		h->late_rate = LATE_RATE_LIMIT * 3 / 4;
	} else if (h->late_rate < LATE_RATE_LIMIT / 2) {
		h->backoff = 0;
	}
}

/*
 * The duration to remember. Only a sync whose end the thread saw has a known one: learning
 * from a late return would push the forecast up, and make the next return later still.
 */
static __always_inline u64 believed_duration(struct sync_history *h, const struct sync_state *sync,
					     u64 now)
{
	bool saw_end = before(sync->resumed_at, sync->entered_at) ||
		       since(sync->resumed_at, now) > return_at_once(sync);
	u64 forecast = h->forecast_us * USEC, took = since(sync->entered_at, now);

	/* A sleeping sync costs no CPU, and parking it would only delay its wake-up. */
	if (sync->has_slept)
		return 0;
	if (sync->was_parked) {
		note_lateness(h, !saw_end);
		count(nr_late_lends, !saw_end);
	}
	if (saw_end)
		return took;
	if (took < forecast) {
		h->overshoots |= 1;
		return took;
	}
	/*
	 * Nothing confirms the forecast, so it fades. Otherwise two ranks that each wait for the
	 * other's return would keep theirs for ever.
	 */
	return max(forecast - forecast / 32, since(sync->entered_at, sync->paused_at));
}

__noinline int learn_sync(struct sync_history *h, const struct sync_state *sync, u64 now)
{
	u32 duration_us, place;

	if (!h || !sync)
		return 0;
	h->overshoots <<= 1;
	duration_us = min(believed_duration(h, sync, now) / USEC, ~0U >> 1);
	place = h->nr % HISTORY;
	h->sum_us += (u64)duration_us - h->durations_us[place];
	h->durations_us[place] = duration_us;
	h->nr++;
	if (h->resting)
		h->resting--;
	return 0;
}
