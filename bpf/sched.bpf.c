// SPDX-License-Identifier: GPL-2.0
/*
 * The scheduler's callbacks. It is loaded afresh for each attachment, beside sense.bpf.c. The
 * functions that these rules name are in sched/.
 *
 * 1. One account. CPU time costs a thread virtual time, divided by its weight. Nice levels,
 *    cpu.weight, classes and the boost of a role all make up that weight, and the floor raises it
 *    for work outside GPU jobs. Sleep earns nothing.
 *    See weigh() and charge().
 *
 * 2. One deadline, which is the thread's virtual time. Launchers, proxies and per-CPU kernel
 *    threads have a lead for their work: until one is that far past its share it is due at once.
 *    A job's other threads are due a slice early.
 *    The earliest deadline runs next, though a thread that yields or spins lets its peers go first,
 *    and busy plain threads change places only once they are a slice apart.
 *    A job's or low-latency thread that wakes takes the CPU of one with a later deadline. Unless it
 *    is due at once, it lets a helper's short slice end.
 *    See deadline_of(), gives_way() and claim_busy().
 *
 * 3. One bound on waiting. A thread that has been left behind in a queue gets a short slice, and a
 *    queue that real-time tasks keep from being served is emptied.
 *    See rescue() and on_housekeeping_timer().
 *
 * 4. Quota is taken before it is used, a slice at a time, from a bucket that is filled once a
 *    period. A thread that others wait for may overdraw it: a launcher, a proxy or one in a system
 *    call a little, and one that is dying, holds up RCU or nears the watchdog as far as it must.
 *    See take_grant() and has_credit().
 *
 * 5. Work costs the same on any machine. A thread waits in its LLC's queue if each CPU there may
 *    run it, and else in one CPU's. It takes an idle CPU if there is one, and otherwise the less
 *    loaded of two queues. Every search and every batch of moves has a fixed limit.
 *    See queue_for() and choose_cpu().
 *
 * 6. A thread that only waits for its GPU lends its CPU, if anyone wants it. It is held until the
 *    GPU is forecast to need it, or else for short naps.
 *    See lend_until() and park().
 */
#include "sched/dispatch.h"
#include "sched/enqueue.h"
#include "sched/exit.h"
#include "sched/setup.h"

char _license[] SEC("license") = "GPL";

SEC("struct_ops/stoker_select_cpu")
s32 BPF_PROG(stoker_select_cpu, struct task_struct *p, s32 prev, u64 flags)
{
	struct task_ctx *t = task_ctx(p);
	u64 now = bpf_ktime_get_ns();

	if (!t)
		return prev;
	wake(p, t, now);
	if (is_throttled(p, t, now))
		return prev;

	if (flags & SCX(wake, WAKE_SYNC) && claim_handoff(p, t, prev, now))
		head_for(p, t, bpf_get_smp_processor_id(), PLACED_BUSY);
	else
		choose_cpu(p, t, prev, now);
	if (t->sched.placement == PLACED_IDLE && !notice_realtime(cpu_ctx(t->sched.target)))
		run_here(p, t, now);
	return t->sched.target;
}

SEC("struct_ops/stoker_enqueue")
void BPF_PROG(stoker_enqueue, struct task_struct *p, u64 flags)
{
	struct task_ctx *t = task_ctx(p);
	u32 cpu = scx_bpf_task_cpu(p);
	/* The CPU is going idle, and would not look at its queues again. */
	bool is_last = flags & SCX(enq, ENQ_LAST), has_work = is_last && has_work_for(cpu);
	u64 now;

	if (is_last)
		cpu_ctx(cpu)->is_ours = false;
	if (!t) {
		insert_by_key(p, young_dsq(cpu), queue(cpu)->clock + SLICE_NS);
		scx_bpf_kick_cpu(cpu, 0);
		return;
	}
	if (flags & SCX(enq, ENQ_REENQ))
		t->sched.placement = PLACED_NOWHERE;
	now = t->sched.placement && t->queued_at ? t->queued_at : bpf_ktime_get_ns();
	if (!t->sched.placement)
		requeue(p, t, now);

	if (!t->sched.placement && is_throttled(p, t, now)) {
		insert_by_key(p, throttle_dsq(cpu), throttle(t, cpu, now));
	} else if (is_prompt_kthread(p, t, cpu)) {
		insert_local(p, SCX(enq, ENQ_PREEMPT));
	} else if (should_park(t, is_last, now)) {
		park(p, t, cpu, now);
	} else {
		run_or_queue(p, t, cpu, now);
		has_work |= t->sched.target == cpu;
	}
	if (is_last && has_work)
		scx_bpf_kick_cpu(cpu, 0);
	t->sched.placement = PLACED_NOWHERE;
}

SEC("struct_ops/stoker_dispatch")
void BPF_PROG(stoker_dispatch, s32 cpu, struct task_struct *prev)
{
	struct cpu_ctx *c = cpu_ctx(cpu);
	u64 now = bpf_ktime_get_ns();
	struct task_ctx *t = NULL;

	c->expects_handoff = false;
	if (dispatches_first && notice_realtime(c)) {
		pass_on(cpu);
		return;
	}
	if (c->recalled_job)
		recall_lenders(cpu, now);
	if (has_errand(c) && run_errands(cpu, now))
		return;
	if (prev && prev->scx.flags & SCX(ent, TASK_QUEUED) && (t = task_ctx(prev))) {
		settle_on(prev, t, cpu);
		charge(t, 0, now);
		review(prev, t, now);
		if (!keep_or_replace(prev, t, cpu, now))
			return;
	}
	refill_cpu(cpu, now);
}

SEC("struct_ops/stoker_running")
void BPF_PROG(stoker_running, struct task_struct *p)
{
	struct task_ctx *t = task_ctx(p);
	u32 cpu = scx_bpf_task_cpu(p);
	struct cpu_ctx *c = cpu_ctx(cpu);
	u64 now = bpf_ktime_get_ns();

	if (!t)
		return;
	settle_on(p, t, cpu);
	if (t->pause == PAUSE_PARKED || t->pause == PAUSE_NAPPING) {
		end_lend(t, c, now);
		bound_lag(t, 0);
		join_load(t);
	}
	t->pause = PAUSE_QUEUED;
	t->sched.due_at = 0;
	t->sched.billed_ns = p->se.sum_exec_runtime;
	t->sched.slept_lightly = false;
	t->sched.is_rescued |= c->is_rescuing;
	c->is_rescuing = false;
	measure_start(t, now);
	begin_slice(p, t, cpu, now);
	if (t->identity.role == ROLE_LAUNCHER)
		resume_sampling(t, cpu, now);
}

SEC("struct_ops/stoker_tick")
void BPF_PROG(stoker_tick, struct task_struct *p)
{
	struct task_ctx *t = known_task(p);
	u32 cpu = scx_bpf_task_cpu(p);
	u64 now = bpf_ktime_get_ns();

	if (!t)
		return;
	if (is_tickless(cpu)) {
		/*
		 * Another CPU stands in for its tick, once a second. What it has run so far must
		 * not be charged to a quota or a weight that is new.
		 */
		charge(t, 0, now);
		keep_weighed(p, t, now);
		if (!may_stop_tick(t, cpu))
			set_slice(p, 0);
	} else if (!is_nohz_full(cpu) && p == bpf_get_current_task_btf() &&
		   (act_on_sample(t, take_sample(p, t, true, now), true, now) ||
		    is_review_due(cpu, now))) {
		set_slice(p, 0);
	}
}

SEC("struct_ops/stoker_stopping")
void BPF_PROG(stoker_stopping, struct task_struct *p, bool runnable)
{
	struct task_ctx *t = task_ctx(p);
	u32 cpu = scx_bpf_task_cpu(p);
	struct cpu_ctx *c = cpu_ctx(cpu);
	u64 now = bpf_ktime_get_ns();

	/* Only a real-time task displaces one that has slice left. */
	c->is_ours &= runnable && !p->scx.slice;
	c->is_claimed = true;
	c->cut_at = 0;
	if (!t)
		return;
	/* The kernel's count, which cpu.stat shows, is up to date only now. */
	charge(t, p->se.sum_exec_runtime - t->sched.billed_ns - since(t->running_at ?: now, now),
	       now);
	measure_stop(t, now);

	if (runnable) {
		measure_queue(t, now);
		/* With slice left, it would wait for this CPU alone. */
		if (p->scx.slice)
			set_slice(p, 0);
	} else if (p->__state) {
		t->sched.is_heavy = !within(t->woke_at, now, HEAVY_NS);
		t->sched.has_napped = false;
		t->sched.slept_lightly = p->__state & TASK_INTERRUPTIBLE;
		t->sched.debt =
			is_counted(t) && t->sched.group ? since(clock_of(t), t->sched.vtime) : 0;
		leave_load(t);
		measure_sleep(p, t, now);
		if (t->identity.kin == KIN_SELF && is_in_futex(p))
			recall_for_sleeper(p, t, cpu, now);
	}
}

/*
 * A real-time task takes the CPU, and a thread that was on its way here would wait for this CPU
 * alone. The loader leaves this out from 6.19 on, where the kernel warns of it.
 */
SEC("struct_ops/stoker_cpu_release")
void BPF_PROG(stoker_cpu_release, s32 cpu)
{
	cpu_ctx(cpu)->is_ours = false;
	if (scx_bpf_reenqueue_local)
		scx_bpf_reenqueue_local();
}

SEC("struct_ops/stoker_yield")
bool BPF_PROG(stoker_yield, struct task_struct *from, struct task_struct *to)
{
	struct task_ctx *t = task_ctx(from);

	if (t) {
		t->sched.has_yielded = true;
		note_yield(from, t, bpf_ktime_get_ns());
	}
	set_slice(from, 0);
	return false;
}

/* A new thread starts in debt, or a stream of them would keep the clocks from advancing. */
SEC("struct_ops/stoker_enable")
void BPF_PROG(stoker_enable, struct task_struct *p)
{
	struct task_ctx *t = task_ctx(p);
	u32 cpu = scx_bpf_task_cpu(p);
	u64 now = bpf_ktime_get_ns();

	if (!t)
		return;
	/* A release that raced with its last disable() may have left it in the load. */
	leave_load(t);
	t->sched = (struct sched_state){ .queue = shared_queue(cpu), .llc = llc_of(cpu) };
	/* It seems to be in a system call, but holds no lock to overdraw a quota for. */
	t->sched.slept_lightly = true;
	t->queued_at = t->running_at = 0;
	t->woke_at = now;
	t->pause = PAUSE_QUEUED;
	weigh(p, t, now);
	t->sched.vtime = clock_of(t) + to_virtual(t, SLICE_NS / 4);
}

SEC("struct_ops/stoker_disable")
void BPF_PROG(stoker_disable, struct task_struct *p)
{
	struct task_ctx *t = known_task(p);

	if (t) {
		leave_load(t);
		t->queued_at = 0;
	}
}

/* In enable() interrupts are off, and the allocator would run dry after a few threads. */
SEC("struct_ops.s/stoker_init_task")
s32 BPF_PROG(stoker_init_task, struct task_struct *p)
{
	task_ctx(p);
	learn_rq(p);
	return 0;
}

SEC("struct_ops.s/stoker_init")
s32 BPF_PROG(stoker_init)
{
	return set_up();
}

SEC(".struct_ops.link")
struct sched_ext_ops stoker = {
	.select_cpu = (void *)stoker_select_cpu,
	.enqueue = (void *)stoker_enqueue,
	.dispatch = (void *)stoker_dispatch,
	.tick = (void *)stoker_tick,
	.running = (void *)stoker_running,
	.stopping = (void *)stoker_stopping,
	.yield = (void *)stoker_yield,
	.cpu_release = (void *)stoker_cpu_release,
	.init_task = (void *)stoker_init_task,
	.enable = (void *)stoker_enable,
	.disable = (void *)stoker_disable,
	.dump = (void *)stoker_dump,
	.dump_task = (void *)stoker_dump_task,
	.init = (void *)stoker_init,
	.exit = (void *)stoker_exit,
	/* An exiting thread that the kernel queued itself could be left on a CPU that goes idle. */
	.flags = SCX_OPS_ENQ_LAST | SCX_OPS_ENQ_EXITING,
	.name = "stoker",
};
