//go:build all

package daemon_test

import (
	"testing"

	"stoker/vmtest"
)

// Two sockets, each a node, have three cores each. CPUs 2 and 5 are absent, and 1 and 3 offline.
// With 4 offline too, node 1 has no CPU.
func TestIrregularMachine(t *testing.T) {
	buildSim(t)
	vmtest.Run(t, vmtest.Guest{Sockets: 2, Cores: 3, NUMA: true}, func(t *testing.T) {
		const cpus = "/sys/devices/system/cpu/"
		// Newer kernels do not count an emulator's empty sockets as possible CPUs, so these are ejected.
		vmtest.WriteFile(t, cpus+"cpu2/firmware_node/eject", "1")
		vmtest.WriteFile(t, cpus+"cpu5/firmware_node/eject", "1")
		vmtest.Eventually(t, "four of six possible CPUs to be present", func() bool {
			return vmtest.ReadFile(t, cpus+"present") == "0-1,3-4" && vmtest.ReadFile(t, cpus+"possible") == "0-5"
		})
		vmtest.WriteFile(t, cpus+"cpu1/online", "0")
		vmtest.WriteFile(t, cpus+"cpu3/online", "0")
		vmtest.StartStoker(t)
		job := runJob(t, copySim(t, "system", 0), alice)
		expectScheduled := func(hotplugs int, online ...int) {
			t.Helper()
			awaitStatus(t, "the scheduler", func(s status) bool { return s.Hotplugs >= hotplugs && s.Attached })
			for _, cpu := range online {
				vmtest.Command{Argv: []string{"sleep", "0.01"}, CPUs: []int{cpu}}.Output(t)
			}
			awaitRole(t, job.PID, "launcher")
			awaitSteps(t, job)
			if s := statusOf(t); s.Ejections != 0 || vmtest.Scheduler(t) != "stoker" {
				t.Fatalf("on CPUs %v: %+v", online, s)
			}
		}
		expectScheduled(0, 0, 4)
		vmtest.WriteFile(t, cpus+"cpu4/online", "0")
		expectScheduled(1, 0)
		vmtest.WriteFile(t, cpus+"cpu3/online", "1")
		expectScheduled(2, 0, 3)
	})
}
