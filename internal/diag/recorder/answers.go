package recorder

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"stoker/internal/api"
	"stoker/internal/diag/diagnosis"
	"stoker/internal/diag/history"
	"stoker/internal/diag/record"
	"stoker/policy"
)

// History sums up the caller's jobs, or for root all of them.
func (r *Recorder) History(ctx context.Context, request api.PastRequest) (s history.Summary, err error) {
	caller, q := api.CallerOf(ctx), history.Query(request)
	if err := request.Check(); err != nil {
		return s, err
	}
	if !caller.IsRoot() {
		done, err := r.readers.Enter(ctx)
		if err != nil {
			return s, err
		}
		defer done()
	}
	view, note := r.view(caller, q)
	var unreadable int
	s, err = history.Summarize(q, caller.UID, func(visit func(*record.Entry)) (err error) {
		unreadable, err = view.Each(ctx, visit)
		return err
	})
	if note != "" {
		s.Notes = append(s.Notes, note)
	}
	if unreadable > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("Files of the record that are damaged or of a later version: %d. Up to an hour is missing for each.", unreadable))
	}
	return s, err
}

func (r *Recorder) view(caller api.Caller, q history.Query) (view record.View, note string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Short windows are judged less well, so one who has no job in this one cannot end it.
	r.catchUp(slices.ContainsFunc(slices.Collect(maps.Values(r.jobs)), func(j *job) bool { return caller.MaySee(j.UID) }))
	switch {
	case !r.settings.Enabled:
		note = "The flight recorder is off; recorder.enabled in the configuration turns it on."
	case r.trouble != nil:
		// Its words may hold the path of another user's file.
		note = "The flight recorder has failed, so the record may have gaps; the daemon's log says why."
	}
	inMemory := slices.Clone(r.journal.unwritten)
	for _, j := range r.jobs {
		inMemory = append(inMemory, record.Entry{Job: j.Job, Stalls: j.latest})
	}
	return r.journal.store.View(caller.MaySee, q.Since.Add(-history.ExampleReach-writeGap), q.Until.Add(writeGap), inMemory), note
}

func (r *Recorder) catchUp(isRead bool) {
	if err := r.pass(true, isRead); err != nil {
		r.report(err)
	}
}

// Stuck returns the main thread of each job that is in a stall. After a time without a call to the
// driver, nothing else says that it is a job.
func (r *Recorder) Stuck() (tasks []policy.Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp(false)
	for pid, j := range r.jobs {
		if _, found := j.tracker.Ongoing(); found {
			tasks = append(tasks, policy.Task{TID: pid, PID: pid, Job: pid, UID: j.UID, Comm: j.Comm})
		}
	}
	return tasks
}

// Follow is for a watch that begins now. It returns what completes the watch's jobs at its end.
func (r *Recorder) Follow() func(*diagnosis.Observation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp(false)
	before := map[*job]totals{}
	for _, j := range r.jobs {
		before[j] = j.totals()
	}
	return func(o *diagnosis.Observation) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.catchUp(false)
		for j, then := range before {
			at := slices.IndexFunc(o.Jobs, func(d diagnosis.Job) bool { return d.PID == j.PID && d.UID == j.UID })
			if at < 0 {
				continue
			}
			// Of the stalls, a watch is charged only one that goes on: the shares of its time hold the others.
			fresh := slices.Clone(j.tracker.Peek().Stalls)
			for i := range fresh {
				fresh[i].Fresh = 0
			}
			if s, found := j.tracker.Ongoing(); found && !o.Jobs[at].HasEnded {
				s.Fresh = min(s.Lost, o.Window)
				fresh = append(fresh, s)
			}
			j.complete(&o.Jobs[at], j.totals().since(then), fresh)
		}
	}
}

// losses has a lock of its own, so that a scrape never waits for the disk.
type losses struct {
	mu    sync.Mutex
	byGPU map[string]map[string]float64
}

func (l *losses) add(e record.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byGPU == nil {
		l.byGPU = map[string]map[string]float64{}
	}
	for i := range max(len(e.Job.GPUs), 1) {
		gpu := "unknown"
		if len(e.Job.GPUs) > 0 {
			gpu = strconv.Itoa(e.Job.GPUs[i])
		}
		// A counter that began above zero would hide its first loss from a rate.
		if l.byGPU[gpu] == nil {
			l.byGPU[gpu] = map[string]float64{}
			for _, cause := range diagnosis.Causes {
				l.byGPU[gpu][string(cause)] = 0
			}
		}
		for cause, ms := range e.Segments[0].Lost {
			l.byGPU[gpu][cause] += float64(ms) / 1000
		}
	}
}

// Losses returns the seconds that each GPU has lost to each cause since the daemon started.
func (r *Recorder) Losses() map[string]map[string]float64 {
	r.losses.mu.Lock()
	defer r.losses.mu.Unlock()
	all := map[string]map[string]float64{}
	for gpu, byCause := range r.losses.byGPU {
		all[gpu] = maps.Clone(byCause)
	}
	return all
}
