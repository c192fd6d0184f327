// SPDX-License-Identifier: GPL-2.0
/* Dispatch queues. Each is an array, sorted by key and then by arrival. */
#include "model.h"

#define MAX_DSQS 16384

static struct dsq *dsqs[MAX_DSQS];
static s64 nr_arrivals;

struct cursor {
	struct dsq *dsq;
	/* The thread that it last returned. It returns none that came after it began. */
	u64 key;
	s64 order, began;
	u64 new_key;
	bool has_moved;
};

_Static_assert(sizeof(struct cursor) <= sizeof(struct bpf_iter_scx_dsq), "a cursor must fit");

static struct dsq *find_dsq(u64 id)
{
	if (id >= MAX_DSQS || !dsqs[id])
		fail("there is no DSQ %#llx", id);
	return dsqs[id];
}

static void require(bool is_allowed, const char *function)
{
	if (!is_allowed)
		fail("%s called from a callback that may not", function);
}

/* The index of the first thread after @key and @order. */
static u32 index_after(const struct dsq *dsq, u64 key, s64 order)
{
	u32 low = 0, high = dsq->threads.nr;

	while (low < high) {
		u32 middle = (low + high) / 2;
		const struct thread *t = dsq->threads.at[middle];

		if (t->dsq_key != key ? before(key, t->dsq_key) : order < t->dsq_order)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

void dsq_add(struct dsq *dsq, struct thread *t, bool is_ordered, u64 flags)
{
	struct thread **at;
	u32 index;

	if (dsq->threads.nr && dsq->is_ordered != is_ordered)
		fail("DSQ %#llx mixes keys with order of arrival", dsq->id);
	dsq->is_ordered = is_ordered;
	t->dsq = dsq;
	t->dsq_key = is_ordered ? t->task.scx.dsq_vtime : 0;
	t->dsq_order = flags & SCX_ENQ_PREEMPT ? -++nr_arrivals : ++nr_arrivals;
	index = index_after(dsq, t->dsq_key, t->dsq_order);
	append(dsq->threads, t);
	at = dsq->threads.at + index;
	memmove(at + 1, at, (dsq->threads.nr - 1 - index) * sizeof(*at));
	*at = t;
}

void dsq_remove(struct thread *t)
{
	struct dsq *dsq = t->dsq;
	u32 next = index_after(dsq, t->dsq_key, t->dsq_order);
	struct thread **at = dsq->threads.at + next;

	memmove(at - 1, at, (dsq->threads.nr-- - next) * sizeof(*at));
	t->dsq = NULL;
}

static void add_local(struct cpu *c, struct thread *t, u64 flags)
{
	bool preempts = flags & SCX_ENQ_PREEMPT && c->curr != t && !c->curr->is_realtime;

	if (!may_run_on(&t->task, c->id))
		fail("thread %d was sent to CPU %u, outside its mask", t->task.pid, c->id);
	if (c->rq.rt.rt_queued && t->task.nr_cpus_allowed > 1)
		fail("thread %d was put behind a real-time one on CPU %u", t->task.pid, c->id);
	t->cpu = c->id;
	dsq_add(&c->local, t, false, flags);
	if (preempts)
		c->curr->task.scx.slice = 0;
	if ((preempts || c->curr == &c->idle) && !c->is_balancing)
		resched(c);
}

/* Carries out what select_cpu() or enqueue() asked for. */
void finish_insert(struct thread *t, u64 flags)
{
	if (!t->insert.is_set)
		fail("thread %d was left in no queue", t->task.pid);
	t->insert.is_set = false;
	if (t->insert.dsq == SCX_DSQ_LOCAL)
		add_local(&machine[t->cpu], t, flags | t->insert.flags);
	else
		dsq_add(find_dsq(t->insert.dsq), t, t->insert.is_ordered, t->insert.flags);
}

s32 scx_bpf_create_dsq(u64 id, s32 node)
{
	if (id >= MAX_DSQS || dsqs[id])
		fail("cannot create DSQ %#llx", id);
	dsqs[id] = allocate(sizeof(struct dsq));
	dsqs[id]->id = id;
	return 0;
}

s32 scx_bpf_dsq_nr_queued(u64 id)
{
	if ((id & SCX_DSQ_LOCAL_ON) == SCX_DSQ_LOCAL_ON)
		return machine[(u32)id].local.threads.nr;
	return find_dsq(id)->threads.nr;
}

void scx_bpf_dsq_insert(struct task_struct *p, u64 dsq, u64 slice, u64 flags)
{
	struct thread *t = thread_of(p);

	require(context == IN_SELECT_CPU || context == IN_ENQUEUE, __func__);
	if (t->insert.is_set)
		fail("thread %d was inserted twice", p->pid);
	t->insert = (typeof(t->insert)){ .is_set = true, .dsq = dsq, .flags = flags };
	p->scx.slice = slice;
}

void scx_bpf_dsq_insert_vtime(struct task_struct *p, u64 dsq, u64 slice, u64 key, u64 flags)
{
	scx_bpf_dsq_insert(p, dsq, slice, flags);
	thread_of(p)->insert.is_ordered = true;
	p->scx.dsq_vtime = key;
}

bool scx_bpf_dsq_move_to_local(u64 id)
{
	struct dsq *dsq = find_dsq(id);

	require(context == IN_DISPATCH, __func__);
	for (u32 i = 0; i < dsq->threads.nr; i++) {
		struct thread *t = dsq->threads.at[i];

		effort.entries++;
		if (may_run_on(&t->task, here->id)) {
			dsq_remove(t);
			add_local(here, t, 0);
			return true;
		}
	}
	return false;
}

int bpf_iter_scx_dsq_new(struct bpf_iter_scx_dsq *it, u64 id, u64 flags)
{
	*(struct cursor *)it = (struct cursor){ .dsq = find_dsq(id), .began = nr_arrivals };
	return 0;
}

struct task_struct *bpf_iter_scx_dsq_next(struct bpf_iter_scx_dsq *it)
{
	struct cursor *cursor = (struct cursor *)it;
	const struct dsq *dsq = cursor->dsq;
	u32 i = cursor->has_moved ? index_after(dsq, cursor->key, cursor->order) : 0;

	for (; i < dsq->threads.nr; i++) {
		struct thread *t = dsq->threads.at[i];

		effort.entries++;
		if (llabs(t->dsq_order) > cursor->began)
			continue;
		cursor->key = t->dsq_key;
		cursor->order = t->dsq_order;
		cursor->has_moved = true;
		return &t->task;
	}
	return NULL;
}

void bpf_iter_scx_dsq_destroy(struct bpf_iter_scx_dsq *it)
{
}

void scx_bpf_dsq_move_set_vtime(struct bpf_iter_scx_dsq *it, u64 key)
{
	((struct cursor *)it)->new_key = key;
}

bool scx_bpf_dsq_move_vtime(struct bpf_iter_scx_dsq *it, struct task_struct *p, u64 id, u64 flags)
{
	const struct cursor *cursor = (struct cursor *)it;
	struct thread *t = thread_of(p);

	require(context == IN_DISPATCH, __func__);
	if (t->dsq != cursor->dsq)
		return false;
	dsq_remove(t);
	p->scx.dsq_vtime = cursor->new_key;
	dsq_add(find_dsq(id), t, true, flags);
	return true;
}
