package daemon_test

import (
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"stoker/vmtest"
)

// expectRefusal checks that "stoker run", under any wrapper, exits with one line, which has the
// cause and the next step.
func expectRefusal(t *testing.T, user int, cause, nextStep string, wrapper ...string) {
	t.Helper()
	p := vmtest.Command{Argv: append(wrapper, vmtest.Binary(), "run"), User: user}.Start(t)
	vmtest.Eventually(t, "stoker to refuse", p.Exited)
	if code, lines := p.Wait(), strings.Count(p.Log(), "\n"); code != 1 || lines != 1 {
		t.Errorf("exit status %d and %d lines, want 1 and 1", code, lines)
	}
	expectAll(t, p.Log(), cause, nextStep)
}

// attachRival attaches the least that the kernel takes for a sched_ext scheduler: a name.
func attachRival(t *testing.T) {
	t.Helper()
	const size = 128
	u32 := &btf.Int{Name: "unsigned int", Size: 4}
	name := &btf.Array{Index: u32, Type: &btf.Int{Name: "char", Size: 1}, Nelems: size}
	rival, err := ebpf.NewCollection(&ebpf.CollectionSpec{Maps: map[string]*ebpf.MapSpec{"rival": {
		Name: "rival", Type: ebpf.StructOpsMap, Flags: unix.BPF_F_LINK, MaxEntries: 1, Key: u32, KeySize: 4, ValueSize: size,
		Value:    &btf.Struct{Name: "sched_ext_ops", Size: size, Members: []btf.Member{{Name: "name", Type: name}}},
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: append([]byte("rival"), make([]byte, size-len("rival"))...)}},
	}}})
	must(t, err)
	t.Cleanup(rival.Close)
	attached, err := link.AttachStructOps(link.StructOpsOptions{Map: rival.Maps["rival"]})
	must(t, err)
	t.Cleanup(func() {
		must(t, attached.Close())
		awaitScheduler(t, "")
	})
}

func testRefusals(t *testing.T) {
	t.Run("without root", func(t *testing.T) { expectRefusal(t, alice, "must run as root", "sudo") })
	t.Run("in a PID namespace", func(t *testing.T) {
		expectRefusal(t, 0, "PID namespace", "hostPID", "unshare", "--pid", "--fork")
	})
	t.Run("beside another scheduler", func(t *testing.T) {
		attachRival(t)
		awaitScheduler(t, "rival")
		expectRefusal(t, 0, `"rival" is already attached`, "stop it first")
		if now := vmtest.Scheduler(t); now != "rival" {
			t.Errorf("the scheduler is now %q", now)
		}
	})
	t.Run("on cgroup v1", func(t *testing.T) {
		dir := t.TempDir()
		must(t, unix.Mount("cpu", dir, "cgroup", 0, "cpu"))
		defer func() { must(t, unix.Unmount(dir, 0)) }()
		expectRefusal(t, 0, "cgroup v1", "systemd.unified_cgroup_hierarchy=1")
	})
}
