package history

import (
	"cmp"
	"slices"
	"time"

	"stoker/internal/diag/record"
	"stoker/internal/diag/timeline"
)

// sum adds up parts of slices, in seconds.
type sum struct {
	seconds, allLost float64
	spent            [timeline.NumActivities]float64
	lost             map[string]float64
}

func (s *sum) add(segment *record.Segment, part, gpus float64) {
	if s.lost == nil {
		s.lost = map[string]float64{}
	}
	s.seconds += part * seconds(segment.Length)
	s.allLost += addLost(s.lost, segment, part*gpus)
	for activity, ms := range segment.Spent {
		s.spent[activity] += part * seconds(ms)
	}
}

func (s *sum) division() Division {
	d := Division{Seconds: s.seconds, Time: map[string]float64{}}
	var all float64
	for _, spent := range s.spent {
		all += spent
	}
	for activity, spent := range s.spent {
		if spent > 0 {
			d.Time[timeline.Activity(activity).String()] = spent / all
		}
	}
	return d
}

// jobSum gathers one job's entries.
type jobSum struct {
	viewer uint32
	axis   span
	step   int64

	latest     record.Job
	whole      sum
	gpuSeconds float64
	points     []sum
	nrStalls   int
	stalls     []record.Stall
	examples   map[string]record.Finding
}

func (j *jobSum) add(e *record.Entry) {
	j.latest = e.Job
	for i := range e.Segments {
		segment := &e.Segments[i]
		inside, part := j.axis.within(spanOf(segment)), j.axis.partOf(segment)
		if part == 0 {
			continue
		}
		j.whole.add(segment, part, gpusOf(&e.Job))
		j.gpuSeconds += seconds(inside.length()) * gpusOf(&e.Job)
		j.nrStalls += segment.Stalls
		for at := (inside.from - j.axis.from) / j.step; j.axis.from+at*j.step < inside.to; at++ {
			from := j.axis.from + at*j.step
			j.points[at].add(segment, inside.within(span{from, from + j.step}).partOf(segment), 1)
		}
	}
	for _, s := range e.Stalls {
		if j.axis.within(span{s.At, s.At + s.Length}).length() > 0 {
			j.addStall(s)
		}
	}
	for _, f := range e.Findings {
		// The worst of the time is best, and failing that the nearest.
		best, has := j.examples[f.Cause]
		if !has || cmp.Or(cmp.Compare(j.axis.distance(f.At), j.axis.distance(best.At)), cmp.Compare(best.Weight, f.Weight)) < 0 {
			j.examples[f.Cause] = f
		}
	}
}

func (j *jobSum) addStall(s record.Stall) {
	if at := slices.IndexFunc(j.stalls, func(t record.Stall) bool { return t.At == s.At }); at < 0 {
		j.stalls = append(j.stalls, s)
	} else if s.Length > j.stalls[at].Length || !s.IsOngoing {
		j.stalls[at] = s
	}
	slices.SortStableFunc(j.stalls, func(a, b record.Stall) int { return cmp.Compare(b.Lost, a.Lost) })
	j.stalls = j.stalls[:min(len(j.stalls), maxStalls)]
}

// trim takes from the job's losses, and from all, what cannot have been lost in its time. A stall is
// charged once it is known, so the first slices can have losses from before.
func (j *jobSum) trim(all map[string]float64) {
	if j.whole.allLost <= j.gpuSeconds {
		return
	}
	excess := 1 - j.gpuSeconds/j.whole.allLost
	for cause, lost := range j.whole.lost {
		j.whole.lost[cause], all[cause] = lost-excess*lost, all[cause]-excess*lost
	}
	j.whole.allLost = j.gpuSeconds
}

func (j *jobSum) job(recorded span) Job {
	job := Job{
		PID: j.latest.PID, UID: j.latest.UID, Comm: j.latest.Comm, Workload: j.latest.Workload,
		Submitted: j.latest.Submitted, Name: j.latest.Name, GPUs: append([]int{}, j.latest.GPUs...),
		From: time.UnixMilli(recorded.from), To: time.UnixMilli(recorded.to), Division: j.whole.division(),
		GPUSeconds: j.gpuSeconds, LostSeconds: j.whole.allLost, Causes: rankCauses(j.whole.lost),
		StallCount: max(j.nrStalls, len(j.stalls)), Stalls: []Stall{},
	}
	for i := range job.Causes {
		if c := &job.Causes[i]; j.examples[c.Cause].At != 0 {
			f := j.examples[c.Cause]
			if c.At, c.Evidence, c.Advice = time.UnixMilli(f.At), f.Evidence, f.Advice; j.viewer == 0 {
				c.Evidence = cmp.Or(f.ForRoot, f.Evidence)
			}
		}
	}
	for _, s := range j.stalls {
		stall := Stall{
			At: time.UnixMilli(s.At), Seconds: seconds(s.Length), LostSeconds: seconds(s.Lost), Cause: s.Cause,
			Activity: s.Activity, SleptIn: s.SleptIn, Ranks: s.Ranks, IsOngoing: s.IsOngoing,
		}
		if r := s.Rival; r != nil {
			if stall.Rival = new(Rival); j.viewer == 0 || j.viewer == r.UID {
				*stall.Rival = Rival{r.PID, r.Comm}
			}
		}
		job.Stalls = append(job.Stalls, stall)
	}
	job.Timeline = j.timeline()
	return job
}

// timeline moves what was charged late back to the points before, where it was lost.
func (j *jobSum) timeline() []Point {
	points := make([]Point, len(j.points))
	var excess float64
	var cause string
	for i, p := range slices.Backward(j.points) {
		if p.allLost > excess {
			cause = rankCauses(p.lost)[0].Cause
		}
		lost := min(p.allLost+excess, p.seconds)
		if points[i].Division, excess = p.division(), p.allLost+excess-lost; lost > 1e-6 {
			points[i].Lost, points[i].Cause = lost/p.seconds, cause
		}
	}
	return points
}
