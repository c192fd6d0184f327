package vmtest_test

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/vmtest"
)

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got := vmtest.ReadFile(t, path); got != want {
		t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func TestPlainGuest(t *testing.T) {
	// The kernels that are built here have no real-time clock.
	g := vmtest.Guest{Kernel: "6.18", Sockets: 2, Cores: 1, Threads: 2, NUMA: true}
	vmtest.Run(t, g, func(t *testing.T) {
		t.Run("topology", checkTopology)
		t.Run("clock", checkClock)
		t.Run("files", checkFiles)
		t.Run("network", checkNetwork)
		t.Run("processes", checkProcesses)
		t.Run("expected warning", func(t *testing.T) {
			vmtest.ExpectKernelLog(t, "WARNING: on purpose")
			vmtest.WriteFile(t, "/dev/kmsg", "WARNING: on purpose\n")
		})
	})
}

func checkTopology(t *testing.T) {
	wantFile(t, "/sys/devices/system/cpu/online", "0-3")
	wantFile(t, "/sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "2-3")
	wantFile(t, "/sys/devices/system/node/node1/cpulist", "2-3")
	wantFile(t, "/sys/kernel/sched_ext/state", "disabled")
}

// The real-time clock is the host's. The kernel read it as it booted, and has counted for itself since.
func checkClock(t *testing.T) {
	before := time.Now().Unix()
	host, err := strconv.ParseInt(vmtest.ReadFile(t, "/sys/class/rtc/rtc0/since_epoch"), 10, 64)
	if after := time.Now().Unix(); err != nil || host < before-2 || host > after+2 {
		t.Errorf("the guest's time is %d to %d, and the host's %d: %v", before, after, host, err)
	}
}

func checkFiles(t *testing.T) {
	for _, dir := range []string{"/tmp", "/run", "/etc/stoker", "/var/lib/stoker", "/usr/local/bin", "/dev/shm"} {
		vmtest.WriteFile(t, filepath.Join(dir, "probe"), "text")
	}
	if strings.Contains(vmtest.ReadFile(t, "/proc/mounts"), "/sys/fs/bpf") {
		t.Error("bpffs is mounted, so no test would see stoker mount it")
	}
	vmtest.Command{Argv: []string{"ls", vmtest.CacheDir(), filepath.Dir(vmtest.Binary())}, User: 1000}.Output(t)

	// Only the host's side can keep the guest's root from writing.
	if err := syscall.Mount("", "/", "", syscall.MS_REMOUNT, ""); err != nil {
		t.Fatal(err)
	}
	probe := "/run/vmtest/host" + filepath.Join(filepath.Dir(vmtest.Binary()), "probe")
	if err := syscall.Mount("", "/run/vmtest/host", "", syscall.MS_REMOUNT|syscall.MS_BIND, ""); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(probe, 0o755); !errors.Is(err, syscall.EROFS) {
		t.Errorf("writing to the host gave %v, want a read-only file system", err)
	}
}

func checkNetwork(t *testing.T) {
	interfaces, err := net.Interfaces()
	if err != nil || len(interfaces) == 0 {
		t.Fatalf("interfaces: %v, %v", interfaces, err)
	}
	for _, i := range interfaces {
		if up := i.Flags&net.FlagUp != 0; up != (i.Name == "lo") {
			t.Errorf("%s: up is %v", i.Name, up)
		}
	}
}

func checkProcesses(t *testing.T) {
	var child string
	t.Run("options", func(t *testing.T) {
		cgroup := vmtest.Cgroup(t, "outer/inner", map[string]string{"cpu.weight": "300"})
		wantFile(t, cgroup+"/cpu.weight", "300")
		p := vmtest.Command{
			Argv: []string{"sh", "-c", "sleep 1000 & echo $!; while :; do :; done"},
			User: 1000, Cgroup: cgroup, CPUs: []int{1},
		}.Start(t)
		vmtest.Eventually(t, "the loop to use CPU", func() bool {
			const enough = 200 * time.Millisecond
			return p.Log() != "" && vmtest.CPUTime(t, p.Pid) > enough && vmtest.CgroupCPUTime(t, cgroup) > enough
		})
		child = "/proc/" + strings.TrimSpace(p.Log())
		wantFile(t, child+"/cgroup", "0::/outer/inner")
		status := vmtest.ReadFile(t, "/proc/"+strconv.Itoa(p.Pid)+"/status")
		for _, want := range []string{"Uid:\t1000\t", "Cpus_allowed_list:\t1\n"} {
			if !strings.Contains(status, want) {
				t.Errorf("status lacks %q:\n%s", want, status)
			}
		}
	})
	vmtest.Eventually(t, "the child and the cgroups to go with their test", func() bool {
		_, childErr := os.Stat(child)
		_, cgroupErr := os.Stat("/sys/fs/cgroup/outer")
		return errors.Is(childErr, os.ErrNotExist) && errors.Is(cgroupErr, os.ErrNotExist)
	})
}

func TestSystemdGuest(t *testing.T) {
	vmtest.Run(t, vmtest.Guest{Systemd: true}, func(t *testing.T) {
		wantFile(t, "/proc/1/comm", "systemd")
		wantFile(t, "/sys/devices/system/cpu/online", "0-1")
		vmtest.Output(t, "systemd-run", "--wait", "--unit=hello", "-p", "ProtectSystem=strict", "-p", "PrivateTmp=yes", "echo", "greetings")
		vmtest.Eventually(t, "the unit's output in the journal", func() bool {
			return strings.Contains(vmtest.Output(t, "journalctl", "--identifier=echo"), "greetings")
		})
		asUser := vmtest.Command{Argv: []string{"systemctl", "is-system-running"}, User: 65534} // through D-Bus
		if got := asUser.Output(t); got != "running\n" {
			t.Errorf("the system is %q", got)
		}
	})
}
