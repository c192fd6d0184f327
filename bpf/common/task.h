/* SPDX-License-Identifier: GPL-2.0 */
/* What is kept for each thread. It lives in task storage, so it dies with the thread. */
#pragma once

#include "../intf.h"
#include "regs.h"

/* How a thread is related to its job's GPU process. */
enum kin {
	KIN_NONE,
	KIN_SELF,
	KIN_DESCENDANT,
	KIN_PARENT
};

/* A sampled input, cut by the policy's two thresholds. */
enum band {
	BAND_UNKNOWN,
	BAND_LOW,
	BAND_MIDDLE,
	BAND_HIGH
};

/* Why a runnable thread is off its CPU. */
enum pause {
	PAUSE_QUEUED,
	PAUSE_PARKED,
	PAUSE_NAPPING,
	PAUSE_THROTTLED
};

/* A run of like events. It starts again after a gap. */
struct evidence {
	u64 at;
	u32 count;
};

/* The classifier's conclusions that change slowly, with the overrides that they rest on. */
struct identity {
	struct task_update overrides;
	u32 job;
	u32 share_percent;
	s16 node;
	u8 role;
	u8 kin;
	u8 tenant_class;
	u8 gpu_band;
	/* By the latest reading alone. */
	bool is_gpu_idle;
	bool is_starving;
	bool is_active;
	bool is_strict;
	bool overrides_weights;
};

/* What a thread has called in the driver. */
enum call {
	CALL_OTHER,
	CALL_LAUNCH,
	CALL_GRAPH,
	CALL_SYNC,
	CALL_READ,
	CALL_QUERY,
};

/* A wait this short is over before a park begins, so all that it costs is a timer. */
#define BRIEF_US 100

/* The thread's current, or else its latest, wait for the GPU. */
struct gpu_wait {
	u64 entered_at;
	u64 returned_at;
	/* When the wait that ended at returned_at began. */
	u64 last_entered_at;
	/* When a query or a sample last showed that it goes on, or that a large read's stall is
	 * over. */
	u64 seen_at;
	/* When a sample last showed any wait of the thread's going on. */
	u64 stalled_at;
	/* Since when samples have shown one and the same call, once they are enough to nap on. */
	u64 stalled_since;
	/* When another thread last needed a lock that this one takes as it waits. */
	u64 contended_at;
	/* The most that a read may spend on copying, once its wait is over. */
	u64 copy_ns;
	/* When to be back on a CPU if this one is lent; 0 without a forecast. */
	u64 park_until;
	u64 paused_at;
	u64 resumed_at;
	/* How long it usually takes from park_until to running again. */
	u32 return_latency_ns;
	u8 call;
	/* No probe reports its beginning and its end, so both are estimates. */
	bool is_sampled;
	bool was_sampled;
	/* The latest sample showed no progress since the one before. */
	bool is_stalled;
	/* It showed the same call again, and one more sample would settle it. */
	bool may_stall;
	/* It showed the very registers of the one before. */
	bool is_unmoved;
	/* A probe or a sample is at work on this, so one that interrupts it must leave it alone. */
	bool is_changing;
	/* The latest read that a probe saw begin is large, though none may time it. */
	bool reads_much;
	bool seems_lost;
	bool is_inside;
	bool is_new;
	bool has_slept;
	bool may_lend;
	/* The latest pause was a park that ended on schedule, so a late return is the forecast's
	 * fault. */
	bool was_parked;
};

/* A run of queries that found the GPU not ready. */
struct poll {
	u64 began_at;
	u64 cpu_ns;
	/* What queries have been charged since the GPU was last ready, and what the latest was. */
	u32 cost_ns;
	u32 query_ns;
	u32 score;
};

/* What each kind of probe has cost a thread, in the period that began at @since. */
struct probe_bill {
	u64 since;
	u32 total_ns;
	u32 cost_ns[NR_PROBES];
	/* What the current wait has been charged. */
	u32 pending_ns;
	u32 nr_launches;
};

/* A thread's sleeps of one kind that recalled a lender for nothing, and how many now recall none.
 */
struct recalls {
	u8 nr_futile;
	u8 nr_to_skip;
};

/* The scheduler's part. Weights are the kernel's (1024 at nice 0), shifted by WEIGHT_SHIFT. */
struct sched_state {
	/* On the clock of its queue. */
	u64 vtime;
	/* How far past the clock it went to sleep. */
	u64 debt;
	u64 weight;
	u64 floored_weight;
	u64 weighed_at;
	u64 paused_at;
	u64 due_at;
	u64 demand_ns;
	u64 task_group;
	u64 group;
	/* The nearest cgroup with a cpu.max, the one with the least left, and how much that is. */
	u64 limit;
	u64 held_by;
	s64 quota_left;
	/* The kernel's count of its CPU time as it took the CPU, plus what was charged since. */
	u64 billed_ns;
	u64 wanted_load;
	/* What it has added to its group's, its queue's and its job's load, and as what. */
	s64 group_load;
	s64 queue_load;
	u32 job_load;
	u32 loaded_job;
	u32 load_state;
	/* It is in a hold, and no CPU has begun to release it. */
	u32 is_held;
	u64 loaded_group;
	u16 loaded_queue;
	u16 loaded_llc;
	bool loaded_boost;
	bool loaded_driver;
	u16 queue;
	u16 llc;
	u16 target;
	u32 nice_weight;
	u32 grant_ns;
	u8 nr_overdrafts;
	u8 placement;
	u8 latency;
	/* For sleeps on any other futex, and on a mutex. */
	struct recalls recalls[2];
	bool is_boosted;
	bool has_lead;
	bool is_idle_class;
	bool is_heavy;
	bool is_rescued;
	bool is_short_of_quota;
	bool may_roam;
	bool has_yielded;
	bool has_napped;
	/* It has not run since a sleep that a signal could have ended, as none under a lock is. */
	bool slept_lightly;
};

struct task_ctx {
	struct sched_state sched;

	/* Each of these is 0 unless the thread is in that state. */
	u64 queued_at;
	u64 running_at;
	u64 slept_at;

	u64 woke_at;
	u64 cpu_ns;
	u64 runqueue_ns;
	u64 burst_from_ns;
	u64 last_burst_ns;
	u64 mean_burst_ns;

	u64 io_window_at;
	u64 io_wait_ns;
	u32 io_fraction;
	u8 io_band;
	u8 io_readings[NR_READINGS - 1]; /* as bands, newest first */
	bool is_in_iowait;
	bool has_io_fraction;

	u8 pause;
	u8 phase;
	bool follows_sync;
	u64 phase_at;
	u64 judged_at;
	u64 judged_cpu_ns;
	struct identity identity;

	struct gpu_wait wait;
	struct poll poll;
	/* These two count the waits that probes have timed; the next, all that have ended. */
	u64 nr_syncs;
	u64 sync_ns;
	u64 gpu_wait_ns;
	u64 work_ns;
	/* How much of its CPU time has been counted as work or not. */
	u64 sorted_cpu_ns;
	/* The last tick that took a sample, which speaks for those that have taken none since. */
	u64 ticked_at;
	bool was_working;
	/* What the last tick found. It holds until the next. */
	bool is_at_work;
	u64 lent_ns;
	u64 throttled_ns;
	u32 futex_waits;

	struct probe_bill bill;
	u32 usual_program_ns;
	u64 launched_at;
	u64 launch_probed_at;
	u64 waited_at;
	u64 nccl_at;
	bool is_proxy;
	bool was_fed;
	bool yields_in_driver;
	/* Where libc's clock_gettime and sched_yield are, once the thread has been seen in them. */
	u64 clock_ip;
	u64 yield_ip;

	u64 yield_loop_at;
	u64 yield_cpu_ns;
	u64 caller_checked_at;
	struct evidence yields;
	struct evidence proxy_yields;
	struct evidence woken_by_loader;

	/* These speak for the whole process, and are kept on its main thread. */
	struct evidence feeds;
	struct evidence serves;
	u32 child_job;
	/* The code of libcuda or libamdhip64, and that of the HSA runtime, in which HIP waits. */
	u64 driver_start;
	u64 driver_end;
	u64 runtime_start;
	u64 runtime_end;
	/* Whether the daemon has been told that the process maps the driver. */
	bool is_announced;
};

#define EVIDENCE_GAP_NS (2 * SEC_NS)

static __always_inline void note(struct evidence *e, u64 now)
{
	e->count = within(e->at, now, EVIDENCE_GAP_NS) ? min(e->count + 1, 1U << 16) : 1;
	e->at = now;
}

static __always_inline bool shows(const struct evidence *e, u32 count, u64 now, u64 decay)
{
	return e->count >= count && within(e->at, now, decay);
}

/* What the kernel's watchdog counts from. A change of affinity or cgroup does not restart it. */
static __always_inline u64 off_cpu_since(const struct task_ctx *t)
{
	return later(t->woke_at, t->wait.paused_at);
}

static __always_inline u64 cpu_time(const struct task_ctx *t, u64 now)
{
	return t->cpu_ns + (t->running_at ? since(t->running_at, now) : 0);
}

static __always_inline bool is_runtime_code(const struct task_ctx *process, u64 address)
{
	return address >= process->runtime_start && address < process->runtime_end;
}

static __always_inline bool is_driver_code(const struct task_ctx *process, u64 address)
{
	return (address >= process->driver_start && address < process->driver_end) ||
	       is_runtime_code(process, address);
}

/* A read that cannot take longer than this to copy is all wait. */
#define SMALL_COPY_NS (150 * USEC)

/*
 * The current wait's length at @now. A large read waits and then copies, so its wait lasts until
 * its last stall or sleep is over, and at least as long as no copy explains.
 */
static __always_inline u64 time_waited(const struct task_ctx *t, u64 now)
{
	const struct gpu_wait *wait = &t->wait;
	u64 all = since(wait->entered_at, now), until;

	if (wait->copy_ns <= SMALL_COPY_NS || wait->is_stalled || t->slept_at)
		return all;
	until = earlier(now, later(wait->seen_at, t->woke_at));
	return max(since(wait->copy_ns, all), since(wait->entered_at, until));
}

/* All of a thread's waits for the GPU up to @now. Only a probe vouches for time without a CPU. */
static __always_inline u64 gpu_wait_time(const struct task_ctx *t, u64 now)
{
	if (!t->wait.is_inside)
		return t->gpu_wait_ns;
	if (t->wait.is_sampled && t->queued_at)
		now = earlier(now, t->queued_at);
	return t->gpu_wait_ns + time_waited(t, now);
}
