/* SPDX-License-Identifier: GPL-2.0 */
/* When observe mode samples a thread: at ticks, and by timer where those do not serve. */
#pragma once

#include "../common/stall.h"
#include "../common/timer.h"

ARRAY(look_timers, BPF_MAP_TYPE_ARRAY, struct timer, MAX_CPUS);
ARRAY(stand_in_ticks, BPF_MAP_TYPE_ARRAY, struct timer, MAX_CPUS);

/*
 * 0 until a CPU is seen to stop its tick under a thread, as a nohz_full one does. From then on,
 * when the kernel's scheduler was last seen there. Another CPU ticks for it once a second.
 */
static u64 tickless_at[MAX_CPUS];
/* When a CPU's timer that stands in for a tick is due, or 0. */
static u64 stand_in_at[MAX_CPUS];

#define tickless_at(cpu) (&tickless_at[bounded(cpu, MAX_CPUS)])
#define stand_in_at(cpu) (&stand_in_at[bounded(cpu, MAX_CPUS)])

static __always_inline void stand_in(u32 cpu, u64 at)
{
	*stand_in_at(cpu) = at;
	start_timer_as(stand_in_ticks, cpu, at, BPF_F_TIMER_CPU_PIN);
}

/* On such a CPU a timer samples a GPU process's threads. True if it is to sample @t. */
static __always_inline bool stand_in_for_tick(const struct task_ctx *t, u64 now)
{
	u32 cpu = bpf_get_smp_processor_id();

	if (t->identity.kin != KIN_SELF || !within(*tickless_at(cpu), now, 3 * SEC_NS))
		return false;
	/* A real tick comes just before the timer, and must not put it off. */
	if (!within(*stand_in_at(cpu), now, SEC_NS))
		stand_in(cpu, next_tick(now));
	return true;
}

static __always_inline bool observe_if_tickless(const struct task_ctx *t, u64 now)
{
	u64 *seen_at = tickless_at(bpf_get_smp_processor_id());

	if (!*seen_at)
		return false;
	stamp(seen_at, now, SEC_NS);
	return stand_in_for_tick(t, now);
}

/*
 * A launcher that shares its CPU loses it at a tick, so that sample gets no second look and speaks
 * for no time. One that may be waiting is sampled in the middle of its next stint too.
 */
static __always_inline void sample_on_return(struct task_ctx *t, u64 now)
{
	u64 stint_ns = since(t->wait.resumed_at, t->queued_at);

	if (t->identity.role != ROLE_LAUNCHER || stint_ns <= MSEC || t->queued_at == t->woke_at ||
	    within(t->queued_at, now, MSEC))
		return;
	/* To go by the last sample alone would undercount work. */
	if (t->was_working && !within(t->wait.stalled_at, now, STALL_MEMORY_NS))
		return;
	/* The sample that was cut short does not count, or ticks could be all that is sampled. */
	if (within(t->ticked_at, t->queued_at, MSEC / 2))
		t->ticked_at = 0;
	stand_in(bpf_get_smp_processor_id(), now + min(stint_ns, QUIET_INTERVAL_NS) / 2);
}

static __always_inline void observe_sample(struct task_struct *p, struct task_ctx *t, bool is_tick,
					   u64 now)
{
	u32 cpu = bpf_get_smp_processor_id();

	/* The kernel would move the timer off a nohz_full CPU. */
	if (is_in_doubt(t, take_sample(p, t, is_tick, now), is_tick, now))
		start_timer_as(look_timers, cpu, second_look_at(t, now),
			       *tickless_at(cpu) ? BPF_F_TIMER_CPU_PIN : 0);
}

static int on_look_timer(void *map, u32 *cpu, struct timer *timer)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);

	if (t) {
		bpf_rcu_read_lock();
		observe_sample(p, t, false, bpf_ktime_get_ns());
		bpf_rcu_read_unlock();
	}
	return 0;
}

static int on_stand_in_tick(void *map, u32 *cpu, struct timer *timer)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);
	u64 now = bpf_ktime_get_ns();

	*stand_in_at(*cpu) = 0;
	if (t && t->running_at && t->identity.kin == KIN_SELF) {
		stand_in_for_tick(t, now);
		bpf_rcu_read_lock();
		observe_sample(p, t, true, now);
		bpf_rcu_read_unlock();
	}
	return 0;
}

/* The loader runs this once. A timer cannot be set up under the run queue's lock. */
SEC("syscall")
int set_up_observer(void *ctx)
{
	for_range(cpu, MAX_CPUS) {
		if (init_timer(look_timers, cpu, on_look_timer) ||
		    init_timer(stand_in_ticks, cpu, on_stand_in_tick))
			return 1;
	}
	return 0;
}
