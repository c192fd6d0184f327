package insight

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stoker/internal/diag/comparison"
	"stoker/internal/diag/diagnosis"
	"stoker/internal/diag/top"
	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
	"stoker/vmtest/sim/recording"
)

// launchOnly keeps its GPU busy for a fifth of the time, and never waits for it.
const launchOnly = "repeat [ repeat=100 [ burn=200 launch=40 ] step ]"

// rareLaunches is hardly ever in the driver, so even a few samples find it at work.
const rareLaunches = "repeat [ burn=3000 launch=40 step ]"

func testWaits(t *testing.T) {
	// Each works for a quarter of the time that its kernels take. Those share no short period with
	// the tick, which would then always meet the same part of the loop.
	t.Run("FullQueue", func(t *testing.T) {
		expectWaiting(t, "repeat [ repeat=20 [ busy=233 launch=931 ] step ]", "gpu-wait")
	})
	t.Run("Read", func(t *testing.T) { expectWaiting(t, "repeat [ launch=9310 busy=2330 read=4 step ]", "sync") })
	t.Run("Poll", func(t *testing.T) { expectWaiting(t, "repeat [ launch=9310 busy=2330 poll step ]", "sync") })
	t.Run("PollAmongQueries", func(t *testing.T) {
		// It waits for longer, since samples see only the part of its loop that is inside the driver.
		// Its probe goes back now and then, and times a few.
		expectWaiting(t, "repeat [ repeat=146 [ busy=53 query ] launch=46170 poll step ]", "gpu-wait", "sync")
	})
	t.Run("QueriesOfAnIdleGPU", testIdleQueries)
	t.Run("LargeRead", testLargeRead)
	t.Run("TwoLaunchers", testTwoLaunchers)
	t.Run("LaunchBound", testLaunchBound)
	t.Run("WorkBesideRivals", testWorkBesideRivals)
	t.Run("NewLoaders", testNewLoaders)
}

// expectWaiting runs a loop that waits for three quarters of its time, in slices of these
// names, most of them of the first.
func expectWaiting(t *testing.T, loop string, names ...string) {
	t.Helper()
	const window = 2 * time.Second
	// Unseen waits would make these 0 and 1. Samples miss some under an emulator, and whatever
	// takes the launcher's CPU drains its queue.
	waiting, working := between(0.35, 0.9), between(0.1, 0.6)
	job := launcher(t, stage.Root, "", loop)
	stage.AwaitSoon(t, job.PID, "waiting for its GPU", func(k policy.Task) bool { return k.GPUWaitNs > 0 && k.WorkNs > 0 })

	report := why(t, job.PID, window)[job.PID]
	expectWithin(t, "the wait in why", report.Time["sync"], waiting)
	expectWithin(t, "the work in why", report.WorkPerSecond, working)
	if slices.Contains(causesOf(report), diagnosis.LaunchBound) || (syncRate(report) > 0) != (names[0] == "sync") {
		t.Errorf("it is launch-bound, or the wrong waits count as syncs: %+v", report)
	}

	frame := ask[top.Frame](t, "top", "--interval="+window.String())
	if len(frame.Jobs) != 1 {
		t.Fatalf("want one job: %+v", frame.Jobs)
	}
	expectWithin(t, "the wait in top", frame.Jobs[0].GPUWait, waiting)
	expectWithin(t, "the work in top", frame.Jobs[0].Work, working)

	path := filepath.Join(t.TempDir(), "trace.json")
	vmtest.Stoker(t, "trace", "--duration="+window.String(), "-o", path)
	var microseconds float64
	for _, e := range readTrace(t, path).TraceEvents {
		if e.PID == job.PID && slices.Contains(names, e.Name) {
			microseconds += e.Dur
		}
	}
	expectWithin(t, "the wait in the trace", microseconds/float64(window.Microseconds()), between(0.25, 0.9))
}

// To samples this loop looks just like a poll.
func testIdleQueries(t *testing.T) {
	job := launcher(t, stage.Root, "", "repeat [ launch=0 repeat=1000 [ query ] step ]")
	stage.AwaitSteps(t, job, 100)
	stage.ExpectSamples(t, "the wait", between(0, 0.05), stage.Ratio(stage.GPUWait(t, job.PID), stage.Wall)(time.Second))
}

// Of a large read, the wait for the kernel before it counts, and the copy does not.
func testLargeRead(t *testing.T) {
	for _, c := range []struct {
		name, words string
		rivals      int
		want        stage.Range
	}{
		{"Copying", "launch=0 read=33554432", 0, between(0, 0.2)},
		{"Waiting", "launch=93170 read=4194304", 0, between(0.7, 1)},
		{"WaitingBesideRivals", "launch=431700 read=16777216", 2, between(0.6, 1)},
	} {
		t.Run(c.name, func(t *testing.T) {
			job := launcher(t, stage.Root, "cpus=2", "repeat [ "+c.words+" step ]")
			if c.rivals > 0 {
				stage.Root.Spinners(t, c.rivals, "cpus=2")
			}
			stage.AwaitSteps(t, job, 3)
			report := why(t, job.PID, 2*time.Second)[job.PID]
			expectWithin(t, "the wait", report.Time["sync"], c.want)
			expectWithin(t, "the syncs a second", syncRate(report), between(1, 1000))
		})
	}
}

func testTwoLaunchers(t *testing.T) {
	recorded, path := recording.BuiltIn(), filepath.Join(t.TempDir(), "rows")
	if err := recorded.Save(path); err != nil {
		t.Fatal(err)
	}
	job := stage.Root.Start(t, sim.Replay(path))
	stage.AwaitRoles(t, job)
	stage.AwaitSoon(t, job.PID, "waiting for its GPU", func(k policy.Task) bool { return k.GPUWaitNs > 0 })
	report := why(t, job.PID, 3*time.Second)[job.PID]
	// A slow host launches more slowly, and so waits less. The mean of the two threads would sleep half of the time.
	expectWithin(t, "the wait", report.Time["sync"], between(recorded.WaitShare/4, recorded.WaitShare+0.15))
	expectWithin(t, "the sleep", report.Time["asleep"], between(0, 0.15))
}

func testLaunchBound(t *testing.T) {
	// A launcher that the observers keep from its CPU is not launch-bound.
	stage.ConfineObservers(t, "0")
	job := launcher(t, stage.Root, "cpus=2", launchOnly)
	report := why(t, job.PID, 2*time.Second)[job.PID]
	if !slices.Equal(causesOf(report), []diagnosis.Cause{diagnosis.LaunchBound}) || syncRate(report) != 0 || report.WorkPerSecond < 0.5 {
		t.Errorf("want a launch-bound job at work, with no syncs: %+v", report)
	}
	expectFigures(t, report.Findings, diagnosis.LaunchBound, "runs its own code #% of the time, and waits for the GPU #%", between(75, 100), between(0, 10))
	out := vmtest.Stoker(t, "why", "--duration=500ms")
	if t.Log(out); !strings.Contains(out, " ms of work/s") {
		t.Error("it shows no rate of progress")
	}
}

// Its stints on the CPU are shorter than a tick, so it meets few. Its work keeps pace all the same.
func testWorkBesideRivals(t *testing.T) {
	stage.ConfineObservers(t, "0")
	job := launcher(t, stage.Root, "cpus=2", rareLaunches)
	stage.Root.Spinners(t, 3, "cpus=2")
	stage.AwaitSoon(t, job.PID, "at work", func(k policy.Task) bool { return k.WorkNs > 0 })
	before, shares := stage.Tasks(t)[job.PID], make([]float64, 25)
	for i := range shares {
		time.Sleep(50 * time.Millisecond)
		after := stage.Tasks(t)[job.PID]
		shares[i] = float64(after.WorkNs-before.WorkNs) / float64(after.CPUNs-before.CPUNs)
		before = after
	}
	stage.ExpectSamples(t, "its work over its CPU time", stage.Near(1), shares...)
}

func testNewLoaders(t *testing.T) {
	job := launcher(t, stage.Root, "", "repeat=700 [ burn=500 launch=4000 sync step ] await fork [ spin ] pause")
	stage.Root.Spinners(t, 4, "")
	vmtest.Eventually(t, "the epoch to end", func() bool { return job.Count() >= 699 })
	stage.Cue(t, job.PID)
	report := why(t, job.PID, 2*time.Second)[job.PID]
	expectWithin(t, "the wait for loaders", report.Time["loader-wait"], stage.Near(1))
	blamesRealTime := slices.ContainsFunc(report.Findings, func(f diagnosis.Finding) bool { return strings.Contains(f.Advice, "real-time") })
	if !slices.Contains(causesOf(report), diagnosis.LoaderBound) || blamesRealTime {
		t.Errorf("want loader-bound, and no word of real-time rivals: %+v", report.Findings)
	}
}

func testRealTimeRival(t *testing.T) {
	job := launcher(t, stage.Root, "cpus=1", stage.Hog)
	stage.Root.Script(t, "cpus=1 realtime ready repeat [ burn=5000 sleep=5000 ]")
	findings := why(t, job.PID, time.Second)[job.PID].Findings
	if !slices.ContainsFunc(findings, func(f diagnosis.Finding) bool { return strings.Contains(f.Advice, "real-time") }) {
		t.Errorf("the rival is not called real-time: %+v", findings)
	}
}

func testCompareByWork(t *testing.T) {
	// On one CPU, and away from the daemon, its share does not depend on how the kernel balances.
	stage.ConfineObservers(t, "0")
	launcher(t, stage.Root, "cpus=2", rareLaunches)
	stage.Root.Spinners(t, 3, "cpus=2")
	result := ask[comparison.Result](t, "compare", "--rounds=3", "--window=1s", "--settle=300ms")
	if len(result.Jobs) != 1 || result.Jobs[0].Progress != comparison.Work || result.Jobs[0].WorkPerSecond == nil {
		t.Fatalf("want the work of one job: %+v", result)
	}
	// One thread in four gets a quarter of the CPU, and a launcher nearly all of it.
	work := *result.Jobs[0].WorkPerSecond
	expectWithin(t, "its work while observed", work.Observe, between(0.12, 0.4))
	if t.Logf("%+v", work); work.Schedule < 1.5*work.Observe {
		t.Error("it is not higher by half or more")
	}
}
