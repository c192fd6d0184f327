/* SPDX-License-Identifier: GPL-2.0 */
/* The modelled machine. One thing happens at a time, and a callback takes no time. */
#pragma once

#include "bridge.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEVER (1ULL << 62)
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

/* A growing array. */
#define LIST(type)            \
	struct {              \
		type *at;     \
		u32 nr, room; \
	}
#define append(list, value)                                                              \
	do {                                                                             \
		if ((list).nr == (list).room) {                                          \
			(list).room = 2 * (list).room + 4;                               \
			(list).at = resize((list).at, (list).room * sizeof(*(list).at)); \
		}                                                                        \
		(list).at[(list).nr++] = (value);                                        \
	} while (0)

void *allocate(size_t size);
void *resize(void *memory, size_t size);

/* clock.c */

struct alarm {
	void (*ring)(struct alarm *);
	u64 at, order;
	/* Its place in the heap, from 1; 0 while it is not set. */
	u32 place;
};

extern u64 now;

void set_alarm(struct alarm *alarm, u64 at);
void cancel_alarm(struct alarm *alarm);
void run_until(u64 end);
void seed_random(u64 seed);
u64 random_below(u64 limit);

/* masks.c */

#define MASK_WORDS (MAX_CPUS / 64)

/* To the source a mask is opaque, so its one word points at the bits. */
#define bits_of(mask) ((u64 *)(mask)->bits[0])

void init_mask(struct cpumask *mask);
void set_idle(u32 cpu, bool is_idle);

/* dsq.c */

struct thread;

struct dsq {
	u64 id;
	bool is_ordered;
	LIST(struct thread *) threads;
};

void dsq_add(struct dsq *dsq, struct thread *t, bool is_ordered, u64 flags);
void dsq_remove(struct thread *t);
void finish_insert(struct thread *t, u64 flags);

/* program.c */

enum op_code {
	OP_WORK,
	OP_KERNEL,
	OP_SLEEP,
	OP_YIELD,
	OP_SIGNAL,
	OP_AWAIT,
	OP_ENTER,
	OP_AWAIT_GPU,
	OP_YIELD_FOR_GPU,
	OP_QUEUE,
	OP_LEAVE,
	OP_PROXY,
	OP_STEP,
	OP_EXIT,
};

enum manner {
	BY_SPINNING,
	BY_YIELDING,
	BY_SLEEPING,
	NOT_AT_ALL
};

struct op {
	s64 code, a, b, c;
};

struct program {
	u32 nr_ops;
	struct op *ops;
};

struct counter {
	u64 value;
	LIST(struct thread *) waiters;
};

#define GPU_HISTORY 4096

/* When the latest operations of a process end. */
struct gpu {
	u64 nr_queued;
	u64 ends[GPU_HISTORY];
};

struct goal {
	struct counter *counter;
	u64 value;
};

struct control_group {
	struct task_group tg;
	struct cgroup cgroup;
	struct kernfs_node node;
	struct css_set css_set;
	u32 nr_running;
	u64 paused_at, longest_pause;
};

#define MAX_STORAGES 4

struct thread {
	struct task_struct task;
	struct uprobe_task utask;
	union {
		struct pt_regs___x86 regs;
		u64 reg_words[16];
	};
	void *storage[MAX_STORAGES];
	struct control_group *group;
	bool is_realtime, is_watched, is_dead;

	/* The kernel's view. */
	u32 cpu;
	struct dsq *dsq;
	u64 dsq_key;
	s64 dsq_order;
	u64 accounted_at, waiting_since;
	struct alarm wake_up;
	/* What select_cpu() or enqueue() asked for. */
	struct {
		bool is_set, is_ordered;
		u64 dsq, flags;
	} insert;

	/* Where it is in its program. */
	const struct program *program;
	u32 next_op;
	u64 work_left;
	/* When the wait that it spins in ends; 0 if it is in none. */
	u64 spin_until;
	LIST(struct goal) goals;
	bool is_awaiting, is_in_kernel, is_lending;
	struct gpu *gpu;
	u32 call;
	u64 nr_calls;
	s32 home;

	/* Figures since the last report. */
	u64 cpu_ns, away_ns, lent_ns, longest_wait, longest_lock_wait, nr_steps, nr_runs;
	u64 stepped_at;
	LIST(u64) steps, delays, waits;
};

#define thread_of(p) container_of(p, struct thread, task)

struct counter *counter_at(u32 index);
void run_program(struct thread *t);

/* driver.c */

enum driver_call {
	NO_CALL,
	LAUNCH_CALL,
	SYNC_CALL,
	READ_CALL,
	PLAIN_CALL
};

#define NO_SYSCALL (-1)
/* x86-64's number for the call that a new thread is on its way out of. */
#define SYS_CLONE 56

void pose(struct thread *t, s64 syscall);
void enter_driver(struct thread *t, u32 call, u64 bytes);
void leave_driver(struct thread *t);

/* kernel.c */

struct cpu {
	u32 id, node;
	s32 sibling;
	/* The kernel thread never wakes. */
	struct thread *curr, idle, kthread;
	LIST(struct thread *) realtime;
	struct rq rq;
	struct cfs_rq cfs_rq;
	struct dsq local;
	struct alarm tick, kick, resched, progress;
	u64 kick_flags, settled_at;
	bool is_balancing;
};

struct costs {
	u64 tick, context_switch, interrupt, probe, yield;
};

/* Which callback is running, as that decides what it may call. */
enum context {
	IN_KERNEL,
	IN_SELECT_CPU,
	IN_ENQUEUE,
	IN_DISPATCH,
	IN_OTHER
};

/* What callbacks have looked at: threads in queues, and the turns of loops over CPUs or caches. */
struct effort {
	u64 nr_decisions, entries, steps, most_entries, most_steps;
};

typedef LIST(struct thread *) thread_list;
typedef LIST(struct control_group *) group_list;

extern struct cpu machine[MAX_CPUS];
extern u32 machine_size;
extern struct cpu *here;
extern thread_list threads;
extern struct costs costs;
extern enum context context;
extern struct effort effort;
extern group_list control_groups;

#define callback(kind, call)                                                                     \
	do {                                                                                     \
		struct effort began_ = effort;                                                   \
		context = kind;                                                                  \
		call;                                                                            \
		context = IN_KERNEL;                                                             \
		effort.most_entries = max(effort.most_entries, effort.entries - began_.entries); \
		effort.most_steps = max(effort.most_steps, effort.steps - began_.steps);         \
	} while (0)

void boot(void);
void start_thread(struct thread *t);
void wake_thread(struct thread *t, u64 flags);
void sleep_thread(struct thread *t);
void yield_thread(struct thread *t);
void change_thread(struct thread *t, void (*change)(struct thread *, const s64 *), const s64 *args);
u64 interrupt_delay(void);
void resched(struct cpu *c);
void check_watchdog(void);

/* figures.c */

void settle(struct cpu *c);
void note_arrival(struct thread *t);
void note_departure(struct thread *t);
void report(void);
