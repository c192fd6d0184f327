//go:build all

package recorder

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/internal/diag/history"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

const observe = `mode = "observe"`

// trial is one seeded variation of a fault.
type trial struct {
	*testing.T
	*rand.Rand
	stage *stage.Stage
	seed  int
}

func (r trial) between(least, most int) int { return least + r.IntN(most-least+1) }

// script starts a launcher whose steps also do something else.
func (r trial) script(place stage.Place, setup, more string) int {
	return place.Script(r.T, fmt.Sprintf("gpu %s ready=launcher repeat [ burn=%d %s launch=%d sync ]", setup, r.between(300, 1500), more, r.between(4000, 9000))).PID
}

func (r trial) cgroup(name, file string, value any) stage.Place {
	return stage.Place{Cgroup: vmtest.Cgroup(r.T, name, map[string]string{file: fmt.Sprint(value)})}
}

// onGPU has NVML list processes on a GPU of the second node.
func (r trial) onGPU(clients ...fakenvml.Process) {
	state := fakenvml.GPUs(1)
	state.Devices[0].CPUs, state.Devices[0].Processes = 2, clients
	r.stage.NVML(r.T, state)
}

// faults start a job, and return its process once the fault is under way. That of "" has none.
var faults = []struct {
	cause string
	start func(r trial) int
}{
	{"", func(r trial) int { return stage.Root.Start(r.T, train("none", r.seed)).PID }},
	{"", func(r trial) int { return r.script(stage.Root, "", "") }},
	{"cpu-contention", func(r trial) int {
		stage.Root.Crowd(r.T, r.between(3, 4), "")
		return r.script(stage.Root, "", "burn=2000")
	}},
	{"cpu-weight", func(r trial) int {
		r.cgroup("heavy", "cpu.weight", 100).Crowd(r.T, r.between(2, 3), "")
		return r.script(r.cgroup("light", "cpu.weight", r.between(10, 25)), "", "burn=2000")
	}},
	{"cpu-quota", func(r trial) int {
		return r.script(r.cgroup("capped", "cpu.max", fmt.Sprint(r.between(20000, 50000), " 100000")), "", "burn=4000")
	}},
	{"io-bound", func(r trial) int { return r.script(stage.Root, "", fmt.Sprint("io=", r.between(5000, 30000))) }},
	{"launch-bound", func(r trial) int { return stage.Root.Start(r.T, train("slow", r.seed)).PID }},
	{"gil-contention", func(r trial) int { return stage.Root.Start(r.T, train("gil", r.seed)).PID }},
	{"memory-pressure", func(r trial) int {
		vmtest.WriteFile(r.T, "/sys/fs/cgroup/cgroup.subtree_control", "+memory")
		place := r.cgroup("tight", "memory.high", "max")
		pid := place.Start(r.T, train("memory", r.seed)).PID
		var anonymous int
		if _, err := fmt.Sscanf(vmtest.ReadFile(r.T, place.Cgroup+"/memory.stat"), "anon %d", &anonymous); err != nil {
			r.Fatal(err)
		}
		vmtest.WriteFile(r.T, place.Cgroup+"/memory.high", strconv.Itoa(anonymous*r.between(104, 110)/100))
		return pid
	}},
	{"periodic-stall", func(r trial) int {
		pid := stage.Root.Start(r.T, train("periodic", r.seed)).PID
		awaitRecord(r.T, pid, time.Now(), "four stalls", func(j history.Job) bool { return j.StallCount >= 4 })
		return pid
	}},
	{"hung", func(r trial) int {
		began, job := time.Now(), stage.Root.Start(r.T, sim.Waiting(train("ranks", r.seed), sim.Sleep))
		awaitSeconds(r.T, job.PID, began, 2)
		signal(r.T, job.PIDs()[1-slices.Index(job.PIDs(), job.PID)], syscall.SIGUSR2)
		awaitSeconds(r.T, job.PID, time.Now(), 8)
		return job.PID
	}},
	{"shared-gpu", func(r trial) int {
		pid, other, share := r.script(stage.Root, "cpus=2", ""), vmtest.Start(r.T, "sleep", "600"), uint32(r.between(35, 70))
		r.onGPU(fakenvml.Process{PID: pid, Memory: 1 << 30, Utilization: 95 - share}, fakenvml.Process{PID: other.Pid, Memory: 1 << 30, Utilization: share})
		return pid
	}},
	{"remote-memory", func(r trial) int {
		cmd := train("pinned", r.seed)
		cmd.Path, cmd.Args = "/usr/bin/taskset", append([]string{"taskset", "1"}, cmd.Args...)
		pid := stage.Root.Start(r.T, cmd).PID
		vmtest.Output(r.T, "taskset", "-ap", "2", strconv.Itoa(pid))
		r.onGPU(fakenvml.Process{PID: pid, Memory: 1 << 30, Utilization: 92})
		return pid
	}},
}

// judge fails unless the record of some seconds, and then a watch, rank a cause first. Nothing asks the
// daemon in those seconds: to load a watch it takes both emulated CPUs, and the record rightly says so.
func judge(t *testing.T, pid int, want string) {
	t.Helper()
	awaitSeconds(t, pid, time.Now(), 0.1)
	since := time.Now()
	time.Sleep(4 * time.Second)
	past := awaitSeconds(t, pid, since, 3.5)
	live := watch(t, pid, 2*time.Second)
	var watched, kept []string
	for _, f := range live.Findings {
		watched = append(watched, string(f.Cause))
		t.Log(f.Evidence)
	}
	for _, c := range past.Causes {
		kept = append(kept, c.Cause)
	}
	t.Logf("injected %q, watched %q, recorded %q\nwatched: %.2v\nrecorded: %.2v", want, watched, kept, live.Time, past.Time)
	for _, got := range [][]string{watched, kept} {
		if strings.Join(got[:min(len(got), 1)], "") != want {
			t.Errorf("%q is not first in %q; the record has %+v, %+v", want, got, past.Causes, past.Stalls)
		}
	}
}

// TestCauses injects each fault in the variation that $SEED chooses.
func TestCauses(t *testing.T) {
	seed, err := strconv.Atoi(cmp.Or(os.Getenv("SEED"), "1"))
	if err != nil {
		t.Fatal(err)
	}
	stage.RunWith(t, vmtest.Guest{Sockets: 2, NUMA: true}, observe, func(t *testing.T, s *stage.Stage) {
		t.Run("ShortStall", func(t *testing.T) {
			began, pid := time.Now(), stage.Root.Start(t, train("none", seed)).PID
			awaitSeconds(t, pid, began, 2)
			signal(t, pid, syscall.SIGUSR1)
			pause := stallThat(awaitSeconds(t, pid, time.Now(), 1), isPause)
			if t.Logf("a pause of 200 ms is recorded as %+v", pause); pause == nil || pause.LostSeconds < 0.14 || pause.LostSeconds > 0.26 {
				t.Fail()
			}
		})
		for i, fault := range faults {
			t.Run(fault.cause, func(t *testing.T) {
				judge(t, fault.start(trial{t, rand.New(rand.NewPCG(uint64(seed), uint64(i))), s, seed}), fault.cause)
			})
		}
	})
}
