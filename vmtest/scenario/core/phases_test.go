package core

import (
	"testing"
	"time"

	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

func awaitPhase(t *testing.T, tid int, phase policy.Phase) {
	t.Helper()
	stage.Await(t, tid, "in phase "+phase.String(), func(task policy.Task) bool { return task.Phase == phase })
}

// expectPhase expects a thread to reach a phase, and then to be found in it more often than not.
func expectPhase(t *testing.T, tid int, phase policy.Phase) {
	t.Helper()
	awaitPhase(t, tid, phase)
	stage.ExpectSamples(t, "the part of the readings in phase "+phase.String(), stage.AtLeast(0.5),
		stage.Fraction(0, func(count func(bool)) { count(stage.Tasks(t)[tid].Phase == phase) }))
}

// withProbes starts a GPU script that waits, before it goes on to the words, until it is a launcher.
// The probes on a library come a moment after its first mapping.
func withProbes(t *testing.T, words string) *sim.Job {
	t.Helper()
	job := stage.Root.Script(t, "gpu thread [ ready=launcher repeat [ sync sleep=20000 ] ] ready=support await "+words)
	stage.AwaitRoles(t, job)
	stage.Cue(t, job.PID)
	return job
}

func testPhases(t *testing.T, s *stage.Stage) {
	// Each script stays in its phase, or nearly.
	for _, c := range []struct {
		name, words string
		phase       policy.Phase
	}{
		{"InASync", "repeat [ launch=4000000 sync ]", policy.PhaseGPUCompute},
		{"InACollective", "repeat [ launch=900000 allreduce sync ]", policy.PhaseNCCLCollective},
		{"WaitingForIO", "repeat [ sync io=20000 ]", policy.PhaseDataLoading},
	} {
		t.Run(c.name, func(t *testing.T) { expectPhase(t, withProbes(t, c.words).PID, c.phase) })
	}
	t.Run("ShortBurstAfterASync", func(t *testing.T) {
		// Bursts under the default come hundreds of times a second, which can cost an emulated thread its probes.
		s.Amend(t, "[thresholds]\noptimizer_burst = \"200ms\"")
		expectPhase(t, withProbes(t, "repeat [ launch=2000 sync burn=50000 ]").PID, policy.PhaseOptimizerStep)
	})
	t.Run("LongBurstAfterASync", func(t *testing.T) {
		job := withProbes(t, "sync burn=20000 step spin")
		vmtest.Eventually(t, "the burst to grow", func() bool { return job.Count() > 0 })
		if task := stage.Tasks(t)[job.PID]; task.Role != policy.RoleLauncher || task.Phase != policy.PhaseUnknown {
			t.Errorf("want a launcher in no known phase: %s", stage.Describe(task))
		}
	})
	t.Run("WaitingForLoaders", func(t *testing.T) {
		// In a cgroup its boost yields to the observers' weight, so that the readings come quickly.
		job := stage.Place{Cgroup: vmtest.Cgroup(t, "job", nil)}.Start(t, sim.Command("starved"))
		stage.AwaitRoles(t, job)
		stage.AwaitSteps(t, job, 20)
		expectPhase(t, job.PID, policy.PhaseDataLoading)
	})
}

// Its readings of iowait are high and low by turns, so three never agree.
func testStrongEvidence(t *testing.T, s *stage.Stage) {
	job := stage.Root.Script(t, "gpu ready=launcher repeat [ sync io=110000 sleep=330000 step ]")
	state := fakenvml.GPUs(1)
	state.Devices[0].Processes = []fakenvml.Process{{PID: job.PID, Memory: 1 << 30, Utilization: 5}}
	s.NVML(t, state)
	loading := func() float64 {
		stage.Await(t, job.PID, "on its GPU", func(k policy.Task) bool { return between(k.GPUUtilization, 5, 5) })
		stage.AwaitSteps(t, job, 1)
		return stage.Fraction(time.Second, func(count func(bool)) { count(stage.Tasks(t)[job.PID].Phase == policy.PhaseDataLoading) })
	}
	stage.ExpectSamples(t, "the part of the readings in data-loading", stage.AtLeast(0.4), loading())
	for _, setting := range []string{"gpu_idle_percent = 5", "io_wait_high = 1"} {
		s.Configure(t, "[thresholds]\n"+setting)
		stage.ExpectSamples(t, "that part with "+setting, stage.Range{Most: 0.1}, loading())
	}
}

func testFields(t *testing.T, s *stage.Stage) {
	// The main thread spends about half of its time in iowait, the other thread none.
	job := stage.Root.Script(t, `gpu thread [ ready=support repeat [ sleep=10000 ] ] ready=launcher
		repeat [ launch=100 sync burn=3000 io=20000 burn=3000 futex=14000 step ]`)
	state := fakenvml.GPUs(4)
	state.Devices[3].Processes = []fakenvml.Process{{PID: job.PID, Memory: 1 << 30, Utilization: 42}}
	nvml := s.NVML(t, state)

	first := stage.Await(t, job.PID, "measured in every field", func(k policy.Task) bool {
		return between(k.GPUID, 3, 3) && between(k.GPUUtilization, 42, 42) && k.IOWaitFraction != nil &&
			k.CPUBurstDurationNs != nil && between(k.FutexWaitCount, 1, 1e6) &&
			k.LastGPUSyncNs != nil && k.NCCLActive != nil && !*k.NCCLActive
	})
	var ioWaits, bursts []float64
	for range 5 {
		stage.AwaitSteps(t, job, 3) // iowait is measured over 100 ms
		task := stage.Tasks(t)[job.PID]
		ioWaits, bursts = append(ioWaits, float64(*task.IOWaitFraction)), append(bursts, float64(*task.CPUBurstDurationNs)/1e6)
	}
	stage.ExpectSamples(t, "the part in iowait", stage.Range{Least: 0.3, Most: 0.65}, ioWaits...)
	stage.ExpectSamples(t, "the burst, in ms", stage.Range{Least: 2.5, Most: 6}, bursts...)
	awaitPhase(t, job.PID, policy.PhaseDataLoading)
	stage.Await(t, job.TIDs("support")[0], "without iowait, futex waits or syncs", func(k policy.Task) bool {
		return between(k.IOWaitFraction, 0, 0) && between(k.FutexWaitCount, 0, 1) && k.LastGPUSyncNs == nil
	})

	from := sim.Now()
	stage.AwaitSteps(t, job, 3)
	last := stage.Tasks(t)[job.PID]
	if !between(last.LastGPUSyncNs, uint64(from), uint64(sim.Now())) {
		t.Errorf("the last sync is not between %d and now on CLOCK_MONOTONIC: %s", from, stage.Describe(last))
	}
	// A step has one of each, and the two readings may fall on either side of one.
	if syncs := uint32(last.Syncs - first.Syncs); !between(last.FutexWaitCount, *first.FutexWaitCount+syncs-1, *first.FutexWaitCount+syncs+1) {
		t.Errorf("futex waits did not grow with the syncs:\n%s\n%s", stage.Describe(first), stage.Describe(last))
	}

	// A busy GPU is not short of data, whatever the iowait.
	state.Devices[3].Processes[0].Utilization = 95
	nvml.Set(state)
	// It is hardly ever inside a sync, so only the GPU's load can put it in this phase for long.
	stage.Await(t, job.PID, "on a busy GPU", func(k policy.Task) bool { return between(k.GPUUtilization, 95, 95) })
	stage.AwaitSteps(t, job, 15) // three readings
	expectPhase(t, job.PID, policy.PhaseGPUCompute)

	// No two readings in a row fall on one side of the idle threshold, but none is busy.
	state.Devices[3].Processes[0].Utilization = 5
	nvml.Set(state)
	waver := func(k policy.Task) (isLoading bool) {
		if shown := &state.Devices[3].Processes[0].Utilization; between(k.GPUUtilization, uint8(*shown), uint8(*shown)) {
			*shown = 20 - *shown
			nvml.Set(state)
		}
		return k.Phase == policy.PhaseDataLoading
	}
	stage.Await(t, job.PID, "loading data for a GPU that wavers near idle", waver)
	stage.ExpectSamples(t, "the part of the readings in which it still is", stage.AtLeast(0.5),
		stage.Fraction(0, func(count func(bool)) { count(waver(stage.Tasks(t)[job.PID])) }))
}

func between[T uint8 | uint32 | uint64 | float32](value *T, least, most T) bool {
	return value != nil && *value >= least && *value <= most
}
