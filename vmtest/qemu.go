package vmtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// hasKVM looks for hardware support too: some sandboxes have a /dev/kvm that opens but cannot
// run an ordinary kernel.
var hasKVM = sync.OnceValue(func() bool {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	if !regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpuinfo) {
		return false
	}
	f, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	return err == nil && f.Close() == nil
})

// hastenTimers gives QEMU's main thread the shortest slice, so that on waking it preempts a vCPU.
// It delivers the emulated timers, which with every host CPU busy would come milliseconds late.
// Hosts before 6.12 ignore the request, and a guest works without it.
func hastenTimers(pid int) {
	if attr, err := unix.SchedGetAttr(pid, 0); err == nil {
		attr.Runtime, attr.Flags = 100_000, unix.SCHED_FLAG_RESET_ON_FORK
		_ = unix.SchedSetAttr(pid, attr, 0)
	}
}

// platform returns QEMU's arguments and the kernel's parameters for the kind of machine.
func (g Guest) platform() (args []string, parameters string) {
	if g.Arch == arm64 {
		// Later cores sign their return addresses, which adds to the cost of emulating every call.
		return []string{"-machine", "virt,gic-version=3", "-accel", "tcg,thread=multi", "-cpu", "neoverse-n1"}, "console=ttyAMA0"
	}
	// An emulated clock fails the kernel's checks on a busy host.
	parameters = "console=ttyS0 reboot=t tsc=reliable no_timer_check"
	if hasKVM() {
		return []string{"-accel", "kvm", "-cpu", "host"}, parameters
	}
	return []string{"-accel", "tcg,thread=multi", "-cpu", "max"}, parameters + " " + clockParameter()
}

// commandLine expects the console on descriptor 3, the job's port on 4 and virtiofsd on 5.
func (m machine) commandLine() []string {
	platform, parameters := m.platform()
	return slices.Concat(m.qemu, platform, m.topology(), []string{
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
		"-serial", "file:/dev/fd/3",
		"-serial", "file:/dev/fd/4",
		"-chardev", "socket,id=files,fd=5",
		"-device", "vhost-user-fs-pci,chardev=files,tag=host",
		"-kernel", m.image,
		"-append", parameters + " " + m.kernelParameters(),
	}, m.QEMUArgs)
}

func (m machine) kernelParameters() string {
	return strings.Join(slices.Concat([]string{
		"rootfstype=virtiofs root=host ro",
		"loglevel=5 printk.devkmsg=on",
		"oops=panic softlockup_panic=1 panic=-1", // a dead guest exits at once
		"mitigations=off",
		fmt.Sprintf(`init="%s"`, filepath.Join(m.dir, "vminit")),
	}, m.Cmdline, []string{fmt.Sprintf(`-- boot "%s"`, m.dir)}), " ")
}

func (g Guest) topology() []string {
	nodes := 1
	if g.NUMA {
		nodes = g.Sockets
	}
	nodeMiB := g.MemoryMiB / nodes
	args := []string{
		"-smp", fmt.Sprintf("%d,sockets=%d,cores=%d,threads=%d", g.cpus(), g.Sockets, g.Cores, g.Threads),
		"-m", fmt.Sprintf("%dM", nodeMiB*nodes),
	}
	for node := range nodes { // shared, since virtiofsd reads and writes the guest's memory
		args = append(args, "-object", fmt.Sprintf("memory-backend-memfd,id=mem%d,size=%dM,share=on", node, nodeMiB))
	}
	if !g.NUMA {
		return append(args, "-machine", "memory-backend=mem0")
	}
	for node := range nodes {
		args = append(args, "-numa", fmt.Sprintf("node,nodeid=%d,memdev=mem%d", node, node))
		args = append(args, "-numa", fmt.Sprintf("cpu,node-id=%d,socket-id=%d", node, node))
	}
	return args
}
