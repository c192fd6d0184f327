//go:build all

package daemon_test

import (
	"strings"
	"testing"

	"stoker/vmtest"
)

func TestIsolatedCPUsAreRefused(t *testing.T) {
	vmtest.Run(t, vmtest.Guest{Cmdline: []string{"isolcpus=1"}}, func(t *testing.T) {
		expectRefusal(t, 0, "CPUs 1 are isolated by isolcpus=", "boot without it")
		vmtest.StartStoker(t, "--observe")
	})
}

func TestKernelWithoutSchedExt(t *testing.T) {
	buildSim(t)
	vmtest.Run(t, vmtest.Guest{Kernel: "stock"}, func(t *testing.T) {
		expectRefusal(t, 0, "without CONFIG_SCHED_CLASS_EXT", "--observe")

		vmtest.StartStoker(t, "--observe")
		job := runJob(t, copySim(t, "system", 0), alice)
		awaitRole(t, job.PID, "launcher")
		vmtest.Eventually(t, "the launcher to be measured", func() bool {
			m := vmtest.Metrics(t)
			return m.Value("stoker_cpu_seconds_total", "role", "launcher") > 0 && m.Value("stoker_sync_seconds_total") > 0 &&
				m.Value("stoker_runqueue_wait_seconds_count", "role", "launcher") > 0
		})
		if s := statusOf(t); s.Mode != "observe" || s.ModeSource != "flag" || s.Attached {
			t.Errorf("status %+v", s)
		}
		if out, code := vmtest.TryStoker(t, "mode", "schedule"); code != 1 || !strings.Contains(out, "started with --observe") {
			t.Errorf("mode schedule: exit status %d, %s", code, out)
		}
	})
}
