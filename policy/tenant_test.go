package policy

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRules(t *testing.T) {
	rules := Rules{
		0: {Unit: "vllm@*.service", Class: ClassInference},
		1: {UID: new(uint32(7)), Class: ClassOptOut},
		2: {Cgroup: "/batch/job-*", Class: ClassTraining},
		3: {Unit: `a\x2db.slice`, Class: ClassBackground},
		4: {UID: new(uint32(7)), Class: ClassTraining},
		5: {Cgroup: "/batch", Class: ClassInteractive},
	}
	for cgroup, want := range map[string]int{
		"/system.slice/system-vllm.slice/vllm@a.service":          0,
		"/system.slice/vllm@a.service/workers":                    0,
		"/user.slice/user@1000.service/app.slice/vllm@a.service":  -1,
		"/system.slice/docker-1.scope/system.slice/vllm@.service": -1,
		"/batch/job-1/step/task":                                  2,
		"/batch/other":                                            5,
		"/batches":                                                -1,
		"/other/batch":                                            -1,
		`/a\x2db.slice/c.service`:                                 3,
		"/":                                                       -1,
	} {
		got, ok := rules.ForCgroup(cgroup, Workload{})
		if ok != (want >= 0) || (ok && got != Assignment{rules[want].Class, uint32(want)}) {
			t.Errorf("%s: got %+v, %t, want rule %d", cgroup, got, ok, want)
		}
	}
	if diff := cmp.Diff(map[uint32]Assignment{7: {ClassOptOut, 1}}, rules.ByUser()); diff != "" {
		t.Error(diff)
	}
	if got := rules.classOf(Candidate{Cgroup: "/batch/job-1", UID: 7}); got != ClassOptOut {
		t.Errorf("the earlier rule for the user lost to %v", got)
	}
}

func TestGlobsNegateAsInTheShell(t *testing.T) {
	for _, pattern := range []string{"job-[!0-3]", "job-[^0-3]"} {
		for name, want := range map[string]bool{"job-2": false, "job-7": true} {
			if got, err := MatchGlob(pattern, name); got != want || err != nil {
				t.Errorf("%s on %s: got %t, %v", pattern, name, got, err)
			}
		}
	}
}

func TestFairness(t *testing.T) {
	for cgroup, managed := range map[string]bool{
		"/kubepods.slice/kubepods-pod1.slice/cri-containerd-2.scope": true,
		"/kubepods/burstable/pod1/2":                                 true,
		"/kubelet.slice/kubelet-kubepods.slice/x":                    true,
		"/system.slice/slurmstepd.scope/job_7/step_0/user/task_0":    true,
		"/system.slice/node1_slurmstepd.scope/job_7":                 true,
		"/user.slice/user-1000.slice/session-1.scope":                false,
		"/system.slice/slurmd.service":                               false,
	} {
		if FairnessAuto.isStrict(cgroup) != managed || FairnessBoost.isStrict(cgroup) || !FairnessStrict.isStrict(cgroup) {
			t.Errorf("%s: want strict under auto to be %t, and the others fixed", cgroup, managed)
		}
	}
}
