package core

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

const window = 500 * time.Millisecond

// Two launchers and two proxies share two CPUs, so the proxies meet only if yields change threads.
func testHandoffs(t *testing.T) {
	job := stage.Root.Start(t, sim.Command("allreduce"))
	stage.AwaitRoles(t, job)
	const steps = 25
	job.Pause() // or the metrics are slow to read
	handoffs := stage.Growth(t, func() {
		job.Resume()
		stage.AwaitSteps(t, job, steps)
		job.Pause()
	}, "stoker_handoffs_total")
	stage.ExpectSamples(t, "yields that handed a CPU on, for each collective", stage.AtLeast(1), handoffs/steps)
}

func testNice(t *testing.T) {
	const weightOfNice0, weightOfNice5 = 1024.0, 335.0
	plain, niced := stage.Root.Spinners(t, 3, ""), stage.Root.Spinners(t, 3, "nice=5")
	stage.ExpectMedian(t, "CPU time at nice 0 over nice 5", stage.Near(weightOfNice0/weightOfNice5), window,
		stage.Ratio(stage.CPU(t, plain), stage.CPU(t, niced)))
}

func testNoIdleCPU(t *testing.T) {
	// Both start on one CPU, and never sleep, so no wake-up places them.
	pair := stage.Root.Script(t, "cpus=1 thread [ ready burn=20000 cpus=3 spin ] ready burn=20000 cpus=3 spin")
	// One CPU would make it 1. The test and the daemon take some of the two.
	stage.ExpectMedian(t, "CPUs used by two busy threads", stage.AtLeast(1.6), window, stage.Ratio(stage.CPU(t, pair), stage.Wall))
}

func testFloor(t *testing.T, s *stage.Stage) {
	for _, percent := range []float64{5, 25} {
		t.Run(fmt.Sprint(percent), func(t *testing.T) {
			s.Configure(t, fmt.Sprint("other_floor_percent = ", percent))
			// By weight alone these would get 0.2%.
			loops := stage.Root.Spinners(t, 2, "nice=10")
			hog := stage.Root.Script(t, "gpu thread=2 [ ready=launcher "+stage.Hog+" ] ready=launcher "+stage.Hog)
			stage.AwaitRoles(t, hog)
			stage.Settle()
			// The daemon would go before them on the floor. The kernel's threads still do.
			s.Daemon.Signal(syscall.SIGSTOP)
			// A turn that runs over is repaid by a long gap, so only the whole time shows the share.
			share := stage.Ratio(stage.CPU(t, loops), stage.CPU(t, loops, hog))(5 * window)
			s.Daemon.Signal(syscall.SIGCONT)
			stage.ExpectSamples(t, "the loops' share", stage.Range{Least: 0.005 * percent, Most: 0.01*percent + 0.1}, share)
			hog.Pause()
			stage.AwaitRoles(t, hog)
		})
	}
}

// The loaders never keep up, so what they get of the CPU shows their weight.
func testLoaderWeight(t *testing.T, s *stage.Stage) {
	job := stage.Root.Start(t, sim.Command("starved"))
	state := fakenvml.GPUs(1)
	state.Devices[0].Processes = []fakenvml.Process{{PID: job.PID, Memory: 1 << 30}}
	stage.AwaitRoles(t, job)
	awaitPhase(t, job.PID, policy.PhaseDataLoading)
	job.Pause() // or the rest of the set-up is slow
	nvml := s.NVML(t, state)
	// These weigh 116 threads at nice 0. A loader's boost is 20, and five times that for a starving GPU.
	loops := stage.Root.Spinners(t, 4, "nice=-15")
	job.Resume()
	defer job.Stop()
	for _, c := range []struct {
		utilization uint32
		starves     bool
		want        stage.Range
	}{{95, false, stage.Range{Least: 0.1, Most: 0.4}}, {5, true, stage.Range{Least: 0.55, Most: 1.6}}} {
		state.Devices[0].Processes[0].Utilization = c.utilization
		nvml.Set(state)
		stage.Await(t, job.TIDs("loader")[0], "in the phase that follows", func(task policy.Task) bool {
			return between(task.GPUUtilization, uint8(c.utilization), uint8(c.utilization)) && (task.Phase == policy.PhaseDataLoading) == c.starves
		})
		stage.Settle()
		stage.ExpectMedian(t, fmt.Sprintf("the job's CPU time over the loops' with the GPU %d%% busy", c.utilization), c.want, 3*window/2,
			stage.Ratio(stage.CPU(t, job), stage.CPU(t, loops)))
	}
}

// A guest has no frequency to change, so this watches what the kernel is asked for, out of 1024.
func testFrequencyHints(t *testing.T, s *stage.Stage) {
	vmtest.WriteFile(t, tracefs+"/kprobe_events", "p:hint scx_bpf_cpuperf_set perf=$arg2:u32")
	t.Cleanup(func() { vmtest.WriteFile(t, tracefs+"/kprobe_events", "") })
	job := stage.Root.Script(t, "gpu ready=launcher repeat [ launch=8000 sync burn=500 sleep=2000 step ]")
	stage.AwaitRoles(t, job)
	stage.Root.Spinners(t, 4, "")
	hints := func(perf string) float64 {
		return traced(t, "kprobes/hint", "perf="+perf, func() { stage.AwaitSteps(t, job, 20) })
	}
	if n := hints(""); n != 0 {
		t.Errorf("%v hints with none configured", n)
	}
	s.Configure(t, "[roles.launcher]\nperf_percent = 50\n[phases.gpu-compute]\nperf_percent = 25")
	for whose, perf := range map[string]string{"the launcher": "512", "its sync": "256", "other work": "1024"} {
		if hints(perf) == 0 {
			t.Errorf("no hint of %s for %s", perf, whose)
		}
	}
}
