/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel fields that stoker reads, and no others. Their offsets are relocated at load
 * time, so one object serves every kernel, on x86-64 and arm64 alike.
 */
#pragma once

#include "types.h"

#define PF_IDLE 0x00000002
#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define TASK_INTERRUPTIBLE 1
#define VM_EXEC 0x4
#define SCHED_IDLE 5
#define SIGKILL_BIT (1 << 8)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cpumask {
	unsigned long bits[1];
};

struct kernfs_node {
	u64 id;
};

struct cgroup {
	int level;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
};

struct cfs_bandwidth {
	s64 period;
	u64 quota;
	u64 burst;
};

struct task_group {
	struct cgroup_subsys_state css;
	int idle;
	unsigned long shares;
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct cred {
	struct {
		u32 val;
	} uid;
};

struct signal_struct {
	struct {
		int counter;
	} live;
};

struct sigpending {
	struct {
		unsigned long sig[1];
	} signal;
};

struct uprobe_task {
	struct uprobe *active_uprobe;
	struct return_instance *return_instances;
};

struct rt_rq {
	int rt_queued;
};

struct rq {
	struct rt_rq rt;
	struct task_struct *curr;
	int cpu;
};

struct cfs_rq {
	struct rq *rq;
	int throttle_count;
};

struct sched_entity {
	u64 sum_exec_runtime;
	/* Every task has one, whatever its class. */
	struct cfs_rq *cfs_rq;
};

struct sched_ext_entity {
	u32 flags;
	u32 weight;
	u64 slice;
	u64 dsq_vtime;
};

struct mm_struct {
	struct {
		void *vdso;
	} context;
};

struct task_struct {
	unsigned int __state;
	unsigned int flags;
	struct sched_entity se;
	struct sched_ext_entity scx;
	struct task_group *sched_task_group;
	unsigned int policy;
	int nr_cpus_allowed;
	unsigned short migration_disabled;
	const struct cpumask *cpus_ptr;
	struct cpumask cpus_mask;
	struct mm_struct *mm;
	int exit_state;
	unsigned in_iowait : 1;
	int pid;
	int tgid;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	const struct cred *real_cred;
	char comm[16];
	struct signal_struct *signal;
	struct sigpending pending;
	struct css_set *cgroups;
	struct uprobe_task *utask;
	struct rcu_node *rcu_blocked_node;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct qstr d_name;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct path f_path;
};

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	unsigned long vm_flags;
	struct file *vm_file;
};

struct pt_regs___x86 {
	unsigned long bp;
	unsigned long ax;
	unsigned long dx;
	unsigned long si;
	unsigned long orig_ax;
	unsigned long ip;
	unsigned long sp;
};

struct pt_regs___arm64 {
	u64 regs[31];
	u64 sp;
	u64 pc;
	s32 syscallno;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop
