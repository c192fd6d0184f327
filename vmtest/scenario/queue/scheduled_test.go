//go:build all

package queue_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/queue/jobinfo"
	"stoker/vmtest"
	"stoker/vmtest/sim"
)

// With stoker's scheduler running the machine, a submitted job is a GPU job, and its CPUs are enforced.
func TestScheduled(t *testing.T) {
	simDir, err := sim.Build()
	must(t, err)
	onNode(t, "", func(t *testing.T, n *node) {
		n.story(t, "launcher", func(t *testing.T, _ *node) {
			// NVML never lists it, and it is a grandchild of the shim.
			id := submit(t, alice, "--gpu-devices 5 --class training", "sh", "-c", `"$0" decode; true`, filepath.Join(simDir, "workload"))
			isLauncher := func() bool {
				return slices.ContainsFunc(vmtest.Tasks(t), func(task vmtest.Task) bool {
					return task.Role == "launcher" && task.GPUID != nil && *task.GPUID == 5
				})
			}
			vmtest.Eventually(t, "a launcher on GPU 5", isLauncher)
			gpu := awaitGPU(t, 5, "have a latency", func(g api.GPU) bool { return g.AverageLatencyMs > 0 })
			t.Logf("a sync of four 1 ms kernels shows as %.1f ms", gpu.AverageLatencyMs)
			if gpu.AverageLatencyMs < 2 || gpu.LoadFactor <= 0.1 {
				t.Errorf("got %+v", gpu)
			}
			vmtest.Output(t, "systemctl", "restart", "stoker")
			vmtest.Eventually(t, "the next daemon to find the launcher", isLauncher)
			await(t, id, jobinfo.Running, "")
		})
		n.story(t, "CPUs", func(t *testing.T, _ *node) {
			id := submit(t, alice, "--cpus 0.25", "sh", "-c", "echo $$; while :; do :; done")
			pidOf(t, id)
			cgroup := fmt.Sprintf("/sys/fs/cgroup/stoker.slice/stoker-job-%d.service", id)
			began, before := time.Now(), vmtest.CgroupCPUTime(t, cgroup)
			vmtest.Eventually(t, "a second of CPU time", func() bool { return vmtest.CgroupCPUTime(t, cgroup)-before > time.Second })
			if share := float64(vmtest.CgroupCPUTime(t, cgroup)-before) / float64(time.Since(began)); share > 0.35 {
				t.Errorf("a job held to 0.25 CPUs got %.2f", share)
			}
		})
	})
}
