//go:build all

package fleet_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/fakekfd"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

func taskOf(t *testing.T, tid int) vmtest.Task {
	t.Helper()
	tasks := vmtest.Tasks(t)
	if i := slices.IndexFunc(tasks, func(task vmtest.Task) bool { return task.TID == tid }); i >= 0 {
		return tasks[i]
	}
	return vmtest.Task{}
}

func TestAMD(t *testing.T) {
	buildStandIns(t)
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		dir := filepath.Dir(installSim(t))
		// As in a PyTorch wheel, the libraries are the user's, so only the kernel can vouch for the job.
		vmtest.Output(t, "chown", "-R", "65534", dir)
		fakekfd.Mount(t, fakekfd.Device{}, fakekfd.Device{})
		vmtest.StartStoker(t)
		start := func(t *testing.T, words string) *sim.Job {
			cmd := sim.HIPScript(words)
			cmd.Path = filepath.Join(dir, filepath.Base(cmd.Path))
			job := sim.Run(t, cmd)
			fakekfd.Mount(t, fakekfd.Device{}, fakekfd.Device{Utilization: 64, Memory: map[int]uint64{job.PID: 1 << 30}})
			return job
		}
		t.Run("a job gets its roles and its GPU", func(t *testing.T) {
			job := start(t, "gpu ready=launcher repeat [ launch=20000 allreduce sync read=4 query step ]")
			vmtest.Eventually(t, "a launcher on GPU 1, and RCCL's proxy", func() bool {
				task := taskOf(t, job.PID)
				return task.Role == "launcher" && task.GPUID != nil && *task.GPUID == 1 && task.GPUUtilization != nil && *task.GPUUtilization == 64 &&
					slices.ContainsFunc(vmtest.Tasks(t), func(task vmtest.Task) bool { return task.PID == job.PID && task.Role == "collective" })
			})
			awaitHits(t, "launch", "sync", "copy", "query", "collective")
			expectAll(t, vmtest.Stoker(t, "doctor"), "amdgpu answers (GPUs: 2)", "libamdhip64: "+dir)
		})
		// No probe times these: samples must find the thread in the HSA runtime.
		t.Run("a full queue is seen and lent", func(t *testing.T) {
			job := start(t, "gpu ready=launcher repeat [ launch=2000 step ]")
			stage.Root.Spinners(t, 4, "")
			stage.AwaitSoon(t, job.PID, "lending", func(task policy.Task) bool { return task.LentNs > 0 })
			lent := func() time.Duration { return time.Duration(stage.Tasks(t)[job.PID].LentNs) }
			stage.ExpectMedian(t, "the time lent", stage.AtLeast(0.4), time.Second, stage.Ratio(lent, stage.Wall))
		})
	})
}

func awaitHits(t *testing.T, probes ...string) {
	t.Helper()
	for _, probe := range probes {
		vmtest.Eventually(t, "a hit of the probe "+probe, func() bool { return vmtest.Metrics(t).Value("stoker_probe_hits_total", "probe", probe) > 0 })
	}
}
