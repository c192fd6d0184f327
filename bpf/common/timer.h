/* SPDX-License-Identifier: GPL-2.0 */
/* Arrays of timers. */
#pragma once

#include "maps.h"

struct bpf_timer {
	u64 opaque[2];
} __attribute__((aligned(8)));

struct timer {
	struct bpf_timer timer;
};

/*
 * The timers are set up by a program that may sleep. Older verifiers take their callbacks to be
 * such code too, and want an RCU lock around any use of a task or a CPU mask.
 */
extern void bpf_rcu_read_lock(void) __ksym;
extern void bpf_rcu_read_unlock(void) __ksym;

/*
 * When a timer that stands in for a stopped tick is due. Like the tick it keeps to the clock and
 * not to a thread, so that short bursts meet it too.
 */
static __always_inline u64 next_tick(u64 now)
{
	const u64 period = SEC_NS / 250;

	return now - now % period + period;
}

#define start_timer_as(map, index, at, flags)                                       \
	do {                                                                        \
		struct timer *t_ = lookup(map, (u32)(index));                       \
		if (t_)                                                             \
			bpf_timer_start(&t_->timer, at, BPF_F_TIMER_ABS | (flags)); \
	} while (0)

#define init_timer(map, index, callback)                                 \
	({                                                               \
		struct timer *t_ = lookup(map, (u32)(index));            \
		!t_						  ? -1 : \
		bpf_timer_init(&t_->timer, &map, CLOCK_MONOTONIC) ?:     \
		      bpf_timer_set_callback(&t_->timer, callback);      \
	})
