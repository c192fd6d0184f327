/* SPDX-License-Identifier: GPL-2.0 */
/* The scheduler's own state, which starts afresh with each attachment, and its queues. */
#pragma once

#include "../common/stall.h"
#include "scx.h"

/* The loader sets these. cpu_order lists the online CPUs by node and LLC. */
const volatile u32 nr_cpus = 1;
const volatile u32 nr_llcs = 1;
const volatile bool has_smt;
const volatile bool has_nodes;
const volatile bool has_nohz_full;
const volatile u16 cpu_order[MAX_CPUS];
const volatile struct cpu_info cpu_infos[MAX_CPUS];
const volatile struct llc_info llc_infos[MAX_LLCS];

/* How many other CPUs, or threads of one queue, a search looks at. */
#define SEARCH 8

/* The unit of credit and debt, in CPU time: about one tick. */
#define SLICE_NS (4 * MSEC)
/* The shortest slice that is worth its switches. */
#define MIN_SLICE_NS (500 * USEC)

/* How far a launcher or proxy may run ahead of its share, and the most debt beyond that. */
#define LEAD_NS (20 * MSEC)

/*
 * A run queue is two DSQs in one order. Threads join the young one, and the two change places
 * when the old one is empty. So whoever has waited long is found without a walk.
 */
struct queue {
	/* The virtual time that it has been served up to. */
	u64 clock;
	/* A CPU's virtual time plus this is its LLC's. */
	u64 skew;
	/* The weights that compete here, unboosted and boosted. An LLC's include its CPUs'. */
	s64 load[2];
	u64 followed_at;
	u64 served_at;
	u64 swapped_at;
	u64 rescue_at;
	u32 young;
	/* A launcher or proxy may be waiting in it. */
	bool has_driver;
} __attribute__((aligned(64)));

/* Each CPU's queue has that CPU's number. A throttled thread belongs to one whose clock is 0. */
#define LLC_QUEUE(llc) (MAX_CPUS + (llc))
#define NO_QUEUE LLC_QUEUE(MAX_LLCS)
#define RUN_DSQ(queue, generation) (2 * (queue) + (generation))

/* Why threads must be moved out of a DSQ. Each LLC holds those of the first two kinds in one. */
enum errand {
	ERRAND_PARKED,
	ERRAND_THROTTLED,
	ERRAND_STRANDED,
	NR_ERRANDS
};

#define NR_HOLDS (2 * MAX_LLCS)
#define HOLD_OF(llc, errand) (2 * (llc) + (errand))
#define HOLD_DSQ(hold) (RUN_DSQ(NO_QUEUE, 0) + (hold))

/* How the CPU that a task heads for was chosen. */
enum placement {
	PLACED_NOWHERE,
	PLACED_BUSY,
	PLACED_IDLE,
	PLACED_VICTIM
};

struct cpu_ctx {
	/* Only an earlier deadline preempts its task. This is on the LLC's clock. */
	u64 deadline;
	u64 slice_end;
	/* When its timers are due, or 0. */
	u64 cut_at;
	u64 sample_at;
	u64 tick_at;
	/* On a nohz_full CPU, when the kernel's tick would find the slice used up. */
	u64 expires_at;
	/* Until then its launcher would park, if there were anyone to lend to. */
	u64 offer_until;
	/* The address of the kernel's run queue, or 0 where no task leads to it. */
	u64 rq;
	/* For each kind, one more than the DSQ that the next dispatch() must empty, or 0. */
	u32 errands[NR_ERRANDS];
	/* A job whose parked threads the next dispatch() must call back, or 0. */
	u32 recalled_job;
	u32 perf;
	/* The caller is spinning, so they keep their CPUs for a while. */
	bool recall_holds;
	/* It is neither idle nor taken by a real-time task. */
	bool is_ours;
	/* Another task is on its way here. */
	bool is_claimed;
	/* dispatch() leaves these for the task that it chose. */
	bool cuts_next, is_rescuing;
	bool expects_handoff;
	/* Its task has an endless slice, so the kernel may stop the tick. */
	bool is_tickless;
	/* What its task is. A brief one is plain work that sleeps again within moments. */
	bool is_boosted, is_driver, is_idle_class, is_brief, is_short_of_quota;
	/* Its task is a job's, with so short a slice that only one that is due at once cuts it. */
	bool is_spared;
	/* Samples in a row that have settled nothing. */
	u8 nr_unsure;
} __attribute__((aligned(64)));

static struct cpu_ctx cpus[MAX_CPUS];
static struct queue queues[NO_QUEUE + 1];
static u32 nr_cpu_ids;
static bool is_attached;

#define cpu_ctx(cpu) (&cpus[bounded(cpu, MAX_CPUS)])
#define queue(id) (&queues[bounded(id, NO_QUEUE + 1)])
#define cpu_info(cpu) (&cpu_infos[bounded(cpu, MAX_CPUS)])
#define llc_info(llc) (&llc_infos[bounded(llc, MAX_LLCS)])
#define llc_of(cpu) (cpu_info(cpu)->llc)
#define node_of(cpu) (llc_info(llc_of(cpu))->node)
#define cpu_at(position) (cpu_order[bounded(position, MAX_CPUS)])
#define shared_queue(cpu) LLC_QUEUE(llc_of(cpu))

struct mask {
	struct bpf_cpumask __attribute__((btf_type_tag("kptr"))) * cpus;
};

#define LLC_MASK(llc) (llc)
#define LENDERS_MASK(llc) (MAX_LLCS + (llc))
#define NODE_MASK(node) (2 * MAX_LLCS + (node))
#define MACHINE_MASK NODE_MASK(MAX_NODES)
#define SCRATCH_MASK(cpu) (MACHINE_MASK + 1 + (cpu))

ARRAY(masks, BPF_MAP_TYPE_ARRAY, struct mask, SCRATCH_MASK(MAX_CPUS));

static __always_inline struct bpf_cpumask *get_mask(u32 index)
{
	struct mask *m = lookup(masks, index);

	return m ? m->cpus : NULL;
}

/* The next CPU, by turns, that is in mask @index and that @p may use; -1 if there is none. */
__noinline s32 any_cpu_in(struct task_struct *p __trusted, u32 index)
{
	struct bpf_cpumask *mask = get_mask(index);
	u32 cpu = mask ? bpf_cpumask_any_and_distribute((struct cpumask *)mask, p->cpus_ptr) : ~0U;

	return cpu < nr_cpu_ids ? cpu : -1;
}

/* While a thread has migration disabled, the kernel points cpus_ptr at a mask of one CPU. */
static __always_inline bool may_run_anywhere(struct task_struct *p)
{
	return p->nr_cpus_allowed >= nr_cpu_ids && p->cpus_ptr == &p->cpus_mask;
}

/* Rule 5: the LLC's queue takes only threads that each of its CPUs may run. */
__noinline u32 queue_for(struct task_struct *p __trusted, u32 cpu)
{
	struct bpf_cpumask *llc;

	if (may_run_anywhere(p) || ((llc = get_mask(LLC_MASK(llc_of(cpu)))) &&
				    bpf_cpumask_subset((struct cpumask *)llc, p->cpus_ptr)))
		return shared_queue(cpu);
	return cpu;
}

static __always_inline u64 young_dsq(u32 id)
{
	return RUN_DSQ(id, queue(id)->young & 1);
}

__noinline int has_queued(u32 id)
{
	return scx_bpf_dsq_nr_queued(RUN_DSQ(id, 0)) > 0 ||
	       scx_bpf_dsq_nr_queued(RUN_DSQ(id, 1)) > 0;
}

static __always_inline bool has_work_for(u32 cpu)
{
	return has_queued(shared_queue(cpu)) || has_queued(cpu) ||
	       scx_bpf_dsq_nr_queued(SCX_DSQ_LOCAL_ON | cpu) > 0;
}

/* With nobody to give the CPU to, a review after every slice would only cost the thread time. */
static __always_inline bool is_review_due(u32 cpu, u64 now)
{
	return !before(now, cpu_ctx(cpu)->slice_end) && has_work_for(cpu);
}

static __always_inline bool has_driver_for(u32 cpu)
{
	return queue(shared_queue(cpu))->has_driver || queue(cpu)->has_driver;
}

static __always_inline bool is_tickless(u32 cpu)
{
	return has_nohz_full && cpu_ctx(cpu)->is_tickless;
}

static __always_inline bool has_errand(const struct cpu_ctx *c)
{
	return c->errands[ERRAND_PARKED] | c->errands[ERRAND_THROTTLED] |
	       c->errands[ERRAND_STRANDED];
}

static __always_inline bool drives_gpu(const struct task_ctx *t)
{
	return t->sched.is_boosted &&
	       (t->identity.role == ROLE_LAUNCHER || t->identity.role == ROLE_COLLECTIVE);
}
