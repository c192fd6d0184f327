package daemon_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stoker/vmtest"
)

func testImitations(t *testing.T, system string) {
	own, writable := copySim(t, "own", alice), copySim(t, "writable", 0)
	must(t, os.Chmod(writable+"/libcuda.so.1", 0o777))
	pids := []int{runJob(t, own, alice).PID, runJob(t, writable, alice).PID}
	for _, name := range []string{"NCCL Progress", "pt_data_worker", "cuda-EvtHandlr"} {
		// These map the system's libcuda too, and never call it.
		link := filepath.Join(own, name)
		must(t, os.Symlink("/usr/bin/sleep", link))
		env := []string{"LD_PRELOAD=" + system + "/libcuda.so.1"}
		pids = append(pids, vmtest.Command{Argv: []string{link, "infinity"}, User: alice, Env: env}.Start(t).Pid)
	}
	// In a rootless container the user's files seem to be root's, and root's to be nobody's.
	rootless := func(dir string) int {
		p := vmtest.Command{Argv: []string{"unshare", "--map-root-user", "--mount", dir + "/workload", "blocking"}, User: alice}.Start(t)
		awaitLog(t, p, "ready")
		return p.Pid
	}
	pids = append(pids, rootless(own))
	// Once a later job has been found, these have had their chance.
	awaitRole(t, rootless(copySim(t, "witness", 0)), "launcher")

	seen := map[int]bool{}
	for _, task := range vmtest.Tasks(t) {
		if slices.Contains(pids, task.PID) {
			if seen[task.PID] = true; task.Role != "other" {
				t.Errorf("%q (%d) is %s", task.Comm, task.TID, task.Role)
			}
		}
	}
	if s := statusOf(t); len(seen) != len(pids) || s.probes(own) || s.probes(writable) {
		t.Errorf("listed %v of the processes %v; probing %+v", seen, pids, s.Libraries)
	}
}

// The files are root's, since stoker would not even read a user's.
func testDamagedLibraries(t *testing.T, daemon *vmtest.Process, system string) {
	good, err := os.ReadFile(system + "/libcuda.so.1")
	must(t, err)
	dir := t.TempDir()
	causes := map[string]string{}
	for name, file := range map[string]struct {
		content []byte
		size    int64
		cause   string
	}{
		"truncated": {good, int64(len(good) / 2), "truncated ELF file"},
		"huge":      {good, 1 << 40, "more than the limit of 2 GiB"},
		"text":      {[]byte("INPUT(libcuda.so.1)"), 4096, "not a 64-bit ELF file"},
	} {
		path := filepath.Join(dir, "libcuda.so."+name)
		must(t, os.WriteFile(path, file.content, 0o644))
		must(t, os.Truncate(path, file.size))
		causes[path] = file.cause
	}
	paths, err := filepath.Glob(dir + "/*")
	must(t, err)
	mapper := vmtest.Start(t, python("map.py", paths...)...)
	for path, cause := range causes {
		vmtest.Eventually(t, "the log to say of "+path+": "+cause, func() bool {
			return slices.ContainsFunc(strings.Split(daemon.Log(), "\n"), func(line string) bool {
				return strings.Contains(line, path) && strings.Contains(line, cause)
			})
		})
	}

	awaitRole(t, runJob(t, copySim(t, "sound", 0), bob).PID, "launcher")
	if s := statusOf(t); s.probes(dir) || !s.Attached || mapper.Exited() {
		t.Errorf("status %+v; the process that maps them has exited: %v", s, mapper.Exited())
	}
}
