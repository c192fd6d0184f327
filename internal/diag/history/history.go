// Package history sums up the flight recorder's entries. It has no I/O and no clock, and its memory
// does not grow with the record.
package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"stoker/internal/diag/record"
)

const (
	// ExampleReach is how long an example of a cause stands for its later occurrences.
	ExampleReach = 10 * time.Minute
	// MaxPoints bounds a timeline.
	MaxPoints = 300

	// Of the jobs that lost most, maxJobs are shown. Past maxCandidates, the lesser half is forgotten.
	maxJobs, maxCandidates = 64, 8192
	maxStalls              = 20
	minStep                = 1000 // ms
)

// Query chooses a time and jobs.
type Query struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// PID is a job's process or its parent, and Job an id in the queue. 0 is any.
	PID uint32 `json:"pid"`
	Job uint64 `json:"job"`
	// Points is the most that a timeline has.
	Points int `json:"points"`
}

type jobKey struct {
	pid, uid uint32
	born     int64
}

func keyOf(j *record.Job) jobKey { return jobKey{j.PID, j.UID, j.Born} }

// span is in the record's milliseconds.
type span struct{ from, to int64 }

func spanOf(s *record.Segment) span { return span{s.At, s.At + s.Length} }

func (s span) within(t span) span { return span{max(s.from, t.from), min(s.to, t.to)} }

func (s span) length() int64 { return max(s.to-s.from, 0) }

func (s span) distance(at int64) int64 { return max(s.from-at, at-s.to, 0) }

func (s span) union(t span) span {
	if s.length() == 0 {
		return t
	}
	return span{min(s.from, t.from), max(s.to, t.to)}
}

// partOf is how much of a segment falls in the span.
func (s span) partOf(segment *record.Segment) float64 {
	return float64(s.within(spanOf(segment)).length()) / float64(max(segment.Length, 1))
}

type candidate struct {
	jobKey
	span
	lost float64
}

// Summarize answers a query for a user. It goes through the entries twice: to choose the jobs, and to sum them up.
func Summarize(q Query, viewer uint32, each func(visit func(*record.Entry)) error) (Summary, error) {
	s := Summary{Since: q.Since, Until: q.Until, Jobs: []Job{}}
	asked := span{q.Since.UnixMilli(), q.Until.UnixMilli()}
	candidates, lost := map[jobKey]candidate{}, map[string]float64{}
	keep := func(n int) {
		for _, c := range ranked(candidates)[min(n, len(candidates)):] {
			delete(candidates, c.jobKey)
			s.Omitted++
		}
	}
	err := each(func(e *record.Entry) {
		if j := &e.Job; viewer != 0 && viewer != j.UID || q.PID != 0 && q.PID != j.PID && q.PID != j.Parent || q.Job != 0 && q.Job != j.Submitted {
			return
		}
		c := candidates[keyOf(&e.Job)]
		for i := range e.Segments {
			if part := asked.partOf(&e.Segments[i]); part > 0 {
				c.jobKey, c.span = keyOf(&e.Job), c.union(asked.within(spanOf(&e.Segments[i])))
				c.lost += addLost(lost, &e.Segments[i], part*gpusOf(&e.Job))
				candidates[c.jobKey] = c
			}
		}
		if len(candidates) > maxCandidates {
			keep(maxCandidates / 2)
		}
	})
	if s.Causes = rankCauses(lost); err != nil || len(candidates) == 0 {
		return s, err
	}

	keep(maxJobs)
	var axis span
	for _, c := range candidates {
		axis = axis.union(c.span)
	}
	points := int64(min(max(q.Points, 1), MaxPoints))
	step := max((axis.length()+points-1)/points, minStep)
	s.From, s.To, s.Step = time.UnixMilli(axis.from), time.UnixMilli(axis.to), seconds(step)
	sums := map[jobKey]*jobSum{}
	for key := range candidates {
		sums[key] = &jobSum{viewer: viewer, axis: axis, step: step, points: make([]sum, (axis.length()+step-1)/step), examples: map[string]record.Finding{}}
	}
	err = each(func(e *record.Entry) {
		if sum := sums[keyOf(&e.Job)]; sum != nil {
			sum.add(e)
		}
	})
	for _, c := range ranked(candidates) {
		sums[c.jobKey].trim(lost)
		s.Jobs = append(s.Jobs, sums[c.jobKey].job(c.span))
	}
	slices.SortStableFunc(s.Jobs, func(a, b Job) int { return cmp.Compare(b.LostSeconds, a.LostSeconds) })
	s.Causes = rankCauses(lost)
	return s, err
}

// ranked puts first those that lost most, and of equals the latest.
func ranked(candidates map[jobKey]candidate) []candidate {
	return slices.SortedFunc(maps.Values(candidates), func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.lost, a.lost), cmp.Compare(b.to, a.to), cmp.Compare(a.pid, b.pid), cmp.Compare(a.born, b.born))
	})
}

func gpusOf(j *record.Job) float64 { return float64(max(len(j.GPUs), 1)) }

func seconds(ms int64) float64 { return float64(ms) / 1000 }

// addLost adds a multiple of a segment's losses to seconds by cause, and returns their sum.
func addLost(lost map[string]float64, s *record.Segment, factor float64) float64 {
	var all int64
	for cause, ms := range s.Lost {
		lost[cause] += factor * seconds(ms)
		all += ms
	}
	return factor * seconds(all)
}

func rankCauses(lost map[string]float64) []Cause {
	causes := []Cause{}
	for cause, s := range lost {
		causes = append(causes, Cause{Cause: cause, LostSeconds: s})
	}
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.LostSeconds, a.LostSeconds), cmp.Compare(a.Cause, b.Cause))
	})
	return causes
}
