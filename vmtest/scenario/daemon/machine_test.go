//go:build all

package daemon_test

import (
	"testing"

	"stoker/vmtest"
)

// Two sockets, each a node, have two cores each, and two more sockets are empty. With CPUs 1 and 2
// offline the numbers have a hole; with 3 offline too, node 1 has no CPU.
func TestIrregularMachine(t *testing.T) {
	buildSim(t)
	vmtest.Run(t, vmtest.Guest{Sockets: 2, Cores: 2, MaxCPUs: 8, NUMA: true}, func(t *testing.T) {
		const cpus = "/sys/devices/system/cpu/"
		if possible := vmtest.ReadFile(t, cpus+"possible"); possible != "0-7" {
			t.Fatalf("the possible CPUs are %s", possible)
		}
		vmtest.WriteFile(t, cpus+"cpu1/online", "0")
		vmtest.WriteFile(t, cpus+"cpu2/online", "0")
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
		expectScheduled(0, 0, 3)
		vmtest.WriteFile(t, cpus+"cpu3/online", "0")
		expectScheduled(1, 0)
		vmtest.WriteFile(t, cpus+"cpu2/online", "1")
		expectScheduled(2, 0, 2)
	})
}
