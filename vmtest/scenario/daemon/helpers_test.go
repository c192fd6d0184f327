// Package daemon_test tests "stoker run" as an operator meets it: start-up, the service, trust and recovery.
package daemon_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stoker/vmtest"
	"stoker/vmtest/sim"
)

const (
	configPath = "/etc/stoker/stoker.toml"
	pinDir     = "/sys/fs/bpf/stoker"

	alice, bob = 1001, 1002
)

// status is declared apart from the product's type, so that a change to the JSON breaks the tests.
type status struct {
	PID         int    `json:"pid"`
	Mode        string `json:"mode"`
	ModeSource  string `json:"mode_source"`
	Attached    bool   `json:"attached"`
	Ejections   int    `json:"ejections"`
	Hotplugs    int    `json:"hotplugs"`
	LastExit    string `json:"last_exit"`
	Reloads     int    `json:"reloads"`
	ConfigError string `json:"config_error"`
	NVML        string `json:"nvml"`
	NVMLError   string `json:"nvml_error"`
	GPUs        int    `json:"gpus"`
	Libraries   []struct {
		Path    string `json:"path"`
		Trusted bool   `json:"trusted"`
	} `json:"libraries"`
}

// probes reports whether a library whose path starts with prefix has probes on it.
func (s status) probes(prefix string) bool {
	for _, lib := range s.Libraries {
		if strings.HasPrefix(lib.Path, prefix) {
			return true
		}
	}
	return false
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func statusOf(t *testing.T) status {
	t.Helper()
	return decode[status](t, vmtest.Stoker(t, "status", "--json"))
}

func awaitStatus(t *testing.T, what string, cond func(status) bool) (last status) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the last status was %+v", last)
		}
	}()
	vmtest.Eventually(t, what, func() bool {
		last = statusOf(t)
		return cond(last)
	})
	return last
}

func awaitLog(t *testing.T, p *vmtest.Process, text string) {
	t.Helper()
	vmtest.Eventually(t, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.Log(), text) })
}

func awaitScheduler(t *testing.T, name string) {
	t.Helper()
	vmtest.Eventually(t, fmt.Sprintf("the sched_ext scheduler to be %q", name), func() bool { return vmtest.Scheduler(t) == name })
}

func expectAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// reload gives the daemon a configuration that it must accept.
func reload(t *testing.T, text string) {
	t.Helper()
	before := statusOf(t)
	vmtest.WriteFile(t, configPath, text)
	must(t, syscall.Kill(before.PID, syscall.SIGHUP))
	awaitStatus(t, "the reload", func(s status) bool { return s.Reloads > before.Reloads })
}

func findTask(t *testing.T, match func(vmtest.Task) bool) (vmtest.Task, bool) {
	t.Helper()
	tasks := vmtest.Tasks(t)
	if i := slices.IndexFunc(tasks, match); i >= 0 {
		return tasks[i], true
	}
	return vmtest.Task{}, false
}

func taskOf(t *testing.T, tid int) vmtest.Task {
	t.Helper()
	task, found := findTask(t, func(task vmtest.Task) bool { return task.TID == tid })
	if !found {
		t.Fatalf("stoker does not list thread %d", tid)
	}
	return task
}

func namesInClass(t *testing.T, class string) (names []string) {
	t.Helper()
	for _, task := range decode[[]struct{ Comm, Class string }](t, vmtest.Stoker(t, "tasks", "--all", "--json")) {
		if task.Class == class {
			names = append(names, task.Comm)
		}
	}
	return names
}

func awaitRole(t *testing.T, tid int, role string) {
	t.Helper()
	vmtest.Eventually(t, fmt.Sprintf("thread %d to be %s", tid, role), func() bool { return taskOf(t, tid).Role == role })
}

// awaitLauncher finds a launcher by its name, for jobs whose ids the test cannot know.
func awaitLauncher(t *testing.T, comm string) (launcher vmtest.Task) {
	t.Helper()
	vmtest.Eventually(t, "a launcher named "+comm, func() (found bool) {
		launcher, found = findTask(t, func(task vmtest.Task) bool { return task.Comm == comm && task.Role == "launcher" })
		return found
	})
	return launcher
}

func awaitSteps(t *testing.T, job *sim.Job) {
	t.Helper()
	from := job.Count()
	vmtest.Eventually(t, "the job to make steps", func() bool { return job.Count() > from+10 })
}

// buildSim must be called before the guest boots.
func buildSim(t *testing.T) string {
	t.Helper()
	dir, err := sim.Build()
	must(t, err)
	return dir
}

// copySim installs the simulated GPU in /tmp/NAME, as files of its own that belong to owner.
func copySim(t *testing.T, name string, owner int) string {
	t.Helper()
	from, to := buildSim(t), filepath.Join("/tmp", name)
	must(t, os.Mkdir(to, 0o755))
	for _, file := range []string{"workload", "libcuda.so.1", "libcudart.so.12", "libnccl.so.2", "libsteps.so"} {
		copyFile(t, filepath.Join(from, file), filepath.Join(to, file), owner)
	}
	return to
}

func copyFile(t *testing.T, from, to string, owner int) {
	t.Helper()
	content, err := os.ReadFile(from)
	must(t, err)
	info, err := os.Stat(from)
	must(t, err)
	must(t, os.WriteFile(to, content, info.Mode()))
	must(t, os.Chown(to, owner, owner))
}

// runJob starts a job of one launcher, which sleeps in its syncs, from a copy of the simulated GPU.
func runJob(t *testing.T, dir string, user int) *sim.Job {
	t.Helper()
	cmd := sim.Command("blocking")
	cmd.Path = filepath.Join(dir, "workload")
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(user), Gid: uint32(user)}
	return sim.Run(t, cmd)
}

func python(script string, args ...string) []string {
	return append([]string{"/usr/bin/python3", "-I", "-S", filepath.Join("testdata", script)}, args...)
}

// pinnedPolicy returns the policy map as bpftool decodes it.
func pinnedPolicy(t *testing.T) map[string]any {
	t.Helper()
	return dumpPin(t, "policy")[0].Value
}

type pinEntry struct {
	Key    int
	Value  map[string]any
	Values []struct{ Value map[string]any }
}

func dumpPin(t *testing.T, name string) []pinEntry {
	t.Helper()
	return decode[[]pinEntry](t, vmtest.Output(t, "bpftool", "map", "dump", "pinned", filepath.Join(pinDir, name)))
}
