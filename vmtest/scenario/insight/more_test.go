//go:build all

package insight

import (
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/diag/top"
	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

func testHealthy(t *testing.T) {
	for _, name := range []string{"decode", "blocking", "jitter"} {
		t.Run(name, func(t *testing.T) { expectHealthy(t, sim.Command(name)) })
	}
	t.Run("LoadersKeepUp", func(t *testing.T) { expectHealthy(t, sim.Command("feeders", "--load-ms=4", "--kernel-ms=40")) })
	t.Run("PinnedWithRoom", func(t *testing.T) { expectHealthy(t, sim.Script("cpus=1 gpu ready=launcher "+stage.Decode)) })
	t.Run("UnderItsQuota", func(t *testing.T) {
		place := stage.Place{Cgroup: vmtest.Cgroup(t, "roomy", map[string]string{"cpu.max": "150000 100000"})}
		expectCauses(t, launcher(t, place, "", stage.Decode))
	})
	t.Run("BesideANeighbour", func(t *testing.T) {
		stage.Root.Spinners(t, 1, "")
		expectHealthy(t, sim.Command("decode"))
	})
}

func TestWhyWhileScheduling(t *testing.T) {
	stage.Run(t, vmtest.Guest{}, func(t *testing.T, s *stage.Stage) {
		t.Run("Healthy", testHealthy)
		t.Run("ContentionIsCured", func(t *testing.T) {
			stage.Root.Spinners(t, 6, "")
			expectHealthy(t, sim.Command("decode"))
		})
		t.Run("Quota", testQuota)
		t.Run("HeldCrowd", testHeldCrowd)
		t.Run("NarrowAffinity", testNarrowAffinity)
		t.Run("Loaders", testLoaders)
		t.Run("IO", testIO)
		t.Run("Straggler", testStraggler)
		t.Run("Trace", testTrace)
		t.Run("Top", func(t *testing.T) { testTopOfBusyNode(t, s) })
	})
}

func testTopOfBusyNode(t *testing.T, s *stage.Stage) {
	// A busy host makes lends late, and a launcher then rests from lending for thousands of syncs.
	// So the view is open before the first, and the syncs are long.
	term := openTerminal(t, "stoker top --interval=2s")
	term.await("schedule mode   jobs: 0 ")
	stage.Root.Spinners(t, 4, "")
	serve := launcher(t, stage.Root, "name=serve", "repeat [ burn=500 launch=100000 sync step ]")
	stage.AwaitSoon(t, serve.PID, "lending", func(task policy.Task) bool { return task.LentNs > 0 })
	stage.ExpectMedian(t, "CPUs lent back", between(0.3, 1.1), time.Second, func(window time.Duration) float64 {
		return ask[top.Frame](t, "top", "--interval="+window.String()).LentCPUs
	})
	term.await(`jobs: 1   lent back: [\d.]*[1-9]`, `launcher .* [1-9]\d*% serve$`)

	train := stage.Root.Start(t, sim.Command("train"))
	state := fakenvml.GPUs(2)
	for i, job := range []*sim.Job{train, serve} {
		d := &state.Devices[i]
		d.Utilization, d.MemoryUsed = uint32(70+20*i), uint64(20+40*i)<<30
		d.Processes = []fakenvml.Process{{PID: job.PID, Memory: d.MemoryUsed, Utilization: d.Utilization}}
	}
	s.NVML(t, state)
	stage.AwaitRoles(t, train)
	term.await(`schedule mode   jobs: 2 `, `1 +90% \[######### \] +60\.0/80 GiB +1 `, `job, GPU 0 `, `\d+   loader `)
	t.Logf("with its styles: %q", term.tmux("capture-pane", "-p", "-e", "-N"))
}

// With the daemon frozen, nothing empties the kernel's buffer.
func testTraceCountsDrops(t *testing.T, s *stage.Stage) {
	var dropped uint64
	var flood *sim.Job
	err := api.Trace.Call(t.Context(), api.SocketPath, api.TraceRequest{Duration: 6 * time.Second}, func(chunk api.TraceChunk) error {
		if dropped = chunk.Dropped; flood != nil {
			return nil
		}
		s.Daemon.Signal(syscall.SIGSTOP)
		defer s.Daemon.Signal(syscall.SIGCONT)
		flood = stage.Root.Script(t, "thread=3 [ ready repeat [ yield ] ] ready repeat [ yield ]")
		defer flood.Stop()
		vmtest.Eventually(t, "the buffer to overflow", func() bool {
			return regexp.MustCompile(`"nr_dropped": [1-9]`).MatchString(vmtest.Output(t, "bpftool", "map", "dump", "name", ".bss"))
		})
		return nil
	})
	if err != nil || dropped == 0 {
		t.Errorf("the trace ends with %v, and counts %d dropped", err, dropped)
	}
}

func TestWhileObserving(t *testing.T) {
	stage.RunWith(t, vmtest.Guest{}, observe, func(t *testing.T, s *stage.Stage) {
		t.Run("Healthy", testHealthy)
		t.Run("FullQueueBesideARival", func(t *testing.T) {
			// It spins for nearly half of the time, and samples see about half of that.
			job := launcher(t, stage.Root, "cpus=2", "repeat [ repeat=20 [ busy=53 launch=1931 ] step ]")
			stage.Root.Spinners(t, 1, "cpus=2")
			stage.Settle()
			stage.ExpectMedian(t, "its time waited", between(0.08, 0.55), time.Second, stage.Ratio(stage.GPUWait(t, job.PID), stage.Wall))
		})
		t.Run("CompareIdle", testCompareIdle)
		t.Run("CompareContended", testCompareContended)
		t.Run("CompareAsText", func(t *testing.T) {
			launcher(t, stage.Root, "name=decode", stage.Decode)
			stage.Root.Spinners(t, 6, "name=make")
			t.Log(vmtest.Stoker(t, "why"))
			out := vmtest.Stoker(t, "compare", "--window=1s", "--settle=300ms")
			if t.Log(out); !regexp.MustCompile(`decode +syncs/s .* higher\n`).MatchString(out) {
				t.Error("it shows no gain")
			}
		})
		t.Run("CompareKilled", func(t *testing.T) {
			launcher(t, stage.Root, "", stage.Decode)
			client := vmtest.Start(t, vmtest.Binary(), "compare", "--window=2s", "--settle=0")
			vmtest.Eventually(t, "the scheduler to attach", func() bool { return vmtest.Scheduler(t) != "" })
			client.Signal(syscall.SIGKILL)
			vmtest.Eventually(t, "the mode to come back", func() bool { return stage.Status(t).ModeSource == "config" && vmtest.Scheduler(t) == "" })
		})
		t.Run("TraceInterrupted", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "trace.json")
			client := vmtest.Start(t, vmtest.Binary(), "trace", "--duration=5m", "-o", path)
			vmtest.Eventually(t, "the file to begin", func() bool { found, _ := filepath.Glob(path); return found != nil })
			if !isWatching(t) {
				t.Error("bpftool does not list the hooks")
			}
			client.Signal(syscall.SIGINT)
			if code := client.Wait(); code != 0 || len(readTrace(t, path).TraceEvents) == 0 {
				t.Errorf("it exits %d, or kept nothing: %s", code, client.Log())
			}
			vmtest.Eventually(t, "the hooks to be gone", func() bool { return !isWatching(t) })
		})
		t.Run("TraceCountsDrops", func(t *testing.T) { testTraceCountsDrops(t, s) })
		t.Run("NoJob", func(t *testing.T) {
			for command, want := range map[string]string{"why": "No GPU job", "why 1": "not part of a GPU job", "compare": "nothing to compare"} {
				if out, _ := vmtest.TryStoker(t, strings.Fields(command)...); !strings.Contains(out, want) {
					t.Errorf("%s: want %q, got %s", command, want, out)
				}
			}
		})
	})
}

func TestWaitsWhileScheduling(t *testing.T) {
	stage.Run(t, vmtest.Guest{}, func(t *testing.T, _ *stage.Stage) { testWaits(t) })
}
