package core

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

func hasRole(role policy.Role) func(policy.Task) bool {
	return func(task policy.Task) bool { return task.Role == role }
}

func testRoles(t *testing.T) {
	// With no symbol and no name to go by, only its behaviour shows a proxy.
	stripped := sim.Command("allreduce")
	stripped.Env = append(stripped.Env, "LD_LIBRARY_PATH="+filepath.Join(filepath.Dir(stripped.Path), "stripped"))
	for _, c := range []struct {
		name string
		cmd  *exec.Cmd
	}{
		{"ForkedLoaders", sim.Command("train")},
		{"UnnamedProxy", sim.Command("allreduce")},
		{"StrippedProxy", stripped},
		{"EngineCore", sim.Command("serving")},
		{"LockHolder", sim.Command("lock")},
		{"NamesInAJob", sim.Script("thread [ name=pt_data_pin ready=loader pause ] gpu ready=launcher " + stage.Decode)},
	} {
		t.Run(c.name, func(t *testing.T) { stage.AwaitRoles(t, stage.Root.Start(t, c.cmd)) })
	}
}

func testJobMembers(t *testing.T) {
	// The first process stands for a login shell. Its other children are no part of the job,
	// whatever they are called. The launcher's own child is, but the fork cleared its role.
	// A forked launcher may have no probes until the daemon has heard of it, so it keeps calling.
	shell := stage.Root.Script(t, `
		fork [ name=pt_data_worker ready repeat [ burn=200 sleep=5000 ] ]
		fork [ ready repeat [ yield burn=200 sleep=5000 ] ]
		fork [ gpu ready=launcher until [ launch=2000 sync ]
			fork [ name=forked repeat [ burn=200 sleep=5000 ] ] `+stage.Decode+` ]
		ready reap`)
	stage.AwaitRoles(t, shell)
	launcher := shell.TIDs("launcher")[0]
	stage.Cue(t, launcher)
	stage.AwaitSteps(t, shell, 50)

	stage.AwaitRoles(t, shell)
	child := named(t, stage.Tasks(t), "forked")
	if int(child.Job) != launcher || child.Role != policy.RoleSupport {
		t.Errorf("the launcher's child is not a support thread of its job: %s", stage.Describe(child))
	}
}

func testRoleDecay(t *testing.T, s *stage.Stage) {
	s.Configure(t, `role_decay = "500ms"`)
	job := stage.Root.Script(t, `gpu thread [ ready=support pause ] ready=launcher
		repeat [ until [ launch=4000 sync ] await ]`)
	stage.AwaitRoles(t, job)
	stage.Cue(t, job.PID)
	for _, thread := range job.Threads {
		stage.Await(t, thread.TID, "out of the job", hasRole(policy.RoleOther))
	}
	stage.Cue(t, job.PID)
	stage.AwaitRoles(t, job)
}

// At an epoch's end a launcher sleeps until its new loaders have a batch.
func testRolesWhileLoading(t *testing.T, s *stage.Stage) {
	s.Configure(t, `role_decay = "500ms"`)
	start := func(childWords string) *sim.Job {
		job := stage.Root.Script(t, "gpu ready=launcher until [ launch=9310 sync ] repeat=150 [ launch=9310 sync ] "+
			"fork [ name=child-"+childWords+" "+childWords+" ] step pause")
		stage.AwaitRoles(t, job)
		stage.Cue(t, job.PID)
		return job
	}
	idle, busy := start("pause"), start("spin")
	vmtest.Eventually(t, "the epochs to end", func() bool { return idle.Count() > 0 && busy.Count() > 0 })
	// Well past the end of a role, and well short of the longest that children can prolong one.
	// The launchers make no more calls, so a role that one lost meanwhile would stay lost.
	time.Sleep(4 * time.Second)
	tasks := stage.Tasks(t)

	if launcher := tasks[busy.PID]; launcher.Role != policy.RoleLauncher {
		t.Errorf("the launcher of a busy child lost its role: %s", stage.Describe(launcher))
	}
	if child := named(t, tasks, "child-spin"); int(child.Job) != busy.PID || child.Phase != policy.PhaseDataLoading {
		t.Errorf("the busy child is not loading data for the job: %s", stage.Describe(child))
	}
	if launcher, child := tasks[idle.PID], named(t, tasks, "child-pause"); launcher.Role != policy.RoleOther || child.Role != policy.RoleOther {
		t.Errorf("want no roles with an idle child:\n%s\n%s", stage.Describe(launcher), stage.Describe(child))
	}
}

func named(t *testing.T, tasks map[int]policy.Task, name string) policy.Task {
	t.Helper()
	for _, task := range tasks {
		if task.Comm == name {
			return task
		}
	}
	t.Fatalf("no thread is named %s", name)
	return policy.Task{}
}
