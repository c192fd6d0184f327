package core

import (
	"fmt"
	"testing"
	"time"

	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// lentTime is the Clock of the time in which a launcher has given its CPU away.
func lentTime(t *testing.T, job *sim.Job) stage.Clock {
	return func() time.Duration { return time.Duration(stage.Tasks(t)[job.PID].LentNs) }
}

// lent measures that as a part of all time.
func lent(t *testing.T, job *sim.Job) func(time.Duration) float64 {
	return stage.Ratio(lentTime(t, job), stage.Wall)
}

// timers measures how many BPF timers start for each of the job's steps.
func timers(t *testing.T, job *sim.Job) func(time.Duration) float64 {
	return func(window time.Duration) float64 {
		var steps int
		started := traced(t, "timer/hrtimer_start", "function=bpf_timer_cb", func() {
			before := job.Count()
			time.Sleep(window)
			steps = job.Count() - before
		})
		return started / float64(steps)
	}
}

func testLending(t *testing.T, s *stage.Stage) {
	t.Run("NoTimers", func(t *testing.T) {
		job := stage.Root.Script(t, "gpu ready=launcher "+stage.Decode)
		stage.AwaitRoles(t, job)
		stage.AwaitSteps(t, job, 100)
		// A park would take one for each sync.
		stage.ExpectMedian(t, "timers a sync beside an idle CPU", stage.Range{Most: 0.6}, window, timers(t, job))
	})
	// A busy host delays timers by milliseconds, and with shorter kernels lending rightly backs off.
	job := stage.Root.Script(t, "gpu ready=launcher repeat [ burn=500 launch=50000 sync step ]")
	stage.AwaitRoles(t, job)
	stage.AwaitSteps(t, job, 5)
	// Not none at all: the polls of this test and the daemon's answers can fill the other CPU.
	stage.ExpectMedian(t, "time lent beside an idle CPU", stage.Range{Most: 0.2}, window, lent(t, job))

	loops := stage.Root.Spinners(t, 4, "")
	if lends := stage.Growth(t, func() {
		stage.ExpectShares(t, window,
			stage.Share{What: "time lent beside busy loops", Of: lentTime(t, job), Per: stage.Wall, Want: stage.Range{Least: 0.3, Most: 1.2}},
			stage.Share{What: "the loops' CPUs", Of: stage.CPU(t, loops), Per: stage.Wall, Want: stage.Range{Least: 1.3, Most: 2.1}})
	}, "stoker_lends_total"); lends == 0 {
		t.Error("the metrics count no lends")
	}
	stage.ExpectMedian(t, "timers a sync beside busy loops", stage.Range{Least: 1, Most: 20}, window/2, timers(t, job))

	t.Run("Off", func(t *testing.T) {
		s.Configure(t, "lending = false")
		stage.Settle()
		steps := job.Count()
		stage.ExpectSamples(t, "time lent", stage.Range{}, lent(t, job)(window))
		expectAtWork(t, job, steps)
	})
	job.Stop()
	t.Run("WrongForecast", func(t *testing.T) {
		// The first step teaches it to expect 600 ms, and the second has 20 ms to wait.
		// After another job has been spared its probes, a new one gets its own a moment late.
		shrunk := withProbes(t, "repeat=5 [ launch=600000 sync ] step launch=20000 sync step pause")
		vmtest.Eventually(t, "two steps", func() bool { return shrunk.Count() >= 2 })
		last := shrunk.Steps()[1]
		if parked := last.End - last.Start; parked < 35*time.Millisecond || parked > 300*time.Millisecond {
			t.Errorf("it was parked for %v, want one park of about 50 ms", parked)
		}
	})
	t.Run("BacksOff", testLendingBacksOff)
	t.Run("ShortSyncs", func(t *testing.T) { expectKept(t, loop("burn=50 launch=30 sync"), 0.01) })
}

// Each kernel is shorter than the one before, so a launcher that kept to its forecast would be ever later.
func testLendingBacksOff(t *testing.T) {
	var words string
	var syncs int
	var kernels time.Duration
	for kernel := 45 * time.Millisecond; kernel > 3*time.Millisecond; kernel -= kernel / 8 {
		words += fmt.Sprintf("launch=%d sync step ", kernel.Microseconds())
		kernels += kernel
		syncs++
	}
	stage.ExpectMedian(t, "time taken over the kernels' own", stage.Range{Least: 1, Most: 1.8}, window, func(time.Duration) float64 {
		job := withProbes(t, "repeat=5 [ launch=45000 sync ] step "+words+"pause")
		defer job.Stop()
		vmtest.Eventually(t, "the last sync", func() bool { return job.Count() > syncs })
		steps := job.Steps()
		return float64(steps[syncs].End-steps[0].End) / float64(kernels)
	})
}
