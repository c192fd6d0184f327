/* SPDX-License-Identifier: GPL-2.0 */
/* The maps that outlive any one attachment of the scheduler. Both objects use the same ones. */
#pragma once

#include "task.h"

#define MAX_JOBS 8192
#define MAX_CGROUPS 65536

#define SPARSE_HASH(name, key_type, value_type, size) \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_HASH);      \
		__uint(map_flags, BPF_F_NO_PREALLOC); \
		__uint(max_entries, size);            \
		__type(key, key_type);                \
		__type(value, value_type);            \
	} name SEC(".maps")

#define ARRAY(name, kind, value_type, size) \
	struct {                            \
		__uint(type, kind);         \
		__uint(max_entries, size);  \
		__type(key, u32);           \
		__type(value, value_type);  \
	} name SEC(".maps")

#define TASK_STORAGE(name, value_type)                   \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_TASK_STORAGE); \
		__uint(map_flags, BPF_F_NO_PREALLOC);    \
		__type(key, int);                        \
		__type(value, value_type);               \
	} name SEC(".maps")

/* Whether the launcher on a CPU is inside a sync. Probes write it; it has a cache line to itself.
 */
struct cpu_sync {
	bool is_spinning;
	u8 padding[63];
};

TASK_STORAGE(task_ctxs, struct task_ctx);
ARRAY(policy, BPF_MAP_TYPE_ARRAY, struct policy, 1);
ARRAY(stats, BPF_MAP_TYPE_PERCPU_ARRAY, struct stats, 1);
ARRAY(cpu_syncs, BPF_MAP_TYPE_ARRAY, struct cpu_sync, MAX_CPUS);
SPARSE_HASH(task_updates, u32, struct task_update, 200000);
SPARSE_HASH(processes, u32, struct process, MAX_JOBS);
SPARSE_HASH(jobs, u32, struct job, MAX_JOBS);
SPARSE_HASH(groups, u64, struct group, MAX_CGROUPS);
SPARSE_HASH(cgroup_classes, u64, struct assignment, MAX_CGROUPS);
SPARSE_HASH(user_classes, u32, struct assignment, 4096);
/* The daemon's threads that are putting probes on or taking them off. */
SPARSE_HASH(patchers, u32, u8, 256);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 256 * 1024);
} events SEC(".maps");

#define lookup(map, key)                          \
	({                                        \
		typeof(key) key_ = (key);         \
		bpf_map_lookup_elem(&map, &key_); \
	})

static __always_inline const struct policy *get_policy(void)
{
	return lookup(policy, 0U);
}

/* Counters are per CPU: nothing on a hot path writes a line that all CPUs share. */
#define count(field, amount)                          \
	do {                                          \
		struct stats *s_ = lookup(stats, 0U); \
		if (s_)                               \
			s_->field += (amount);        \
	} while (0)

static __always_inline struct task_ctx *known_task(struct task_struct *p)
{
	return bpf_task_storage_get(&task_ctxs, p, NULL, 0);
}

static __always_inline struct task_ctx *task_ctx(struct task_struct *p)
{
	struct task_ctx *t =
		bpf_task_storage_get(&task_ctxs, p, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!t)
		count(nr_table_overflows, 1);
	return t;
}

static __always_inline void set_spinning(u32 cpu, bool is_spinning)
{
	struct cpu_sync *s = lookup(cpu_syncs, cpu);

	if (s)
		s->is_spinning = is_spinning;
}

static __always_inline void send_event(enum event_kind kind, u32 id)
{
	struct event e = { .kind = kind, .id = id };

	if (bpf_ringbuf_output(&events, &e, sizeof(e), 0))
		count(nr_dropped_events, 1);
}
