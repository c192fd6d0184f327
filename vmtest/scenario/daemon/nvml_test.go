//go:build all

package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
)

func TestNVML(t *testing.T) {
	buildSim(t)
	must(t, fakenvml.Build())
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		job := runJob(t, copySim(t, "system", 0), bob)
		healthy := func(more ...fakenvml.Process) fakenvml.State {
			state := fakenvml.GPUs(8)
			state.Devices[5].Utilization = 90
			state.Devices[5].Processes = append([]fakenvml.Process{{PID: job.PID, Memory: 1 << 30, Utilization: 64}}, more...)
			return state
		}
		nvml := fakenvml.Install(t, "/tmp/nvml", healthy())
		vmtest.WriteFile(t, configPath, fmt.Sprintf("[nvml]\nlibrary = %q\npoll_interval = \"300ms\"\n", nvml.Path))
		vmtest.StartStoker(t)

		// awaitJob waits for the job to be a launcher with a GPU and a utilisation; -1 for unknown.
		awaitJob := func(t *testing.T, gpu, utilization int) {
			t.Helper()
			vmtest.Eventually(t, fmt.Sprintf("a launcher on GPU %d at %d%%", gpu, utilization), func() bool {
				task := taskOf(t, job.PID)
				return task.Role == "launcher" && orMinusOne(task.GPUID) == gpu && orMinusOne(task.GPUUtilization) == utilization
			})
		}
		// step runs a subtest, after which all must be as before with nothing but a sound driver.
		step := func(name string, body func(t *testing.T)) {
			t.Run(name, func(t *testing.T) {
				body(t)
				awaitSteps(t, job)
				fakenvml.Install(t, filepath.Dir(nvml.Path), healthy())
				awaitJob(t, 5, 64)
				if s := statusOf(t); !s.Attached || s.Ejections != 0 {
					t.Errorf("status %+v", s)
				}
			})
		}
		awaitJob(t, 5, 64)

		step("confirms a job with its own libcuda", func(t *testing.T) {
			testOwnLibrary(t, func(pid int) { nvml.Set(healthy(fakenvml.Process{PID: pid, MPS: true})) })
		})
		step("denies a process that it does not list", func(t *testing.T) {
			nvml.Set(fakenvml.GPUs(8))
			awaitRole(t, job.PID, "other")
		})
		for fault, cause := range map[fakenvml.Fault]string{
			fakenvml.Hang: "did not answer", fakenvml.Crash: "died", fakenvml.Unloaded: "not loaded", fakenvml.Miscount: "cannot be right",
		} {
			step(string(fault), func(t *testing.T) {
				nvml.Set(fakenvml.State{Fault: fault})
				awaitStatus(t, "the fault", func(s status) bool { return strings.Contains(s.NVMLError, cause) })
				awaitJob(t, -1, -1)
				if m := vmtest.Metrics(t); m.Value("stoker_nvml_up") != 0 || m.Value("stoker_nvml_failures_total") == 0 {
					t.Error("the metrics do not show the fault")
				}
				restartNVML(t) // or the waits would double from one fault to the next
			})
		}
		step("library removed", func(t *testing.T) {
			must(t, os.Remove(nvml.Path))
			restartNVML(t)
			awaitStatus(t, "NVML to be absent", func(s status) bool { return s.NVML == "absent" })
			awaitJob(t, -1, -1)
		})
		step("nonsense", func(t *testing.T) {
			state := fakenvml.GPUs(8)
			state.Devices[0].Lost = true
			state.Devices[2] = fakenvml.Device{Utilization: 4000, MemoryTotal: 1, MemoryUsed: 2, Processes: []fakenvml.Process{
				{PID: job.PID, Utilization: 250, Memory: 1 << 63}, {PID: 0}, {PID: 1}, {PID: -1}, {PID: 4_000_000},
			}}
			nvml.Set(state)
			awaitJob(t, 2, -1)
			if role := taskOf(t, 1).Role; role != "other" {
				t.Errorf("init is %s", role)
			}
			if value, found := vmtest.Metrics(t).Lookup("stoker_gpu_utilization_ratio", "gpu", "2"); found {
				t.Errorf("the metrics pass on a utilisation of %v", value)
			}
		})
		step("MIG", func(t *testing.T) {
			state := healthy()
			state.Devices[5].MIG = true
			nvml.Set(state)
			awaitJob(t, 5, -1)
		})
		step("release and resume", func(t *testing.T) {
			if n := countMappers(t, nvml.Path); n != 1 {
				t.Errorf("%d processes have NVML open, want the daemon's child alone", n)
			}
			vmtest.Stoker(t, "gpus", "release")
			if n, s := countMappers(t, nvml.Path), statusOf(t); n != 0 || s.NVML != "released" {
				t.Errorf("%d processes have NVML open, and it is %s", n, s.NVML)
			}
			awaitJob(t, -1, -1)
			vmtest.Stoker(t, "gpus", "resume")
		})
		t.Run("missing symbol", func(t *testing.T) {
			state := healthy()
			state.Missing = []string{"nvmlDeviceGetProcessUtilization"}
			nvml.Set(state)
			restartNVML(t)
			awaitJob(t, 5, 90)
		})
	})
}

func testOwnLibrary(t *testing.T, confirm func(pid int)) {
	own := copySim(t, "own", alice)
	private := runJob(t, own, alice)
	confirm(private.PID)
	awaitRole(t, private.PID, "launcher")
	if seen := decode[status](t, vmtest.Command{Argv: []string{vmtest.Binary(), "status", "--json"}, User: bob}.Output(t)); seen.probes(own) {
		t.Error("a user sees the path of another's library")
	}
	// Its probes are in place now, and must not count for a process that NVML does not list.
	tagalong := runJob(t, own, alice)
	awaitSteps(t, tagalong)
	if role := taskOf(t, tagalong.PID).Role; role != "other" {
		t.Errorf("a process that only shares the library is %s", role)
	}
}

func restartNVML(t *testing.T) {
	t.Helper()
	vmtest.Stoker(t, "gpus", "release")
	vmtest.Stoker(t, "gpus", "resume")
}

func orMinusOne[T uint8 | uint32](value *T) int {
	if value == nil {
		return -1
	}
	return int(*value)
}

func countMappers(t *testing.T, library string) (n int) {
	t.Helper()
	tables, err := filepath.Glob("/proc/[0-9]*/maps")
	must(t, err)
	for _, table := range tables {
		if text, _ := os.ReadFile(table); strings.Contains(string(text), library) { // the process may have exited
			n++
		}
	}
	return n
}
