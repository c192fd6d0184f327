/* SPDX-License-Identifier: GPL-2.0 */
/* Rule 1: a thread's weight, from its nice level, cgroups, class, role and phase, and the floor. */
#pragma once

#include "load.h"

#define MIN_WEIGHT 64

static __always_inline bool is_per_cpu_kthread(struct task_struct *p)
{
	return p->flags & PF_KTHREAD && p->nr_cpus_allowed == 1;
}

static __always_inline u32 nice_weight(struct task_struct *p)
{
	u32 weight =
		p->policy == SCHED_IDLE ? SCHED_IDLE_WEIGHT : p->scx.weight * NICE_0_WEIGHT / 100;

	/* Others may be waiting for a lock that a kernel thread holds, whatever its nice level. */
	return p->flags & PF_KTHREAD ? max(weight, NICE_0_WEIGHT) : weight;
}

/* What the thread's whole job may multiply its weight by, in percent. */
static __always_inline u64 boost_percent(const struct policy *pol, const struct task_ctx *t)
{
	const struct identity *who = &t->identity;
	u64 most = pol->max_boost * 100;
	u64 boost = pol->roles[bounded(who->role, NR_ROLES)].boost;

	/* A child process that feeds nobody must not outweigh those that do. */
	if (who->kin == KIN_DESCENDANT)
		boost = min(boost, pol->roles[ROLE_LOADER].boost);
	boost = min(boost * pol->phases[bounded(t->phase, NR_PHASES)].weight_percent, most);
	boost = boost * pol->classes[bounded(who->tenant_class, NR_CLASSES)].share_percent / 100;
	/* The split by GPUs comes after the cap, which would level the jobs of a class. */
	return max(min(boost, most) * who->share_percent / 100, 100);
}

/* The weight of the job's launchers and proxies, or of its other threads, without @t's. */
static __always_inline u64 job_load_beside(const struct task_ctx *t, bool of_drivers)
{
	const struct job *job = lookup(jobs, t->identity.job);
	bool is_in = is_counted(t) && t->sched.loaded_job == t->identity.job &&
		     t->sched.loaded_driver == of_drivers;

	return job ? max(job->load[of_drivers] - (is_in ? t->sched.job_load : 0), 0) : 0;
}

/* The flattened weight of @weight, where @rivals competes with it inside the cgroup. */
static __always_inline u64 flatten(const struct standing *s, u64 weight, u64 rivals)
{
	return s->group ? s->weight * weight / (rivals + weight ?: 1) : weight << WEIGHT_SHIFT;
}

__noinline int set_weight(struct task_ctx *t, const struct standing *s)
{
	const struct policy *pol = get_policy();
	u64 nice, rivals, plain, drivers, helpers, extra, share;
	struct sched_state *sched;

	if (!t || !s || !pol)
		return 0;
	sched = &t->sched;
	nice = sched->nice_weight;
	rivals = since(is_counted(t) ? sched->group_load : 0, s->load);
	sched->wanted_load = nice;
	plain = max(flatten(s, nice, rivals + s->unseen_load), MIN_WEIGHT);

	if (!sched->is_boosted) {
		share = pol->classes[bounded(t->identity.tenant_class, NR_CLASSES)].share_percent;
		share = min(share, sched->is_idle_class ? 100 : pol->max_boost * 100);
		sched->weight = max(plain * share / 100, MIN_WEIGHT);
		return 0;
	}

	/* Launchers and proxies split one boost, the rest another: more threads earn no more. */
	drivers = job_load_beside(t, true);
	helpers = job_load_beside(t, false);
	extra = (boost_percent(pol, t) - 100) * nice / 100 * nice /
		((drives_gpu(t) ? drivers : helpers) + nice);
	if (t->identity.is_strict || (s->meets_set_weight && !t->identity.overrides_weights)) {
		sched->wanted_load = nice + extra;
		sched->weight = max(flatten(s, nice + extra, rivals + s->unseen_load), MIN_WEIGHT);
	} else {
		/* The boost multiplies what the job would get if it were one thread. */
		sched->weight =
			plain + flatten(s, nice, since(drivers + helpers, rivals)) * extra / nice;
	}
	return 0;
}

static __always_inline bool is_load_stale(const struct task_ctx *t)
{
	const struct sched_state *s = &t->sched;

	return s->loaded_job != (s->is_boosted ? t->identity.job : 0) ||
	       s->queue_load != s->weight || s->loaded_driver != drives_gpu(t) ||
	       s->job_load != s->nice_weight || (s->group && s->group_load != s->wanted_load);
}

/* What @weight must be raised to for the unboosted work in queue @id to have its floor. */
static __always_inline u64 floor_in(u32 id, u64 weight, u64 percent)
{
	const struct queue *q = queue(id);
	u64 owed = max(q->load[1], 0) * percent / (100 - percent ?: 1);
	u64 others = max((u64)max(q->load[0], 0), weight) ?: 1;

	return owed > others ? weight * ((owed << WEIGHT_SHIFT) / others) >> WEIGHT_SHIFT : weight;
}

__noinline int apply_floor(struct task_ctx *t)
{
	const struct policy *pol = get_policy();
	u64 weight, debt;

	if (!t || !pol)
		return 0;
	weight = t->sched.weight;
	if (!t->sched.is_boosted)
		weight = max(floor_in(LLC_QUEUE(t->sched.llc), weight, pol->other_floor_percent),
			     floor_in(t->sched.queue, weight, pol->other_floor_percent));
	/* A lead is an amount of CPU time, so the debt that it covers must stay one. */
	debt = t->sched.has_lead ? since(queue(t->sched.queue)->clock, t->sched.vtime) : 0;
	if (debt && weight != t->sched.floored_weight)
		t->sched.vtime += debt * t->sched.floored_weight / (weight ?: 1) - debt;
	t->sched.floored_weight = weight;
	return 0;
}

/* The time that @t has run or queued since it was last weighed. */
static __always_inline u64 take_demand(struct task_ctx *t)
{
	u64 last = t->sched.demand_ns;

	t->sched.demand_ns = t->cpu_ns + t->runqueue_ns + 1;
	return last ? t->sched.demand_ns - last : 0;
}

__noinline int weigh(struct task_struct *p __trusted, struct task_ctx *t, u64 now)
{
	const struct policy *pol = get_policy();
	struct standing s = { .now = now };
	bool was_counted;

	if (!t || !pol)
		return 0;
	if (is_identity_stale(t, now))
		classify(p, t, now);
	s.demand_ns = take_demand(t);
	if (pol->cgroup_limits)
		find_standing(p, &s);

	was_counted = is_counted(t);
	if (s.group != t->sched.group)
		leave_load(t);
	t->sched.group = s.group;
	t->sched.limit = s.limit;
	t->sched.may_roam = true;
	t->sched.task_group = task_group_of(p);
	t->sched.nice_weight = nice_weight(p);
	t->sched.weighed_at = t->judged_at;
	t->sched.latency = pol->classes[bounded(t->identity.tenant_class, NR_CLASSES)].latency;
	t->sched.is_idle_class = s.is_idle || p->policy == SCHED_IDLE;
	t->sched.is_boosted = t->identity.role != ROLE_OTHER && t->identity.is_active &&
			      !t->sched.is_idle_class && t->sched.latency != LATENCY_BATCH;
	t->sched.has_lead = drives_gpu(t) || is_per_cpu_kthread(p);
	set_weight(t, &s);

	if (was_counted) {
		if (is_load_stale(t))
			leave_load(t);
		join_load(t);
	}
	return apply_floor(t);
}

static __always_inline void keep_weighed(struct task_struct *p, struct task_ctx *t, u64 now)
{
	if (is_identity_stale(t, now) || t->sched.weighed_at != t->judged_at ||
	    t->sched.nice_weight != nice_weight(p) || t->sched.task_group != task_group_of(p))
		weigh(p, t, now);
}
