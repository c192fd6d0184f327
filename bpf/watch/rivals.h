/* SPDX-License-Identifier: GPL-2.0 */
/* Who had the CPU while a thread of a job waited for it. */
#pragma once

#include "state.h"

#define NR_STINTS 8

struct stint {
	u64 from;
	u64 to;
	u32 pid;
	struct rival who;
};

/* The latest stints that ended on one CPU. */
struct history {
	struct stint stints[NR_STINTS];
	u64 switched_at;
	u32 newest;
};

ARRAY(histories, BPF_MAP_TYPE_ARRAY, struct history, MAX_CPUS);

static __always_inline u64 stint_began(const struct history *h)
{
	return later(h->switched_at, started_at);
}

static __always_inline void end_stint(struct history *h, struct task_struct *p, u32 job, u64 now)
{
	u32 next = (h->newest + 1) % NR_STINTS;
	struct stint *stint = &h->stints[bounded(next, NR_STINTS)];

	stint->from = stint_began(h);
	stint->to = now;
	stint->pid = p->tgid;
	stint->who.uid = p->real_cred->uid.val;
	stint->who.job = job;
	bpf_probe_read_kernel_str(stint->who.comm, COMM_LEN, p->group_leader->comm);
	h->newest = next;
	h->switched_at = now;
}

/* Charges @stint with its part of the wait that @l has just ended. Returns whether it had one. */
__noinline int blame_stint(const struct stint *stint, const struct ledger *l)
{
	struct rivalry key;
	struct rival *r;

	if (!stint || !l || !before(l->began_at, stint->to))
		return false;
	key = (struct rivalry){ .job = l->job, .role = l->role, .pid = stint->pid };
	r = bpf_map_lookup_elem(&rivals, &key);
	if (!r) {
		bpf_map_update_elem(&rivals, &key, &stint->who, BPF_NOEXIST);
		r = bpf_map_lookup_elem(&rivals, &key);
	}
	if (r)
		__sync_fetch_and_add(&r->ns, since(later(stint->from, l->began_at), stint->to));
	else
		__sync_fetch_and_add(&nr_dropped, 1);
	return true;
}

/* The CPU that a thread gets in the end stands for those that it could have had. */
static __always_inline void blame(const struct history *h, const struct ledger *l)
{
	for (u32 age = 0; age < NR_STINTS; age++)
		if (!blame_stint(&h->stints[bounded((h->newest - age) % NR_STINTS, NR_STINTS)], l))
			break;
}
