package vmtest

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// Cgroup creates the cgroup at path, such as "a/b", with its parents, writes settings such as
// {"cpu.weight": "300"} and returns its directory. For one that exists it only writes the settings.
// When t ends, the cgroups that it created are emptied and removed.
func Cgroup(t *testing.T, path string, settings map[string]string) string {
	t.Helper()
	requireGuest(t)
	dir := cgroupRoot
	for name := range strings.SplitSeq(strings.Trim(strings.TrimPrefix(path, cgroupRoot), "/"), "/") {
		WriteFile(t, filepath.Join(dir, "cgroup.subtree_control"), "+cpu +cpuset +memory +pids")
		dir = filepath.Join(dir, name)
		if err := os.Mkdir(dir, 0o755); err == nil {
			created := dir
			t.Cleanup(func() { removeCgroup(t, created) })
		} else if !errors.Is(err, os.ErrExist) {
			t.Fatal(err)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(settings)) {
		WriteFile(t, filepath.Join(dir, file), settings[file])
	}
	return dir
}

func removeCgroup(t *testing.T, dir string) {
	t.Helper()
	Eventually(t, dir+" to empty", func() bool {
		_ = os.WriteFile(filepath.Join(dir, "cgroup.kill"), []byte("1"), 0) // the test may have removed it
		return !errors.Is(syscall.Rmdir(dir), syscall.EBUSY)
	})
}

// CgroupCPUTime returns the CPU time used in the cgroup whose directory is dir, and below it.
func CgroupCPUTime(t *testing.T, dir string) time.Duration {
	t.Helper()
	stat := strings.Fields(ReadFile(t, filepath.Join(dir, "cpu.stat")))
	usec, err := strconv.ParseInt(stat[slices.Index(stat, "usage_usec")+1], 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return time.Duration(usec) * time.Microsecond
}

// CPUTime returns the CPU time used by all threads of a process, without its children.
func CPUTime(t *testing.T, pid int) time.Duration {
	t.Helper()
	const schedClock = 2 // as clock_getcpuclockid(3) makes it; /proc/PID/stat counts only in ticks
	var ts unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedClock), &ts); err != nil {
		t.Fatalf("CPU time of process %d: %v", pid, err)
	}
	return time.Duration(ts.Nano())
}
