// SPDX-License-Identifier: GPL-2.0
/* When the kernel calls the scheduler, and in what order: as Linux 6.18 does. */
#include "model.h"

#define WATCHDOG_NS (30 * SEC_NS)
#define DEFAULT_SLICE_NS (20 * MSEC)

struct cpu machine[MAX_CPUS];
u32 machine_size;
struct cpu *here = machine;
thread_list threads;
struct costs costs;
enum context context;
struct effort effort;

static bool is_ours(const struct thread *t)
{
	return !t->is_realtime && !(t->task.flags & PF_IDLE);
}

static bool is_runnable(const struct thread *t)
{
	return t->task.scx.flags & SCX_TASK_QUEUED;
}

/* The kernel brings these up to date only on a tick, and as a thread stops. */
static void account(struct thread *t)
{
	u64 ran = now - t->accounted_at;

	t->accounted_at = now;
	t->task.se.sum_exec_runtime += ran;
	t->task.scx.slice -= min(ran, t->task.scx.slice);
}

u64 interrupt_delay(void)
{
	return costs.interrupt / 2 + random_below(costs.interrupt);
}

void resched(struct cpu *c)
{
	u64 at = now + (c == here ? 0 : interrupt_delay());

	if (!c->resched.place || at < c->resched.at)
		set_alarm(&c->resched, at);
}

static void enqueue(struct thread *t, u64 flags)
{
	if (t->task.flags & PF_EXITING && !(stoker.flags & SCX_OPS_ENQ_EXITING) &&
	    !t->insert.is_set) {
		t->insert = (typeof(t->insert)){ .is_set = true, .dsq = SCX_DSQ_LOCAL };
		t->task.scx.slice = DEFAULT_SLICE_NS;
	}
	effort.nr_decisions++;
	if (!t->insert.is_set)
		callback(IN_ENQUEUE, stoker.enqueue(&t->task, flags));
	finish_insert(t, 0);
}

static void stop(struct thread *t)
{
	account(t);
	callback(IN_OTHER, stoker.stopping(&t->task, is_runnable(t)));
}

static struct thread *pick(struct cpu *c)
{
	struct thread *prev = c->curr;
	bool may_stay = is_ours(prev) && is_runnable(prev);

	if (!(may_stay && prev->task.scx.slice) && !c->local.threads.nr &&
	    !(prev->is_realtime && c->realtime.nr)) {
		c->is_balancing = true;
		effort.nr_decisions++;
		callback(IN_DISPATCH, stoker.dispatch(c->id, is_ours(prev) ? &prev->task : NULL));
		c->is_balancing = false;
	}
	if (c->realtime.nr)
		return c->realtime.at[0];
	if (may_stay && prev->task.scx.slice)
		return prev;
	return c->local.threads.nr ? c->local.threads.at[0] : &c->idle;
}

static void put_back(struct cpu *c, struct thread *prev, const struct thread *next)
{
	stop(prev);
	if (!prev->task.scx.slice)
		return enqueue(prev, next == &c->idle ? SCX_ENQ_LAST : 0);
	dsq_add(&c->local, prev, false, SCX_ENQ_PREEMPT);
}

static void begin(struct cpu *c, struct thread *t)
{
	if (!may_run_on(&t->task, c->id))
		fail("thread %d runs on CPU %u, outside its mask", t->task.pid, c->id);
	if (t->dsq)
		dsq_remove(t);
	t->accounted_at = now;
	t->work_left += costs.context_switch;
	note_arrival(t);
	if (is_ours(t))
		callback(IN_OTHER, stoker.running(&t->task));
	if (!c->tick.place)
		set_alarm(&c->tick, now - now % costs.tick + costs.tick);
}

static void schedule(struct cpu *c)
{
	struct thread *prev = c->curr, *next;

	here = c;
	cancel_alarm(&c->resched);
	settle(c);
	next = pick(c);
	set_idle(c->id, next == &c->idle);
	if (next != prev) {
		if (is_ours(prev) && is_runnable(prev))
			put_back(c, prev, next);
		if (prev != &c->idle)
			note_departure(prev);
		if (next != &c->idle)
			begin(c, next);
		c->curr = next;
	}
	if (next == &c->idle)
		cancel_alarm(&c->progress);
	else
		set_alarm(&c->progress, now + next->work_left);
}

static void on_resched(struct alarm *alarm)
{
	schedule(container_of(alarm, struct cpu, resched));
}

static void on_progress(struct alarm *alarm)
{
	here = container_of(alarm, struct cpu, progress);
	settle(here);
	run_program(here->curr);
}

/* An idle CPU stops its tick. */
static void on_tick(struct alarm *alarm)
{
	struct thread *t;

	here = container_of(alarm, struct cpu, tick);
	t = here->curr;
	if (t == &here->idle)
		return;
	set_alarm(alarm, now + costs.tick);
	if (!is_ours(t))
		return;
	account(t);
	callback(IN_OTHER, stoker.tick(&t->task));
	if (!t->task.scx.slice)
		resched(here);
}

/* A kick takes effect once its sender is out of the scheduler, on whatever runs by then. */
static void on_kick(struct alarm *alarm)
{
	struct cpu *c = container_of(alarm, struct cpu, kick);

	if (c->kick_flags & SCX_KICK_PREEMPT && is_ours(c->curr))
		c->curr->task.scx.slice = 0;
	c->kick_flags = 0;
	resched(c);
}

void scx_bpf_kick_cpu(s32 cpu, u64 flags)
{
	struct cpu *c = &machine[(u32)cpu % MAX_CPUS];

	if ((u32)cpu >= machine_size)
		fail("there is no CPU %d to kick", cpu);
	if (flags & SCX_KICK_IDLE && c->curr != &c->idle && !c->is_balancing)
		return;
	c->kick_flags |= flags;
	set_alarm(&c->kick, now);
}

static u32 allowed_cpu(struct thread *t, u32 cpu)
{
	return may_run_on(&t->task, cpu) ?
		       cpu :
		       bpf_cpumask_any_and_distribute(t->task.cpus_ptr, t->task.cpus_ptr);
}

void wake_thread(struct thread *t, u64 flags)
{
	s32 cpu = t->cpu;

	t->task.__state = 0;
	t->waiting_since = now;
	cancel_alarm(&t->wake_up);
	if (is_ours(t) && t->task.nr_cpus_allowed > 1)
		callback(IN_SELECT_CPU, cpu = stoker.select_cpu(&t->task, cpu, flags));
	if ((u32)cpu >= machine_size)
		fail("select_cpu() chose CPU %d", cpu);
	t->cpu = allowed_cpu(t, cpu);
	t->task.scx.flags |= SCX_TASK_QUEUED;
	if (t->is_realtime)
		append(machine[t->cpu].realtime, t);
	else
		enqueue(t, 0);
	machine[t->cpu].rq.rt.rt_queued = machine[t->cpu].realtime.nr;
	if (t->is_realtime || machine[t->cpu].curr == &machine[t->cpu].idle)
		resched(&machine[t->cpu]);
}

static void on_wake_up(struct alarm *alarm)
{
	struct thread *t = container_of(alarm, struct thread, wake_up);

	/* A real-time thread is woken from elsewhere, so its CPU learns of it a moment late. */
	here = &machine[(t->cpu + t->is_realtime) % machine_size];
	wake_thread(t, 0);
}

void sleep_thread(struct thread *t)
{
	t->task.__state = TASK_INTERRUPTIBLE;
	t->task.scx.flags &= ~SCX_TASK_QUEUED;
	if (t->is_realtime)
		memmove(here->realtime.at, here->realtime.at + 1, --here->realtime.nr * sizeof(t));
	else
		stop(t);
	here->rq.rt.rt_queued = here->realtime.nr;
	schedule(here);
	if (t->is_dead && is_ours(t))
		callback(IN_OTHER, stoker.disable(&t->task));
}

void yield_thread(struct thread *t)
{
	if (is_ours(t))
		callback(IN_OTHER, stoker.yield(&t->task, NULL));
	schedule(here);
}

void start_thread(struct thread *t)
{
	append(threads, t);
	t->wake_up.ring = on_wake_up;
	t->cpu = allowed_cpu(t, random_below(machine_size));
	t->task.se.cfs_rq = &machine[t->cpu].cfs_rq;
	here = &machine[t->cpu];
	if (is_ours(t)) {
		callback(IN_OTHER, stoker.init_task(&t->task, NULL));
		callback(IN_OTHER, stoker.enable(&t->task));
	}
	wake_thread(t, 0);
}

/* A thread is off its CPU and out of its queue while its mask, nice level or cgroup changes. */
void change_thread(struct thread *t, void (*change)(struct thread *, const s64 *), const s64 *args)
{
	struct cpu *c = here = &machine[t->cpu];
	bool was_running = c->curr == t;

	if (!is_ours(t))
		fail("thread %d is not the scheduler's", t->task.pid);
	if (!is_runnable(t))
		return change(t, args);
	if (was_running) {
		t->task.scx.flags &= ~SCX_TASK_QUEUED;
		stop(t);
		settle(c);
		note_departure(t);
		c->curr = &c->idle;
		cancel_alarm(&c->progress);
		resched(c);
	} else {
		dsq_remove(t);
	}
	change(t, args);
	t->cpu = allowed_cpu(t, t->cpu);
	t->task.scx.flags |= SCX_TASK_QUEUED;
	enqueue(t, 0);
	if (machine[t->cpu].curr == &machine[t->cpu].idle)
		resched(&machine[t->cpu]);
}

void check_watchdog(void)
{
	for (u32 i = 0; i < threads.nr; i++) {
		const struct thread *t = threads.at[i];

		if (t->dsq && now - t->waiting_since > WATCHDOG_NS)
			fail("watchdog: thread %d has not run for %llu s", t->task.pid,
			     (now - t->waiting_since) / SEC_NS);
	}
}

void boot(void)
{
	s32 err;

	for (struct cpu *c = machine; c < machine + machine_size; c++) {
		c->curr = &c->idle;
		c->idle.task.flags = PF_IDLE | PF_KTHREAD;
		c->idle.task.group_leader = &c->idle.task;
		c->kthread.task.flags = PF_KTHREAD;
		c->kthread.task.nr_cpus_allowed = 1;
		c->kthread.task.se.cfs_rq = &c->cfs_rq;
		c->cfs_rq.rq = &c->rq;
		c->rq.cpu = c->id;
		c->tick.ring = on_tick;
		c->kick.ring = on_kick;
		c->resched.ring = on_resched;
		c->progress.ring = on_progress;
		set_idle(c->id, true);
	}
	if (!(stoker.flags & SCX_OPS_ENQ_LAST))
		fail("only a scheduler with SCX_OPS_ENQ_LAST is modelled");
	callback(IN_OTHER, err = stoker.init());
	if (err)
		fail("init() returned %d", err);
	for (struct cpu *c = machine; c < machine + machine_size; c++) {
		callback(IN_OTHER, stoker.init_task(&c->kthread.task, NULL));
		schedule(c);
	}
}

u32 bpf_get_smp_processor_id(void)
{
	return here->id;
}

struct task_struct *bpf_get_current_task_btf(void)
{
	return &here->curr->task;
}

u64 bpf_get_current_pid_tgid(void)
{
	return (u64)here->curr->task.tgid << 32 | here->curr->task.pid;
}

s32 scx_bpf_task_cpu(const struct task_struct *p)
{
	return thread_of(p)->cpu;
}

u32 scx_bpf_nr_cpu_ids(void)
{
	return machine_size;
}
