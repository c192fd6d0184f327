package policy

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func knownPod(uid string) string { return map[string]string{"ab-12": "ml/train-0"}[uid] }

func TestWorkloadOf(t *testing.T) {
	pod := Workload{WorkloadPod, "ml/train-0"}
	for cgroup, want := range map[string]Workload{
		"/kubepods.slice/kubepods-podab_12.slice/cri-containerd-9.scope":                        pod,
		"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podab_12.slice":            pod,
		"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podab_12.slice/crio-9.scope/in": pod,
		"/kubepods/besteffort/podab-12/9":                                                       pod,
		"/kubepods/podab-12/kubepods.slice/kubepods-podff.slice":                                pod,

		"/kubepods/podff-00/9":                                    {WorkloadPod, "ff-00"},
		"/kubepods.slice/kubepods-burstable.slice":                {WorkloadCgroup, "/kubepods.slice/kubepods-burstable.slice"},
		"/system.slice/slurmstepd.scope/job_7/step_0/user/task_0": {WorkloadSlurm, "7"},
		"/system.slice/n1_slurmstepd.scope/job_71":                {WorkloadSlurm, "71"},
		"/system.slice/slurmstepd.scope/s0123456789ABC/step_0":    {WorkloadSlurm, "s0123456789ABC"},
		"/system.slice/slurmstepd.scope/system":                   {WorkloadUnit, "slurmstepd.scope"},
		"/system.slice/system-vllm.slice/vllm@a.service/workers":  {WorkloadUnit, "vllm@a.service"},
		"/batch/one/two": {WorkloadCgroup, "/batch"},
		"/":              {WorkloadCgroup, "/"},
	} {
		if got := WorkloadOf(cgroup, knownPod); got != want {
			t.Errorf("%s: got %v, want %v", cgroup, got, want)
		}
	}
}

func TestUsersCannotRenameTheirWorkload(t *testing.T) {
	names := rapid.SampledFrom([]string{
		"kubepods", "podab-12", "kubepods.slice", "kubepods-podab_12.slice", "system.slice", "slurmstepd.scope", "job_7", "a.service", "..x",
	})
	rapid.Check(t, func(t *rapid.T) {
		cgroup := "/user.slice/user-1000.slice/user@1000.service/" + strings.Join(rapid.SliceOf(names).Draw(t, "below"), "/")
		if got := WorkloadOf(cgroup, knownPod); got != (Workload{WorkloadUnit, "user@1000.service"}) {
			t.Fatalf("%s is %v", cgroup, got)
		}
	})
}

func TestRulesForWorkloads(t *testing.T) {
	rules := Rules{{Pod: "ml/serve-*", Class: ClassInference}, {Pod: "*/*", Class: ClassTraining}, {SlurmJob: "7?", Class: ClassBackground}}
	for workload, want := range map[Workload]Class{
		{WorkloadPod, "ml/serve-1"}:  ClassInference,
		{WorkloadPod, "web/serve-1"}: ClassTraining,
		{WorkloadPod, "ab-12"}:       ClassDefault,
		{WorkloadSlurm, "71"}:        ClassBackground,
		{WorkloadSlurm, "7"}:         ClassDefault,
		{WorkloadCgroup, "/71"}:      ClassDefault,
	} {
		if got, _ := rules.ForCgroup("/x", workload); got.Class != want || rules.classOf(Candidate{Cgroup: "/x", Workload: workload}) != want {
			t.Errorf("%v: got %v, want %v", workload, got.Class, want)
		}
	}
}
