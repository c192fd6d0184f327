package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"stoker/internal/diag/diagnosis"
	"stoker/internal/diag/history"
	"stoker/internal/diag/record"
	"stoker/internal/diag/stalls"
	"stoker/internal/diag/timeline"
)

const (
	// writeGap is how long a window that has ended waits to be stored. An entry is no longer.
	writeGap = time.Minute
	// An entry keeps the maxStalls longest.
	maxStalls = 6
	// maxUnwritten entries wait for a disk that is full. Then the oldest go.
	maxUnwritten = 2048
)

// entry writes down one window of a job.
func (j *job) entry(from time.Duration, w stalls.Window, forOwner, forRoot diagnosis.Report, toWall func(time.Duration) int64) record.Entry {
	segment := record.Segment{At: toWall(from), Length: max((j.lastLook - from).Milliseconds(), 1)}
	for activity, d := range w.Spent {
		segment.Spent[activity] = d.Milliseconds()
	}
	if len(forRoot.GPUs) > 0 {
		j.GPUs = forRoot.GPUs
	}
	e, longest := record.Entry{Job: j.Job}, map[diagnosis.Cause]record.Stall{}
	for _, s := range forRoot.Stalls {
		// Its time is its identity, and the clocks may drift apart while it goes on.
		if j.ongoing.since != s.At {
			j.ongoing.since, j.ongoing.at = s.At, toWall(s.At)
		}
		stall := record.Stall{
			At: j.ongoing.at, Length: s.Length.Milliseconds(), Lost: s.Lost.Milliseconds(), Cause: string(s.Cause),
			Activity: s.Activity.String(), SleptIn: s.SleptIn, Ranks: s.Ranks, IsOngoing: s.IsOngoing,
		}
		if s.Activity == timeline.Queued && s.Rival.PID != 0 {
			stall.Rival = &record.Rival{PID: s.Rival.PID, UID: s.Rival.UID, Comm: s.Rival.Comm}
		}
		if stall.Lost > longest[s.Cause].Lost {
			longest[s.Cause] = stall
		}
		if e.Stalls = append(e.Stalls, stall); !s.IsOngoing {
			segment.Stalls++
		}
	}
	j.latest = supersede(j.latest, e.Stalls, isSameStall)
	j.latest = j.latest[max(len(j.latest)-maxRecent, 0):]
	// The figures are root's, since other users' jobs may share the GPU's loss.
	for _, f := range forRoot.Findings {
		if segment.Lost == nil {
			segment.Lost = map[string]int64{}
		}
		lost := int64(1000 * f.Lost * forRoot.Seconds)
		segment.Lost[string(f.Cause)] += lost
		worst := longest[f.Cause]
		example := record.Finding{At: max(segment.At, worst.At), Cause: string(f.Cause), Weight: cmp.Or(worst.Lost, lost), Evidence: f.Evidence}
		at := slices.IndexFunc(forOwner.Findings, func(own diagnosis.Finding) bool { return own.Cause == f.Cause })
		if at < 0 {
			continue
		}
		if own := forOwner.Findings[at]; own.Evidence != f.Evidence {
			example.Evidence, example.ForRoot = own.Evidence, f.Evidence
		}
		example.Advice = forOwner.Findings[at].Advice
		// Words take most of the room, so they are repeated only now and then, or for a worse case.
		last := j.examples[f.Cause]
		if age := example.At - last.At; age < 0 || age > history.ExampleReach.Milliseconds() || example.Weight > last.Weight*11/10 {
			j.examples[f.Cause], e.Findings = example, append(e.Findings, example)
		}
	}
	e.Segments = []record.Segment{segment}
	return e
}

// journal gathers windows into entries, and has them stored.
type journal struct {
	store *record.Store
	// unwritten are never changed in place, so a view can share them.
	unwritten             []record.Entry
	nextWrite, nextExpiry time.Duration
	failure               error
}

// add joins an entry of one segment to its job's last, if it follows that closely.
func (j *journal) add(e record.Entry) {
	for i, last := range slices.Backward(j.unwritten) {
		if last.Job.PID != e.Job.PID || last.Job.Born != e.Job.Born || last.Job.UID != e.Job.UID {
			continue
		}
		if age := e.Segments[0].At - last.Segments[0].At; age >= 0 && age < writeGap.Milliseconds() {
			j.unwritten = slices.Delete(j.unwritten, i, i+1)
			e.Segments = slices.Concat(last.Segments, e.Segments)
			e.Stalls = supersede(last.Stalls, e.Stalls, isSameStall)
			e.Findings = supersede(last.Findings, e.Findings, func(a, b record.Finding) bool { return a.Cause == b.Cause })
		}
		break
	}
	slices.SortStableFunc(e.Stalls, func(a, b record.Stall) int { return cmp.Compare(b.Lost, a.Lost) })
	e.Stalls = e.Stalls[:min(len(e.Stalls), maxStalls)]
	j.unwritten = append(j.unwritten[max(len(j.unwritten)-maxUnwritten+1, 0):], e)
}

func isSameStall(a, b record.Stall) bool { return a.At == b.At }

func supersede[T any](old, fresh []T, same func(a, b T) bool) []T {
	old = slices.DeleteFunc(slices.Clone(old), func(a T) bool { return slices.ContainsFunc(fresh, func(b T) bool { return same(a, b) }) })
	return append(old, fresh...)
}

// tend writes and expires when it is time to. It returns the last write's failure until one succeeds.
func (j *journal) tend(now time.Duration, today time.Time, s Settings) (err error) {
	if now >= j.nextExpiry {
		j.nextExpiry = now + time.Hour
		err = errors.Join(j.store.Expire(today.Add(-s.Keep)), j.store.Shrink(s.MaxSize))
	}
	if now >= j.nextWrite {
		j.nextWrite = now + writeGap - time.Second // so that it falls on a beat
		j.failure = j.write(s)
	}
	return errors.Join(err, j.failure)
}

func (j *journal) write(s Settings) (err error) {
	if len(j.unwritten) == 0 {
		return nil
	}
	if j.unwritten, err = j.store.Append(j.unwritten); err != nil {
		err = fmt.Errorf("store the record: %w", err)
		// They come back in no order, and add drops the first.
		slices.SortStableFunc(j.unwritten, func(a, b record.Entry) int { return cmp.Compare(a.Segments[0].At, b.Segments[0].At) })
	}
	return errors.Join(err, j.store.Shrink(s.MaxSize))
}
