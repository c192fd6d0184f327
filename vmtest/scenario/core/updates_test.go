package core

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
)

func testUpdates(t *testing.T) {
	job := stage.Root.Script(t, "ready burn=2000 step pause")
	tid := strconv.Itoa(job.PID)
	vmtest.Eventually(t, "the thread to pause", func() bool { return job.Count() > 0 })
	expect := func(when string, role policy.Role, want policy.TaskUpdate) {
		t.Helper()
		task := stage.Tasks(t)[job.PID]
		if task.CPUBurstDurationNs == nil {
			t.Errorf("%s, the burst is no longer measured", when)
		}
		task.CPUBurstDurationNs, task.IOWaitFraction = nil, nil
		if diff := cmp.Diff(want, task.TaskUpdate); diff != "" || task.Role != role {
			t.Errorf("%s, the role is %v, want %v; fields (-want +got):\n%s", when, task.Role, role, diff)
		}
	}

	vmtest.Stoker(t, "update", tid, `{"gpu_id":7}`)
	expect("after one update", policy.RoleOther, policy.TaskUpdate{GPUID: new(uint32(7))})
	vmtest.Stoker(t, "update", tid, `{"nccl_active":true}`)
	expect("after another", policy.RoleCollective, policy.TaskUpdate{GPUID: new(uint32(7)), NCCLActive: new(true)})
	awaitPhase(t, job.PID, policy.PhaseNCCLCollective)
	vmtest.Stoker(t, "update", tid, "--clear")
	expect("after clearing", policy.RoleOther, policy.TaskUpdate{})

	// Any other thread that starts meanwhile may take the id, and keep it.
	vmtest.Eventually(t, "a new thread to get a dead one's id", func() bool {
		dead := job.PID
		vmtest.Stoker(t, "update", strconv.Itoa(dead), `{"nccl_active":true}`)
		job.Stop()
		vmtest.WriteFile(t, "/proc/sys/kernel/ns_last_pid", strconv.Itoa(dead-1))
		job = stage.Root.Script(t, "ready pause")
		return job.PID == dead
	})
	expect("in a new thread with the same id", policy.RoleOther, policy.TaskUpdate{})
}
