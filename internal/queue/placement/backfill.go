package placement

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// backfill lends what is kept for waiting jobs to those that are sure to give it back in time.
type backfill struct {
	// holders are the ordinary jobs that run or are about to.
	holders []*Running
	// The head is the first job that waits. horizon is when it can start at the latest, and due is where.
	hasHead bool
	horizon time.Duration
	due     gpuSet
}

// mayBackfill reports whether the job fits now, and will have ended when the head can start.
func (p *planner) mayBackfill(job *Job) bool {
	return job.Limit != 0 && job.Limit <= p.horizon && !p.node.MemoryClosed && p.fits(job)
}

// startOf returns how long the job waits if the holders run to their limits, and the GPUs that have room for it then.
// Both are 0 if the job waits for one that has no limit: a wait that may end at any moment has nothing to lend.
func startOf(node *Node, job *Job, holders []*Running) (wait time.Duration, due gpuSet) {
	ends := func(r *Running) time.Duration { return cmp.Or(r.Limit, math.MaxInt64) }
	slices.SortFunc(holders, func(a, b *Running) int { return cmp.Compare(ends(b), ends(a)) })
	// Going back in time from an empty node, the first holder that leaves no room is the one awaited.
	then := newLedger(node)
	for _, r := range holders {
		due = then.roomy(job)
		if then.hold(&r.Job, r.On, r.Sharing); then.fits(job) {
			continue
		}
		if r.Limit == 0 {
			break
		}
		return r.Limit, due
	}
	return 0, 0
}
