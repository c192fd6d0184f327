package recorder

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/diag/diagnosis"
	"stoker/internal/diag/history"
	"stoker/internal/diag/record"
	"stoker/internal/diag/timeline"
	"stoker/internal/wake"
)

func TestAShortStallOutlivesItsJobAndTheDaemon(t *testing.T) {
	for seed := range uint64(100) {
		w := newWorld(t, seed)
		kernel := w.between(5*ms, 150*ms)
		step := func(time.Duration) []act { return []act{running(2 * ms), syncing(kernel)} }
		w.add(owner, every(time.Hour, step, doing(200*ms, nap)))
		w.add(owner, every(time.Hour, step, syncing(200*ms+kernel)))
		_, began := w.Now()
		w.run(time.Minute)
		w.launchers = nil
		w.run(10 * time.Minute)
		w.start() // with no Close, as after a kill
		s := w.ask(owner)
		if len(s.Jobs) != 2 || len(s.Jobs[0].Stalls) != 1 || len(s.Jobs[1].Stalls) != 1 {
			t.Fatalf("seed %d: got %+v", seed, s)
		}
		slices.SortFunc(s.Jobs, func(a, b history.Job) int { return cmp.Compare(a.PID, b.PID) })
		own, peers := s.Jobs[0].Stalls[0], s.Jobs[1].Stalls[0]
		if own.LostSeconds < 0.14 || own.LostSeconds > 0.24 || own.SleptIn != "clock_nanosleep" || own.Cause != "stall" || own.At.Sub(began.Add(10*time.Second)).Abs() > time.Second/2 ||
			peers.Cause != "straggler-rank" || !slices.Equal(peers.Ranks, []uint32{firstPID}) {
			t.Errorf("seed %d: got %+v and %+v", seed, own, peers)
		}
	}
}

// "why" asks for the stalls in which it has just sampled a job's code.
func TestTheLatestStallsAreListedThoughOthersWereLonger(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(t, seed)
		step := func(time.Duration) []act { return []act{running(2 * ms), syncing(12 * ms)} }
		w.add(owner, every(2*time.Second, step, running(280*ms)))
		w.run(w.between(30*time.Second, 150*time.Second))
		_, began := w.Now()
		w.run(9 * time.Second)
		_, now := w.Now()
		ask := func(uid uint32) []history.Job {
			s, err := w.History(api.WithCaller(t.Context(), api.Caller{UID: uid}), api.PastRequest{Since: began, Until: now})
			if err != nil {
				t.Fatal(err)
			}
			return s.Jobs
		}
		if jobs := ask(owner); len(jobs) != 1 || len(jobs[0].Stalls) < 3 || len(jobs[0].Stalls) > 5 {
			t.Errorf("seed %d: got %+v", seed, jobs)
		}
		if jobs := ask(owner + 1); len(jobs) > 0 {
			t.Errorf("seed %d: another user sees %+v", seed, jobs)
		}
	}
}

func TestALongWaitIsNotNamedAfterASmallPartOfIt(t *testing.T) {
	w := newWorld(t, 1)
	step := func(time.Duration) []act { return []act{running(2 * ms), syncing(20 * ms)} }
	w.add(owner, every(time.Hour, step, doing(2*time.Second, nap)))
	w.add(owner, every(time.Hour, step, doing(200*ms, behind), syncing(1800*ms)))
	w.run(30 * time.Second)
	if s := w.ask(owner); len(s.Causes) != 2 || !slices.ContainsFunc(s.Causes, func(c history.Cause) bool { return c.Cause == "straggler-rank" && c.LostSeconds > 1.8 }) {
		t.Errorf("got %+v", s.Causes)
	}
}

func TestAStrayLookDoesNotNameAStall(t *testing.T) {
	for seed := range uint64(50) {
		w := newWorld(t, seed)
		step := func(time.Duration) []act { return []act{running(2 * ms), syncing(20 * ms)} }
		w.add(owner, every(time.Hour, step, running(80*ms), doing(40*ms, behind), running(80*ms)))
		w.run(20 * time.Second)
		if s := w.ask(owner).Jobs[0].Stalls; len(s) != 1 || s[0].Activity != "running" {
			t.Errorf("seed %d: got %+v", seed, s)
		}
	}
}

func TestAJobThatLosesItsProbesHasNotStalled(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(t, seed)
		step, unseen := w.between(20*ms, 80*ms), timeline.Look{IsSampled: true}
		probed := func(time.Duration) []act { return []act{running(step), syncing(ms / 10)} }
		w.add(owner, every(3*time.Second, probed, doing(w.between(time.Second, 9*time.Second), unseen)))
		w.run(time.Minute)
		if s := w.ask(owner).Jobs[0].Stalls; len(s) > 0 {
			t.Fatalf("seed %d: %+v", seed, s)
		}
	}
}

func TestAStopIsAStallWhereverItFalls(t *testing.T) {
	const seeds = 100
	stop := doing(400*ms, timeline.Look{Activity: timeline.Asleep, Syscall: -1, IsStopped: true, WasFed: true})
	for name, job := range map[string]func(w *world) func(time.Duration) []act{
		"between steps":  func(w *world) func(time.Duration) []act { return every(time.Hour, w.healthy(), stop) },
		"among launches": func(w *world) func(time.Duration) []act { return every(time.Hour, w.launching(), stop) },
		"inside a wait": func(w *world) func(time.Duration) []act {
			kernel := w.between(5*ms, 150*ms)
			return every(time.Hour, func(time.Duration) []act { return []act{running(2 * ms), syncing(kernel)} }, inWait(stop), syncing(ms/10))
		},
		"with no waits": func(w *world) func(time.Duration) []act {
			seen := 0.1 + 0.5*w.r.Float64()
			return every(time.Hour, func(time.Duration) []act { return []act{{length: 346 * ms, launches: seen, look: &onCPU}} }, stop)
		},
	} {
		found := 0
		for seed := range uint64(seeds) {
			w := newWorld(t, seed)
			w.add(owner, job(w))
			w.run(30 * time.Second)
			if s := w.ask(owner).Jobs[0].Stalls; len(s) > 0 && s[0].Cause == "stall" && strings.HasPrefix(s[0].SleptIn, "a stop") && s[0].LostSeconds < 0.55 {
				found++
			}
		}
		if t.Logf("%s: %d", name, found); found < 95*seeds/100 {
			t.Errorf("%s: the stop is the longest stall in %d of %d", name, found, seeds)
		}
	}
}

func TestAHangIsChargedOnceAndNamesWhoIsMissing(t *testing.T) {
	w := newWorld(t, 1)
	step := func(time.Duration) []act { return []act{running(2 * ms), syncing(30 * ms)} }
	w.add(owner, every(time.Hour, step, syncing(time.Hour)))
	w.add(owner, every(time.Hour, step, doing(time.Hour, nap)))
	w.run(10*time.Minute + 10*time.Second)
	for _, j := range w.ask(owner).Jobs {
		if len(j.Causes) != 1 || j.LostSeconds < 595 || j.LostSeconds > 600 || len(j.Stalls) != 1 || j.StallCount != 1 || !j.Stalls[0].IsOngoing {
			t.Fatalf("got %+v", j)
		}
		if c := j.Causes[0]; j.PID == firstPID != (c.Cause == "hung" && strings.Contains(c.Evidence, fmt.Sprintf("Not arrived: rank python (pid %d).", firstPID+2))) {
			t.Errorf("job %d: %+v", j.PID, c)
		}
	}
	if lost := w.Losses()["unknown"]; lost["hung"] < 595 || lost["hung"] > 600 || len(lost) != len(diagnosis.Causes) || len(w.Stuck()) != 2 {
		t.Errorf("the metrics have %v, and %v are stuck", lost, w.Stuck())
	}
}

func TestUsersSeeNothingOfOthers(t *testing.T) {
	w := newWorld(t, 1)
	w.add(owner, every(20*time.Second, throughout(0.4, w.healthy(), behind), doing(4*time.Second, behind)))
	w.add(owner+1, every(20*time.Second, w.healthy(), doing(4*time.Second, behind)))
	w.run(100 * time.Second) // Some is on disk, and some not yet.
	for uid, want := range map[uint32]struct {
		jobs       int
		seesSecret bool
	}{0: {2, true}, owner: {1, false}, owner + 1: {1, true}, owner + 2: {0, false}} {
		s := w.ask(uid)
		text, _ := json.Marshal(s)
		if sees := strings.Contains(string(text), "secret") || strings.Contains(string(text), fmt.Sprint(behind.Rival.PID)); len(s.Jobs) != want.jobs || sees != want.seesSecret {
			t.Errorf("user %d sees %s", uid, text)
		}
	}
}

func TestNoUserTakesAllThePlaces(t *testing.T) {
	w := newWorld(t, 1)
	for range 2 * timeline.MaxFollowed {
		w.add(owner, w.healthy())
	}
	w.run(wake.Beat)
	w.add(owner+1, w.healthy())
	w.run(3 * wake.Beat)
	if got := w.ask(owner + 1); len(got.Jobs) != 1 || len(w.followed) != maxOfUser+1 {
		t.Errorf("%d threads are followed, and the newcomer has %+v", len(w.followed), got)
	}
}

func TestTheRecordWaitsOutADiskThatFails(t *testing.T) {
	w := newWorld(t, 1)
	w.add(owner, w.healthy())
	obstacle := filepath.Join(w.dir, fmt.Sprint(owner))
	if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	w.run(5 * time.Minute)
	if s := w.ask(owner); len(s.Notes) != 1 || s.Jobs[0].Seconds < 290 {
		t.Errorf("meanwhile: %+v", s)
	}
	_ = os.Remove(obstacle)
	w.run(2 * time.Minute)
	w.Close()
	w.start()
	if s := w.ask(owner); len(s.Notes) != 0 || s.Jobs[0].Seconds < 410 || s.Jobs[0].Seconds > 420 {
		t.Errorf("afterwards: %v, %v s", s.Notes, s.Jobs[0].Seconds)
	}
}

func TestTheOldestGoFirstWhileTheDiskFails(t *testing.T) {
	w := newWorld(t, 1)
	if err := os.WriteFile(filepath.Join(w.dir, fmt.Sprint(owner)), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	const extra = 100
	at := func(minute int) int64 { return w.epoch.Add(time.Duration(minute) * time.Minute).UnixMilli() }
	for minute := range maxUnwritten + extra {
		w.journal.add(record.Entry{Job: record.Job{PID: firstPID, UID: owner}, Segments: []record.Segment{{At: at(minute), Length: 1}}})
		if minute == maxUnwritten-1 && w.journal.write(w.settings) == nil {
			t.Fatal("the write did not fail")
		}
	}
	for i, e := range w.journal.unwritten {
		if e.Segments[0].At != at(extra+i) {
			t.Fatalf("entry %d is of %d, want %d", i, e.Segments[0].At, at(extra+i))
		}
	}
}

func TestAClockThatJumpsMakesNoStall(t *testing.T) {
	w := newWorld(t, 1)
	w.add(owner, w.healthy())
	for _, jump := range []time.Duration{0, 48 * time.Hour, -72 * time.Hour, 73 * time.Hour} {
		w.epoch = w.epoch.Add(jump)
		w.run(2 * time.Minute)
	}
	if j := w.ask(owner).Jobs[0]; len(j.Causes) > 0 || j.Seconds < 470 || j.Seconds > 480 {
		t.Errorf("%v s, and %+v", j.Seconds, j.Causes)
	}
}

func TestEightTroubledJobsTakeUnder50MBAWeek(t *testing.T) {
	const hours = 1
	for _, users := range []uint32{1, 8} {
		w := newWorld(t, 1)
		for i := range uint32(8) {
			w.add(owner+i%users, every(w.between(20*time.Second, time.Minute), throughout(0.3, w.healthy(), behind), doing(3*time.Second, nap)))
		}
		w.run(hours * time.Hour)
		var size int64
		err := filepath.Walk(w.dir, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				size += (info.Size() + 4095) / 4096 * 4096
			}
			return err
		})
		week := float64(size) * 7 * 24 / hours / 1e6
		if t.Logf("%d users: %.1f MB", users, week); err != nil || week < 1 || week > 50 {
			t.Errorf("%d users: %.1f MB, %v", users, week, err)
		}
	}
}
