package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stoker/vmtest"
)

// debianDriver returns the directory with NVIDIA's libraries. Call it before the guest boots.
func debianDriver(t *testing.T) string {
	t.Helper()
	return vmtest.DebianPackages(t, "trixie", "libcuda1", "libnvidia-ml1") + "/usr/lib/x86_64-linux-gnu/nvidia/current"
}

// asRoots returns a library, or if the cache belongs to a user, a copy that root owns.
func asRoots(t *testing.T, library string) string {
	t.Helper()
	info, err := os.Stat(library)
	must(t, err)
	if info.Sys().(*syscall.Stat_t).Uid == 0 && info.Mode()&0o022 == 0 {
		return library
	}
	to := filepath.Join(t.TempDir(), filepath.Base(library))
	copyFile(t, library, to, 0)
	must(t, os.Chmod(to, 0o644))
	return to
}

func expectHits(t *testing.T, before vmtest.Scrape, probes ...string) {
	t.Helper()
	const hits = "stoker_probe_hits_total"
	vmtest.Eventually(t, fmt.Sprint("hits of the probes ", probes), func() bool {
		now := vmtest.Metrics(t)
		return !slices.ContainsFunc(probes, func(probe string) bool {
			return now.Value(hits, "probe", probe) == before.Value(hits, "probe", probe)
		})
	})
}

// With no GPU each call returns an error, after passing the probe. No other job may be running.
func testRealCUDA(t *testing.T, library string) {
	before := vmtest.Metrics(t)
	caller := vmtest.Start(t, python("call.py", asRoots(t, library), "cuLaunchKernel", "cuStreamSynchronize", "cuMemcpyDtoH_v2")...)
	awaitRole(t, caller.Pid, "launcher")
	expectHits(t, before, "launch", "sync", "copy")
	vmtest.Eventually(t, "a sync to return", func() bool { return taskOf(t, caller.Pid).LastGPUSyncNS != nil })
	if !slices.Contains(descriptors(t, statusOf(t).PID), "uprobe_multi") {
		t.Error("the daemon holds no link to a probe")
	}
}

func testRealNVML(t *testing.T, library string) {
	reload(t, fmt.Sprintf("[nvml]\nlibrary = %q\n", library))
	s := awaitStatus(t, "NVML's answer", func(s status) bool { return s.NVML != "starting" })
	if s.NVML != "absent" || !strings.Contains(s.NVMLError, "kernel driver is not loaded") || !s.Attached {
		t.Errorf("with NVIDIA's library and no GPU: %+v", s)
	}
	reload(t, "")
}
