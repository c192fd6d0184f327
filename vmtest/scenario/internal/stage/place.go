package stage

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"stoker/vmtest/sim"
)

const cgroupRoot = "/sys/fs/cgroup"

// Decode is the endless part of a script whose launcher spends most of a step in a spinning sync.
const Decode = "repeat [ burn=500 launch=4000 sync step ]"

// Hog is the endless part of a script whose launcher always has work for a CPU.
const Hog = "repeat [ burn=5000 launch=0 sync step ]"

// A Place is where a workload runs. The zero value is the root cgroup, as root.
type Place struct {
	Cgroup string // a directory
	User   uint32
}

// Start runs a workload until t ends.
func (p Place) Start(t *testing.T, cmd *exec.Cmd) *sim.Job {
	t.Helper()
	dir, err := os.Open(cmp.Or(p.Cgroup, cgroupRoot))
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: p.User, Gid: p.User}
	return sim.Run(t, cmd)
}

// Script runs a [sim.Script] until t ends.
func (p Place) Script(t *testing.T, words string) *sim.Job {
	t.Helper()
	return p.Start(t, sim.Script(words))
}

// Spinners runs n busy threads of one process, after the words of setup, until t ends.
func (p Place) Spinners(t *testing.T, n int, setup string) *sim.Job {
	t.Helper()
	if n > 1 {
		setup += fmt.Sprintf(" thread=%d [ ready spin ]", n-1)
	}
	return p.Script(t, setup+" ready spin")
}

// Crowd is Spinners with n threads held on each of two CPUs. Left to itself, the kernel sometimes
// gives another job a CPU of its own for a second, most of all across NUMA nodes.
func (p Place) Crowd(t *testing.T, n int, setup string) *sim.Job {
	t.Helper()
	return p.Spinners(t, n, fmt.Sprintf("%s cpus=1 thread=%d [ ready spin ] cpus=2", setup, n))
}

// Root is the root cgroup.
var Root Place

// Cue lets a script's process go on from its "await" or "until".
func Cue(t *testing.T, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
}
