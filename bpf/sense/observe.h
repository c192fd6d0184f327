/* SPDX-License-Identifier: GPL-2.0 */
/* Observe mode: the kernel's own scheduler runs, and its tracepoints drive the measurements. */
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

#define tickless_at(cpu) (&tickless_at[bounded(cpu, MAX_CPUS)])

/* On such a CPU a timer samples a GPU process's threads. True if it is to sample @t. */
static __always_inline bool stand_in_for_tick(const struct task_ctx *t, u64 now)
{
	u32 cpu = bpf_get_smp_processor_id();

	if (t->identity.kin != KIN_SELF || !within(*tickless_at(cpu), now, 3 * SEC_NS))
		return false;
	start_timer_as(stand_in_ticks, cpu, next_tick(now), BPF_F_TIMER_CPU_PIN);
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

/* Unlike sched_wakeup, this one always runs in the waker. */
SEC("tp_btf/sched_waking")
int BPF_PROG(observe_waking, struct task_struct *p)
{
	struct task_ctx *t = known_task(p);

	if (t && t->identity.job)
		note_waker(p, t, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(observe_wakeup, struct task_struct *p)
{
	struct task_ctx *t = known_task(p);

	if (t && t->slept_at)
		measure_wake(t, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(observe_switch, bool preempted, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	u64 now = bpf_ktime_get_ns();
	struct task_ctx *t;

	if (next->pid && (t = task_ctx(next))) {
		measure_start(t, now);
		observe_if_tickless(t, now);
	}
	if (!prev->pid || !(t = known_task(prev)))
		return 0;

	measure_run(t, now);
	measure_stop(t, now);
	if (is_identity_stale(t, now))
		classify(prev, t, now);
	if (prev_state && !preempted)
		measure_sleep(prev, t, now);
	else
		measure_queue(t, now);
	return 0;
}

/* A yield with nobody to yield to switches nothing, so the tracepoints never see it. */
SEC("fentry/yield_task_fair")
int BPF_PROG(observe_yield)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = task_ctx(p);
	u64 now = bpf_ktime_get_ns();

	if (!t)
		return 0;
	measure_run(t, now);
	note_yield(p, t, now);
	if (is_identity_stale(t, now))
		classify(p, t, now);
	return 0;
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

/* Like the hook on yields, this one is not called under sched_ext. */
SEC("fentry/task_tick_fair")
int BPF_PROG(observe_tick, struct rq *rq, struct task_struct *ticked)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task_ctx *t = known_task(p);
	u64 now = bpf_ktime_get_ns();

	/* A CPU that has stopped its tick is ticked from another. */
	if (ticked->pid != p->pid)
		*tickless_at(rq->cpu) = now;
	if (!t || ticked->pid != p->pid)
		return 0;
	if (!observe_if_tickless(t, now))
		observe_sample(p, t, true, now);
	/* A thread that has a CPU to itself is never switched out. */
	measure_run(t, now);
	if (is_identity_stale(t, now))
		classify(p, t, now);
	return 0;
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

	if (t && t->running_at && stand_in_for_tick(t, now)) {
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
