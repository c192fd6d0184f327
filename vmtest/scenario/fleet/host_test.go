//go:build all

package fleet_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// onHost runs a program outside the guest, and returns all that it printed.
func onHost(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return string(out)
}

// makeWritable lets the guest add to directories of the host's. Each becomes a tmpfs with links
// to what it held, so a parent must come before its children.
func makeWritable(t *testing.T, dirs ...string) {
	t.Helper()
	const host = "/run/host-files"
	must(t, os.MkdirAll(host, 0o755))
	must(t, syscall.Mount("/", host, "", syscall.MS_BIND, ""))
	must(t, syscall.Mount("", host, "", syscall.MS_PRIVATE, "")) // or the mounts below would cover it too
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() {
			must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"))
		} else {
			must(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)))
		}
		entries, _ := os.ReadDir(host + dir) // the host need not have it
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			must(t, os.Symlink(host+path, path))
		}
	}
}

func TestCloneRunsTheMainJob(t *testing.T) {
	clone := t.TempDir()
	onHost(t, checkout, nil, "git", "clone", "--quiet", ".", clone)
	onHost(t, clone, nil, "make", "build")
	expectAll(t, onHost(t, clone, nil, "bin/stoker", "version"), onHost(t, clone, nil, "git", "rev-parse", "--short", "HEAD")[:7])
	// What "make run" runs, but never on the host's own scheduler.
	out := onHost(t, clone, nil, "go", "run", "./vmtest/demo", "-guest")
	t.Log(out)
	expectAll(t, out, "With stoker the job ran at", "launcher")
}
