/* SPDX-License-Identifier: GPL-2.0 */
/* Who had the CPU while a thread of a job waited for it. */
#pragma once

#include "state.h"

#define NR_TURNS 8

struct turn {
	u64 from;
	u64 to;
	u32 pid;
	struct rival who;
};

/* The latest turns that ended on one CPU. */
struct history {
	struct turn turns[NR_TURNS];
	u64 switched_at;
	u32 newest;
};

ARRAY(histories, BPF_MAP_TYPE_ARRAY, struct history, MAX_CPUS);

static __always_inline u64 turn_began(const struct history *h)
{
	return later(h->switched_at, started_at);
}

static __always_inline void end_turn(struct history *h, struct task_struct *p, u32 job, u64 now)
{
	u32 next = (h->newest + 1) % NR_TURNS;
	struct turn *turn = &h->turns[bounded(next, NR_TURNS)];

	turn->from = turn_began(h);
	turn->to = now;
	turn->pid = p->tgid;
	turn->who.uid = p->real_cred->uid.val;
	turn->who.job = job;
	bpf_probe_read_kernel_str(turn->who.comm, COMM_LEN, p->group_leader->comm);
	h->newest = next;
	h->switched_at = now;
}

/* Charges @turn with its part of the wait that @l has just ended. Returns whether it had one. */
__noinline int blame_turn(const struct turn *turn, const struct ledger *l)
{
	struct rivalry key;
	struct rival *r;

	if (!turn || !l || !before(l->began_at, turn->to))
		return false;
	key = (struct rivalry){ .job = l->job, .role = l->role, .pid = turn->pid };
	r = bpf_map_lookup_elem(&rivals, &key);
	if (!r) {
		bpf_map_update_elem(&rivals, &key, &turn->who, BPF_NOEXIST);
		r = bpf_map_lookup_elem(&rivals, &key);
	}
	if (r)
		__sync_fetch_and_add(&r->ns, since(later(turn->from, l->began_at), turn->to));
	else
		__sync_fetch_and_add(&nr_dropped, 1);
	return true;
}

/* The CPU that a thread gets in the end stands for those that it could have had. */
static __always_inline void blame(const struct history *h, const struct ledger *l)
{
	for (u32 age = 0; age < NR_TURNS; age++)
		if (!blame_turn(&h->turns[bounded((h->newest - age) % NR_TURNS, NR_TURNS)], l))
			break;
}
