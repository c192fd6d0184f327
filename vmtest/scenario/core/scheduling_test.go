package core

import (
	"fmt"
	"math"
	"testing"
	"time"

	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

const window = 500 * time.Millisecond

// lent measures the part of the time in which a launcher has given its CPU away.
func lent(t *testing.T, job *sim.Job) func(time.Duration) float64 {
	return stage.Ratio(func() time.Duration { return time.Duration(stage.Tasks(t)[job.PID].LentNs) }, stage.Wall)
}

func testLending(t *testing.T, s *stage.Stage) {
	// A busy host delays timers by milliseconds, and with shorter kernels lending rightly backs off.
	job := stage.Root.Script(t, "gpu ready=launcher repeat [ burn=500 launch=50000 sync step ]")
	stage.AwaitRoles(t, job)
	// Not none at all: the polls of this test and the daemon's answers can fill the other CPU.
	stage.Expect(t, "time lent beside an idle CPU", stage.Range{Most: 0.05}, window, lent(t, job))

	loops := stage.Root.Spinners(t, 4, "")
	if lends := stage.Growth(t, func() {
		stage.Expect(t, "time lent beside busy loops", stage.Range{Least: 0.3, Most: 1}, window, lent(t, job))
	}, "stoker_lends_total"); lends == 0 {
		t.Error("the metrics count no lends")
	}
	stage.Expect(t, "the loops' CPUs", stage.Range{Least: 1.3, Most: 2}, window, stage.Ratio(stage.CPU(t, loops), stage.Wall))

	t.Run("Off", func(t *testing.T) {
		s.Configure(t, "lending = false")
		stage.Expect(t, "time lent", stage.Range{}, window/2, lent(t, job))
	})
	job.Stop()
	t.Run("WrongForecast", func(t *testing.T) {
		// The first step teaches it to expect 600 ms, and the second has 20 ms to wait.
		shrunk := stage.Root.Script(t, "gpu ready=launcher repeat=5 [ launch=600000 sync ] step launch=20000 sync step pause")
		vmtest.Eventually(t, "two steps", func() bool { return shrunk.Count() >= 2 })
		last := shrunk.Steps()[1]
		if parked := last.End - last.Start; parked < 35*time.Millisecond || parked > 300*time.Millisecond {
			t.Errorf("it was parked for %v, want one park of about 50 ms", parked)
		}
	})
	t.Run("ShortSyncs", func(t *testing.T) {
		short := stage.Root.Script(t, "gpu ready=launcher repeat [ burn=50 launch=30 sync ]")
		stage.AwaitRoles(t, short)
		stage.Expect(t, "time lent", stage.Range{Most: 0.01}, window/2, lent(t, short))
	})
}

// Two launchers and two proxies share two CPUs, so the proxies meet only if yields change threads.
func testHandoffs(t *testing.T) {
	job := stage.Root.Start(t, sim.Command("allreduce"))
	stage.AwaitRoles(t, job)
	const steps = 50
	handoffs := stage.Growth(t, func() {
		goal := job.Count() + steps
		vmtest.Eventually(t, "collectives", func() bool { return job.Count() >= goal })
	}, "stoker_handoffs_total")
	if handoffs < steps {
		t.Errorf("%v yields handed a CPU on in %d collectives", handoffs, steps)
	}
}

func testNice(t *testing.T) {
	const weightOfNice0, weightOfNice5 = 1024.0, 335.0
	plain, niced := stage.Root.Spinners(t, 3, ""), stage.Root.Spinners(t, 3, "nice=5")
	stage.Expect(t, "CPU time at nice 0 over nice 5", stage.Near(weightOfNice0/weightOfNice5), 2*window,
		stage.Ratio(stage.CPU(t, plain), stage.CPU(t, niced)))
}

func testNoIdleCPU(t *testing.T) {
	// Both start on one CPU, and never sleep, so no wake-up places them.
	pair := stage.Root.Script(t, "cpus=1 thread [ ready burn=20000 cpus=3 spin ] ready burn=20000 cpus=3 spin")
	stage.Expect(t, "CPUs used by two busy threads", stage.Range{Least: 1.8, Most: math.Inf(1)}, window, stage.Ratio(stage.CPU(t, pair), stage.Wall))
}

func testFloor(t *testing.T, s *stage.Stage) {
	for _, percent := range []float64{5, 25} {
		t.Run(fmt.Sprint(percent), func(t *testing.T) {
			s.Configure(t, fmt.Sprint("other_floor_percent = ", percent))
			// By weight alone these would get 0.2%. The test and the daemon are on the floor too.
			loops := stage.CPU(t, stage.Root.Spinners(t, 2, "nice=10"))
			other := func() time.Duration { return loops() + vmtest.CgroupCPUTime(t, stage.Observers) }
			job := stage.CPU(t, stage.Root.Script(t, "gpu thread=2 [ ready=launcher "+stage.Hog+" ] ready=launcher "+stage.Hog))
			stage.Expect(t, "the share of other work", stage.Range{Least: 0.009 * percent, Most: 0.01*percent + 0.1}, window,
				stage.Ratio(other, func() time.Duration { return other() + job() }))
		})
	}
}
