package loader

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	schedExtDir = "/sys/kernel/sched_ext"
	orObserve   = `or use "stoker run --observe"`
)

// CheckScheduler reports why the scheduler cannot be attached on this machine, if it cannot.
func CheckScheduler() error {
	if err := checkRoot(); err != nil {
		return err
	}
	if _, err := os.Stat(schedExtDir); err != nil {
		return fmt.Errorf("kernel %s was built without CONFIG_SCHED_CLASS_EXT; boot one that has it (6.12 or later), %s",
			kernelRelease(), orObserve)
	}
	if isolated := readSetting("/sys/devices/system/cpu/isolated"); isolated != "" {
		return fmt.Errorf("CPUs %s are isolated by isolcpus=, which sched_ext does not support; boot without it "+
			"and set CPUs aside with cpusets, %s", isolated, orObserve)
	}
	if state := readSetting(schedExtDir + "/state"); state == "enabled" || state == "enabling" {
		return fmt.Errorf("the sched_ext scheduler %q is already attached; stop it first, %s",
			readSetting(schedExtDir+"/root/ops"), orObserve)
	}
	if usesCgroupV1() {
		return fmt.Errorf("this machine uses cgroup v1, whose CPU limits would stop being enforced; boot with "+
			"systemd.unified_cgroup_hierarchy=1, %s", orObserve)
	}
	return nil
}

func checkRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("loading BPF programs needs root; run stoker with sudo, or as its systemd service")
	}
	return nil
}

func checkBPF() error {
	if err := checkRoot(); err != nil {
		return err
	}
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		return fmt.Errorf("kernel %s was built without CONFIG_DEBUG_INFO_BTF; boot one that has it (6.6 or later)",
			kernelRelease())
	}
	return nil
}

// usesCgroupV1 reports whether the cpu controller belongs to a v1 hierarchy.
func usesCgroupV1() bool {
	for line := range strings.Lines(readSetting("/proc/self/cgroup")) {
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 && strings.Contains(","+fields[1]+",", ",cpu,") {
			return true
		}
	}
	return false
}

// readSetting returns the text of a kernel file, or "" where the kernel has no such file.
func readSetting(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // Fails only for a bad pointer.
	return unix.ByteSliceToString(name.Release[:])
}

// returnProbesKill reports whether a return probe kills a process under a seccomp filter.
// From 6.11, x86-64 returns through a system call that filters do not know, until 6.12.14 and
// 6.13.3 exempted it. Short of killing a process, only the version tells.
func returnProbesKill(arch, release string) bool {
	var major, minor, patch int
	_, _ = fmt.Sscanf(release, "%d.%d.%d", &major, &minor, &patch) // A missing part is 0.
	return arch == "amd64" && major == 6 && (minor == 11 || minor == 12 && patch < 14 || minor == 13 && patch < 3)
}
