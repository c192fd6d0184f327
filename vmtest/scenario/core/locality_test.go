package core

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// whereIs returns a thread's CPU, and whether it is running or ready to.
func whereIs(t *testing.T, thread sim.Thread) (cpu int, running bool) {
	t.Helper()
	system, _ := procfs.NewDefaultFS() // Thread fails if this did.
	proc, err := system.Thread(thread.PID, thread.TID)
	if err != nil {
		t.Fatal(err)
	}
	stat, err := proc.Stat()
	if err != nil {
		t.Fatal(err)
	}
	return int(stat.Processor), stat.State == "R"
}

// lookFor is how long a test looks at where threads run.
const lookFor = 1500 * time.Millisecond

// TestLocality has more vCPUs than a host may have cores, so it looks at where threads run and times
// nothing. CPUs 0 to 3 are the first node, and each even CPU shares its core with the next.
func TestLocality(t *testing.T) {
	stage.Run(t, vmtest.Guest{Sockets: 2, Cores: 2, Threads: 2, NUMA: true}, func(t *testing.T, s *stage.Stage) {
		t.Run("Nodes", func(t *testing.T) { testNodes(t, s) })
		stage.ConfineObservers(t, "4-5")
		t.Run("LauncherGetsACore", testLauncherGetsACore)
		t.Run("ALauncherThatMovesLeavesNoThreadWaiting", testMovingLauncher)
	})
}

func testNodes(t *testing.T, s *stage.Stage) {
	const cpusPerNode = 4
	stage.ConfineObservers(t, "0")
	state := fakenvml.GPUs(2)
	state.Devices[0].CPUs, state.Devices[1].CPUs = 0x0f, 0xf0
	nvml := s.NVML(t, state)
	// Each job begins on the wrong node, and its launcher never sleeps.
	start := func(t *testing.T, node int, helpers string) *sim.Job {
		wrong := []string{"cpus=0xf0 ", "cpus=0x0f "}[node]
		job := stage.Root.Script(t, wrong+"gpu "+helpers+" ready=launcher cpus=0xff "+stage.Decode)
		state.Devices[node].Processes = []fakenvml.Process{{PID: job.PID, Memory: 1 << 30, Utilization: 90}}
		nvml.Set(state)
		stage.AwaitRoles(t, job)
		job.Pause() // or the rest of the set-up is slow
		defer job.Resume()
		stage.Await(t, job.PID, "on its GPU", func(task policy.Task) bool { return between(task.GPUID, uint32(node), uint32(node)) })
		return job
	}
	onNode := func(t *testing.T, job *sim.Job, node int) float64 {
		stage.AwaitSteps(t, job, 50)
		return stage.Fraction(lookFor, func(count func(bool)) {
			for _, thread := range job.Threads {
				if cpu, running := whereIs(t, thread); running {
					count(cpu/cpusPerNode == node)
				}
			}
		})
	}

	t.Run("WithRoom", func(t *testing.T) {
		const worker = "fork [ ready=support cpus=0xff repeat [ burn=3000 sleep=6000 ] ]"
		for node, job := range []*sim.Job{start(t, 0, worker), start(t, 1, worker)} {
			stage.ExpectSamples(t, "the part of a job's CPU time on its GPU's node", stage.Range{Least: 0.7, Most: 1}, onNode(t, job, node))
		}
	})
	t.Run("SpillsOver", func(t *testing.T) {
		job := start(t, 1, "thread=5 [ ready=support cpus=0xff spin ]")
		stage.ExpectMedian(t, "CPUs used by six threads", stage.Near(6), window, stage.Ratio(stage.CPU(t, job), stage.Wall))
		stage.ExpectSamples(t, "the part on its GPU's node", stage.Range{Least: 0.56, Most: 0.8}, onNode(t, job, 1))
	})
}

func testLauncherGetsACore(t *testing.T) {
	// Three threads start on one core of the two left. The loops must end up sharing the other.
	job := stage.Root.Script(t, "cpus=3 gpu ready=launcher cpus=0xf "+stage.Decode)
	stage.AwaitRoles(t, job)
	loops := stage.Root.Script(t, "cpus=3 thread [ ready cpus=0xf spin ] ready cpus=0xf spin")
	stage.AwaitSteps(t, job, 50)
	stage.ExpectSamples(t, "the part of the time with the launcher's sibling free", stage.Range{Least: 0.65, Most: 1}, stage.Fraction(lookFor, func(count func(bool)) {
		launcher, _ := whereIs(t, job.Threads[0])
		first, _ := whereIs(t, loops.Threads[0])
		second, _ := whereIs(t, loops.Threads[1])
		count(first/2 != launcher/2 && second/2 != launcher/2)
	}))
}

func testMovingLauncher(t *testing.T) {
	stage.Root.Spinners(t, 1, "cpus=4")
	pinned := stage.Root.Spinners(t, 1, "cpus=8")
	// It joins the pinned thread for a moment, and is then free to leave for the idle core.
	job := stage.Root.Script(t, "gpu ready=launcher repeat [ cpus=8 launch=100 sync burn=1000 cpus=0xf launch=100 sync burn=200000 ]")
	stage.AwaitRoles(t, job)
	stage.ExpectSamples(t, "the part of the samples in which the pinned thread has run", stage.Range{Least: 0.85, Most: 1}, stage.Fraction(2*lookFor, func(count func(bool)) {
		before := vmtest.CPUTime(t, pinned.PID)
		time.Sleep(30 * time.Millisecond)
		count(vmtest.CPUTime(t, pinned.PID) > before)
	}))
}
