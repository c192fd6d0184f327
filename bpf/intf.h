/* SPDX-License-Identifier: GPL-2.0 */
/* Everything that crosses between the kernel side and Go. bpf2go makes Go types of these. */
#pragma once

#include "common/types.h"

#define MAX_CPUS 1024
#define MAX_LLCS 256
#define MAX_NODES 64
#define NR_WAIT_BUCKETS 12
#define NR_READINGS 3
#define COMM_LEN 16
#define NR_SITES 64
#define NR_LOOPS 8

/* Fractions are fixed point: this is 1.0. */
#define FRACTION_ONE 65536

enum role {
	ROLE_OTHER,
	ROLE_LAUNCHER,
	ROLE_COLLECTIVE,
	ROLE_LOADER,
	ROLE_SUPPORT,
	NR_ROLES
};

enum phase {
	PHASE_UNKNOWN,
	PHASE_DATA_LOADING,
	PHASE_GPU_COMPUTE,
	PHASE_OPTIMIZER_STEP,
	PHASE_NCCL_COLLECTIVE,
	NR_PHASES,
};

enum tenant_class {
	CLASS_DEFAULT,
	CLASS_INFERENCE,
	CLASS_TRAINING,
	CLASS_INTERACTIVE,
	CLASS_BACKGROUND,
	CLASS_OPT_OUT,
	NR_CLASSES,
};

enum latency {
	LATENCY_NORMAL,
	LATENCY_LOW,
	LATENCY_BATCH
};

enum probe {
	PROBE_LAUNCH,
	PROBE_SYNC,
	PROBE_COPY,
	PROBE_COLLECTIVE,
	PROBE_PROXY,
	PROBE_QUERY,
	NR_PROBES
};

enum driver_confirmation {
	DRIVER_UNCHECKED,
	DRIVER_CONFIRMED,
	DRIVER_DENIED
};

/* The bits of task_update.present. */
enum update_field {
	HAS_GPU_UTILIZATION = 1 << 0,
	HAS_GPU_ID = 1 << 1,
	HAS_IO_WAIT_FRACTION = 1 << 2,
	HAS_CPU_BURST_DURATION = 1 << 3,
	HAS_LAST_GPU_SYNC = 1 << 4,
	HAS_NCCL_ACTIVE = 1 << 5,
	HAS_FUTEX_WAIT_COUNT = 1 << 6,
};

/* The value of the pinned task_updates map. Other programs rely on this layout. */
struct task_update {
	u32 present;
	u32 gpu_id;
	u64 cpu_burst_duration_ns;
	u64 last_gpu_sync_ns;
	u32 io_wait_fraction;
	u32 futex_wait_count;
	u8 gpu_utilization;
	bool nccl_active;
};

struct role_policy {
	u32 boost;
	u32 slice_ns;
	u32 perf_percent;
};

struct phase_policy {
	u32 weight_percent;
	u32 slice_ns;
	u32 perf_percent;
};

struct class_policy {
	u32 share_percent;
	u32 latency;
};

/* The value of the pinned policy map. policy.Params documents each field. */
struct policy {
	u64 role_decay_ns;
	u64 optimizer_burst_ns;
	u32 min_lend_ns;
	u32 max_boost;
	u32 other_floor_percent;
	u32 io_wait_high;
	u32 io_wait_low;
	u8 gpu_idle_percent;
	u8 gpu_busy_percent;
	bool lending;
	bool locality;
	bool cgroup_limits;
	struct role_policy roles[NR_ROLES];
	struct phase_policy phases[NR_PHASES];
	struct class_policy classes[NR_CLASSES];
};

struct role_stats {
	u64 runtime_ns;
	u64 nr_preemptions;
	u64 wait_ns;
	u64 wait_buckets[NR_WAIT_BUCKETS];
};

struct phase_stats {
	u64 time_ns;
	u64 nr_entries;
};

/* The value of the pinned stats map, one for each CPU. policy.Stats documents each field. */
struct stats {
	struct role_stats roles[NR_ROLES];
	struct phase_stats phases[NR_PHASES];
	u64 probe_hits[NR_PROBES];
	u64 nr_syncs;
	u64 sync_ns;
	u64 gpu_wait_ns;
	u64 nr_lends;
	u64 nr_late_lends;
	u64 lent_ns;
	u64 nr_handoffs;
	u64 nr_floor_slices;
	u64 nr_rescues;
	u64 nr_throttles;
	u64 nr_throttle_overrides;
	u64 throttled_ns;
	u64 nr_table_overflows;
	u64 nr_dropped_events;
};

/* What the daemon knows of a process. Only Go writes it; negative means unknown. */
struct process {
	u64 nccl_start;
	u64 nccl_end;
	u32 sample;
	u32 share_percent;
	s16 gpu;
	s16 node;
	s8 utilization[NR_READINGS]; /* newest first */
	u8 confirmation;
	bool strict;
	bool overrides_weights;
};

/* A process that drives a GPU. Its relatives find it by walking up the process tree. */
struct job {
	u64 active_at;
	u64 introduced_at;
	u64 nccl_at;
	u64 proxy_at;
	/* How far behind its loaders are, and since when a launcher has been waiting for them. */
	u64 hunger_ns;
	u64 hunger_at;
	u64 waiting_since;
	/* Since when a launcher has slept with no call into the driver, and when a child last
	 * worked. */
	u64 asleep_since;
	u64 child_worked_at;
	/* The first and the latest of a run of launches that met a full queue, and their number. */
	u64 full_since;
	u64 full_at;
	u64 nr_full;
	/* Where in the driver its launches have been found stalled, until when that is beyond
	 * doubt, and when it last was so. */
	u64 loops[NR_LOOPS];
	u64 proved_until;
	u64 last_proof_at;
	u64 nr_loops;
	/* Until when one of its threads has lent a CPU, and a bit for each LLC that has had one. */
	u64 lent_until;
	u64 lent_llcs;
	/* Return addresses of its calls into the driver, each with an enum call in its top byte. */
	u64 sites[NR_SITES];
	/* When each kind of probe last came off or went back, and how often it went back in vain.
	 */
	u64 switched_at[NR_PROBES];
	u8 backoff[NR_PROBES];
	/* Probes have gone back because samples saw no call, and how often they then came off
	 * again. */
	bool seemed_silent;
	u8 nr_false_silences;
	/* The probe on queries has timed a loop of them since it last went on. */
	bool polls;
	/* The summed nice weights that compete now: of its other threads, and of launchers and
	 * proxies. */
	s64 load[2];
	u32 parent;
	u8 gpu_band;
	/* A bit for each kind of probe that the process calls too often to afford. */
	u8 probes_off;
};

struct assignment {
	u32 rule;
	u32 tenant_class;
};

/* A cgroup that has the cpu controller. */
struct group {
	u64 parent;
	/* The weight of what competes inside it, and what it adds to its parent's. */
	s64 load;
	s64 contribution;
	/* The load of late, as it stood when the load last changed. */
	u64 mean_load;
	u64 load_changed_at;
	u64 weight;
	/* If its cpu.weight was set, how long its threads have run or queued of late. */
	u64 demand_since;
	u64 demand_ns;
	/* When such a child last wanted enough for its weight to matter. */
	u64 weights_bind_at;
	/* cpu.max as a bucket. The balance goes negative to carry a debt. */
	u64 quota_ns;
	u64 period_ns;
	u64 burst_ns;
	s64 balance_ns;
	u64 period_end;
	u64 emptied_at;
	/* What threads that were released in this period will take. */
	u64 promised_ns;
	u64 outer_limit;
	u64 nr_throttles;
	u64 throttled_ns;
};

struct task_report {
	struct task_update fields;
	u64 nr_syncs;
	u64 sync_ns;
	u64 gpu_wait_ns;
	u64 work_ns;
	u64 cpu_ns;
	u64 wait_ns;
	u64 lent_ns;
	u32 tid;
	u32 pid;
	u32 uid;
	u32 job;
	u8 comm[COMM_LEN];
	u8 role;
	u8 phase;
	u8 tenant_class;
	bool is_sampled;
};

enum event_kind {
	EVENT_LIBRARY_MAPPED,
	EVENT_JOB_STARTED,
	EVENT_CGROUP_CREATED,
	EVENT_SCHEDULER_EXITED,
	EVENT_PROBES_CHANGED,
};

struct event {
	u32 kind;
	u32 id; /* a process */
};

/* A probe's cookie holds these flags. */
enum cookie_flag {
	COOKIE_TRUSTED = 1 << 0,
	COOKIE_HAS_RETURN = 1 << 1,
	COOKIE_IS_GRAPH = 1 << 2
};

struct cpu_info {
	u16 llc;
	s16 sibling; /* the next thread of its core, or -1 */
	bool is_nohz_full;
};

/* CPUs that share a last-level cache and a node: a run of cpu_order. */
struct llc_info {
	u16 first;
	u16 nr_cpus;
	u16 node;
};

struct exit_report {
	u8 reason[128];
	u8 message[1024];
	u8 dump[32768];
};
