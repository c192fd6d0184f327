package history

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"stoker/internal/diag/record"
)

func summarize(q Query, viewer uint32, entries []record.Entry) Summary {
	s, _ := Summarize(q, viewer, func(visit func(*record.Entry)) error {
		for i := range entries {
			visit(&entries[i])
		}
		return nil
	})
	return s
}

func TestTwoHalvesOfATimeAddUpToIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOf(rapid.Custom(func(t *rapid.T) record.Entry {
			pid, length := rapid.Uint32Range(1, 4).Draw(t, "pid"), rapid.Int64Range(1, 20000).Draw(t, "length")
			return record.Entry{Job: record.Job{PID: pid, UID: pid % 2, GPUs: make([]int, pid/2)}, Segments: []record.Segment{{
				At: rapid.Int64Range(0, 1e6).Draw(t, "at"), Length: length, Spent: [8]int64{length},
				Lost: map[string]int64{rapid.SampledFrom([]string{"a", "b"}).Draw(t, "cause"): rapid.Int64Range(0, length).Draw(t, "lost")},
			}}}
		})).Draw(t, "entries")
		viewer, middle := rapid.Uint32Range(0, 1).Draw(t, "viewer"), rapid.Int64Range(1, 1e6).Draw(t, "middle")
		lost := func(from, to int64) (sum float64) {
			s := summarize(Query{Since: time.UnixMilli(from), Until: time.UnixMilli(to), Points: rapid.IntRange(-1, 400).Draw(t, "points")}, viewer, entries)
			for i, j := range s.Jobs {
				var drawn float64
				for _, p := range j.Timeline {
					drawn += p.Lost * p.Seconds * float64(max(len(j.GPUs), 1))
				}
				if sum += j.LostSeconds; math.Abs(drawn-j.LostSeconds) > 1e-3 || len(j.Timeline) > MaxPoints || i > 0 && j.LostSeconds > s.Jobs[i-1].LostSeconds+1e-6 {
					t.Fatalf("the timeline holds %v s, or the order is wrong: %+v", drawn, s)
				}
			}
			return sum
		}
		var want float64
		for _, e := range entries {
			if viewer == 0 || viewer == e.Job.UID {
				want += seconds(e.Segments[0].Lost["a"]+e.Segments[0].Lost["b"]) * gpusOf(&e.Job)
			}
		}
		if got := lost(0, middle) + lost(middle, 2e6); math.Abs(got-want) > 1e-6 {
			t.Fatalf("got %v s, want %v", got, want)
		}
	})
}

func TestAJobLosesNoMoreTimeThanItHad(t *testing.T) {
	late := record.Entry{Job: record.Job{PID: 1, GPUs: []int{0, 1}}, Segments: []record.Segment{
		{At: 10000, Length: 10000}, {At: 20000, Length: 10000, Lost: map[string]int64{"hung": 20000}},
	}}
	for since, want := range map[int64]float64{10000: 40, 15000: 30, 25000: 10} {
		s := summarize(Query{Since: time.UnixMilli(since), Until: time.UnixMilli(1e6)}, 0, []record.Entry{late})
		if j := s.Jobs[0]; j.LostSeconds != want || j.Causes[0].LostSeconds != want || s.Causes[0].LostSeconds != want {
			t.Errorf("since %d: want %v s lost in %+v", since, want, s)
		}
	}
}

func TestOfManyJobsTheWorstAreShown(t *testing.T) {
	var entries []record.Entry
	for pid := range uint32(3 * maxCandidates) {
		job := record.Job{PID: pid + 10, Parent: pid%2 + 1, Submitted: uint64(pid)}
		entries = append(entries, record.Entry{Job: job, Segments: []record.Segment{{At: 1, Length: 1e5, Lost: map[string]int64{"a": int64(3*maxCandidates - pid)}}}})
	}
	for q, want := range map[Query][3]int{
		{}: {10, maxJobs, len(entries) - maxJobs}, {PID: 2}: {11, maxJobs, len(entries)/2 - maxJobs}, {PID: 9000}: {9000, 1, 0}, {Job: 9000}: {9010, 1, 0},
	} {
		q.Since, q.Until = time.UnixMilli(0), time.UnixMilli(1e6)
		if s := summarize(q, 0, entries); [3]int{int(s.Jobs[0].PID), len(s.Jobs), s.Omitted} != want {
			t.Errorf("%+v: the first is %d, of %d and %d more; want %v", q, s.Jobs[0].PID, len(s.Jobs), s.Omitted, want)
		}
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 12, 30, 9, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"8h": "12-30 01:00", "8H": "12-30 01:00", " 90 m ago\r\n": "12-30 07:30", "-1h": "12-30 08:00", "2d": "12-28 09:00", "1d12h": "12-28 21:00", "now": "12-30 09:00",
		"03:00": "12-30 03:00", "3:00": "12-30 03:00", "23:15:00": "12-29 23:15", "2026-12-25": "12-25 00:00", "2026-12-25 03:00": "12-25 03:00",
		"2026-12-25t03:00:00z": "12-25 04:00", "": "", "8": "", "d": "", "1d-2h": "", "25:00": "", "yesterday": "", "9999d2562047h": "",
	} {
		if got, err := ParseTime(text, now); (err != nil) != (want == "") || err == nil && got.In(now.Location()).Format("01-02 15:04") != want {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, want)
		}
	}
}
