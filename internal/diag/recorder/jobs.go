package recorder

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"stoker/internal/diag/diagnosis"
	"stoker/internal/diag/record"
	"stoker/internal/diag/stalls"
	"stoker/internal/diag/survey"
	"stoker/internal/diag/timeline"
	"stoker/policy"
)

const (
	// maxLaunchers of a job are followed, and maxOfUser threads of one user.
	maxLaunchers, maxOfUser = 4, timeline.MaxFollowed / 2
	// maxRecent stalls are remembered, to see them recur.
	maxRecent = 32
	// maxPinnedGap is the longest time between two searches for a job's pinned memory.
	maxPinnedGap = 5 * time.Minute
)

// job is one that is followed.
type job struct {
	record.Job
	launchers []uint32
	usesNCCL  bool

	tracker             stalls.Tracker
	firstLook, lastLook time.Duration
	writtenTo           time.Duration // the last look that an entry holds
	recent              []stalls.Stall
	ended               totals // of the windows that have ended
	// examples are the latest findings that were written down, by cause.
	examples map[diagnosis.Cause]record.Finding
	// latest are its last maxRecent stalls as they were written down. An entry keeps only the longest.
	latest []record.Stall
	// ongoing is the stall that was last written down, if it has yet to end.
	ongoing struct {
		since time.Duration
		at    int64
	}

	pinned      atomic.Pointer[map[int]uint64]
	isSearching atomic.Bool
	nextSearch  time.Duration
}

func (j *job) add(round []timeline.Look) {
	j.firstLook, j.lastLook = cmp.Or(j.firstLook, round[0].At), round[0].At
	j.tracker.Add(round)
}

// totals are of the looks at a job.
type totals struct{ seen, locked, memory, starved time.Duration }

func (t totals) plus(more stalls.Tally) totals {
	return totals{t.seen + more.Spent.Total(), t.locked + more.Locked, t.memory + more.Memory, t.starved + more.Spent[timeline.Loaders]}
}

func (t totals) since(then totals) totals {
	return totals{t.seen - then.seen, t.locked - then.locked, t.memory - then.memory, t.starved - then.starved}
}

func (j *job) totals() totals { return j.ended.plus(j.tracker.Peek().Tally) }

// findPinned searches aside, since a process can make that wait. A young job is searched more often.
func (j *job) findPinned(now time.Duration) {
	if now < j.nextSearch || !j.isSearching.CompareAndSwap(false, true) {
		return
	}
	j.nextSearch = now + min(max(j.lastLook-j.firstLook, minWindow), maxPinnedGap)
	go func(pid uint32) {
		j.pinned.Store(new(survey.Pinned(pid)))
		j.isSearching.Store(false)
	}(j.PID)
}

// complete adds what only the recorder knows of a job. fresh are the stalls that are not yet in recent.
func (j *job) complete(d *diagnosis.Job, t totals, fresh []stalls.Stall) {
	part := func(d time.Duration) float64 { return float64(d) / float64(max(t.seen, 1)) }
	d.Course = diagnosis.Course{
		Locked: part(t.locked), Memory: part(t.memory), Starved: part(t.starved),
		Stalls: slices.Concat(j.recent, fresh), Now: j.lastLook, IsWaiting: j.tracker.IsWaiting(), UsesNCCL: j.usesNCCL,
	}
	if pinned := j.pinned.Load(); pinned != nil {
		d.Pinned = *pinned
	}
}

// choose returns the jobs to follow from now on, with their launchers set. Those that are followed
// already have first claim, and keep their launchers when those lose the role: a job that has stopped
// calling the driver is just what is to be recorded.
func (r *Recorder) choose(members []timeline.Member, workloads map[uint32]policy.Workload) map[uint32]*job {
	launchers := map[uint32][]timeline.Member{}
	for _, m := range members {
		if _, isJob := workloads[m.Job]; isJob && m.Role == policy.RoleLauncher && m.PID == m.Job {
			launchers[m.Job] = append(launchers[m.Job], m)
		}
	}
	chosen, ofUser, all := map[uint32]*job{}, map[uint32]int{}, 0
	for _, pid := range slices.Concat(slices.Sorted(maps.Keys(r.jobs)), slices.Sorted(maps.Keys(launchers))) {
		workload, isJob := workloads[pid]
		if !isJob || chosen[pid] != nil {
			continue
		}
		j := r.update(r.jobs[pid], launchers[pid], workload)
		if n := len(j.launchers); n > 0 && all+n <= timeline.MaxFollowed && ofUser[j.UID]+n <= maxOfUser {
			chosen[pid], ofUser[j.UID], all = j, ofUser[j.UID]+n, all+n
		}
	}
	return chosen
}

// update returns a new job if j is nil, or was another process of the same id or owner.
func (r *Recorder) update(j *job, launchers []timeline.Member, workload policy.Workload) *job {
	if len(launchers) == 0 {
		j.launchers = slices.DeleteFunc(j.launchers, func(tid uint32) bool { return errors.Is(unix.Tgkill(int(j.PID), int(tid), 0), unix.ESRCH) })
		return j
	}
	slices.SortFunc(launchers, func(a, b timeline.Member) int {
		return cmp.Compare(max(b.EnteredAt, b.ReturnedAt, b.LaunchedAt), max(a.EnteredAt, a.ReturnedAt, a.LaunchedAt))
	})
	m := launchers[0]
	if j == nil || j.Born != int64(m.Born) || j.UID != m.UID {
		j = &job{Job: record.Job{PID: m.PID, Born: int64(m.Born), Parent: m.Parent, UID: m.UID}, examples: map[diagnosis.Cause]record.Finding{}}
	}
	if j.Workload != workload.Name {
		j.Workload = workload.Name
		j.Submitted, j.Name = r.Submitted(workload)
	}
	j.Comm, j.usesNCCL, j.launchers = m.ProcessComm, j.usesNCCL || m.UsesNCCL, nil
	for _, m := range launchers[:min(len(launchers), maxLaunchers)] {
		j.launchers = append(j.launchers, m.TID)
	}
	return j
}
