package core

import (
	"os/exec"
	"testing"
	"time"

	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// The lengths in this file share no short period with the tick, which would then always meet the
// same part of a loop.
const lendingWindow = 490 * time.Millisecond

func loop(words string) *exec.Cmd {
	return sim.Script("gpu ready=launcher repeat [ " + words + " step ]")
}

// startLauncher starts a job, and waits until its queue has filled and a forecast has waits to go by.
func startLauncher(t *testing.T, cmd *exec.Cmd) *sim.Job {
	t.Helper()
	job := stage.Root.Start(t, cmd)
	stage.Await(t, job.PID, "a launcher", hasRole(policy.RoleLauncher))
	stage.AwaitSteps(t, job, 10)
	return job
}

// expectAtWork goes with any check that something does not happen, which a thread that has stopped,
// or has no role, would pass too. It takes the job's count of steps from before the check.
func expectAtWork(t *testing.T, job *sim.Job, steps int) {
	t.Helper()
	if task := stage.Tasks(t)[job.PID]; job.Count() == steps || task.Role != policy.RoleLauncher {
		t.Errorf("want a launcher that makes steps; it made %d: %s", job.Count()-steps, stage.Describe(task))
	}
}

// expectLent starts a job and judges the part of the time that its launcher lends, once it has begun to.
func expectLent(t *testing.T, cmd *exec.Cmd, least float64) *sim.Job {
	t.Helper()
	job := startLauncher(t, cmd)
	stage.AwaitSoon(t, job.PID, "lending", func(task policy.Task) bool { return task.LentNs > 0 })
	steps := job.Count()
	stage.ExpectMedian(t, "time lent", stage.Range{Least: least, Most: 1.2}, lendingWindow, lent(t, job))
	expectAtWork(t, job, steps)
	return job
}

// expectKept is for a launcher that should not lend. Mistakes come in bursts, which a median would
// hide, so it judges their share of the whole time.
func expectKept(t *testing.T, cmd *exec.Cmd, most float64) {
	t.Helper()
	job := startLauncher(t, cmd)
	steps := job.Count()
	stage.ExpectSamples(t, "time lent", stage.Range{Most: most}, lent(t, job)(4*lendingWindow))
	expectAtWork(t, job, steps)
}

func testWaitsAreLent(t *testing.T) {
	stage.Root.Spinners(t, 4, "")
	// Each waits for three quarters of its time or more.
	const much = 0.25
	for _, way := range []sim.Way{sim.Memory, sim.Clock, sim.Yield} {
		t.Run("FullQueue/"+string(way), func(t *testing.T) {
			expectLent(t, sim.Waiting(loop("repeat=20 [ busy=113 launch=931 ]"), way), much)
		})
	}
	t.Run("SmallRead", func(t *testing.T) { expectLent(t, loop("launch=23170 busy=1130 read=4"), much) })
	t.Run("PollLoop", func(t *testing.T) { expectLent(t, loop("launch=23170 busy=1130 poll"), much) })
}

func testWorkIsNotLent(t *testing.T) {
	stage.Root.Spinners(t, 4, "")
	for _, c := range []struct {
		name, words string
		most        float64
	}{
		// Samples can take a launch that the host has stopped for one on a full queue, for a few naps.
		{"Launches", "repeat=1000 [ launch=0 ]", 0.04},
		{"Queries", "launch=0 repeat=100 [ busy=29 query ]", 0.01},
		{"LargeReads", "read=33554432", 0.01},
		// A write is not probed, so it takes a launch to make this a job.
		{"LargeWrites", "launch=0 write=33554432", 0.01},
	} {
		t.Run(c.name, func(t *testing.T) { expectKept(t, loop(c.words), c.most) })
	}
}

func testLockHolderStays(t *testing.T) {
	stage.Root.Spinners(t, 4, "")
	t.Run("WithALock", func(t *testing.T) { expectKept(t, sim.Command("driverlock"), 0.08) })
	t.Run("WithNone", func(t *testing.T) { expectLent(t, sim.Command("decode"), 0.15) })
}

func TestLendingWithoutReturnProbes(t *testing.T) {
	if _, err := sim.Build(); err != nil {
		t.Fatal(err)
	}
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		vmtest.WithoutReturnProbes(t)
		vmtest.StartStoker(t)
		stage.Root.Spinners(t, 4, "")
		t.Run("LargeRead", func(t *testing.T) {
			job := startLauncher(t, loop("read=33554432"))
			steps := job.Count()
			stage.ExpectSamples(t, "time waited", stage.Range{Most: 0.2}, stage.Ratio(stage.GPUWait(t, job.PID), stage.Wall)(4*lendingWindow))
			expectAtWork(t, job, steps)
		})
		job := expectLent(t, loop("busy=530 launch=50310 sync"), 0.2)
		if task := stage.Tasks(t)[job.PID]; task.Syncs != 0 {
			t.Errorf("a return probe has timed its syncs: %s", stage.Describe(task))
		}
	})
}
