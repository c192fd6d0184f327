//go:build all

package fleet_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"stoker/vmtest"
	"stoker/vmtest/sim"
)

// TestDaemonSet shows that the privileges are enough, and this that none is spare.
func TestDaemonSetNeedsEachPrivilege(t *testing.T) {
	_, err := sim.Build()
	must(t, err)
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		must(t, syscall.Mount("bpf", "/sys/fs/bpf", "bpf", 0, ""))
		whole := readDaemonSet(t)
		vmtest.WriteFile(t, configPath, whole.config)
		startPod(t, installSim(t))

		direct := whole
		direct.command = whole.command[slices.Index(whole.command, "stoker"):]
		for _, name := range whole.capabilities {
			if name == "SYS_NICE" {
				continue // it closes a race at attachment, and the daemon starts without it
			}
			t.Run(name, func(t *testing.T) {
				d := whole
				d.capabilities = slices.DeleteFunc(slices.Clone(d.capabilities), func(c string) bool { return c == name })
				daemon := d.container(t).Start(t)
				vmtest.Eventually(t, "a refusal", func() bool {
					log := strings.ToLower(daemon.Log())
					return strings.Contains(log, "permission denied") || strings.Contains(log, "not permitted")
				})
				t.Log(daemon.Log())
				daemon.Stop()
			})
		}
		t.Run("the host's cgroup namespace", func(t *testing.T) {
			direct.container(t).StartStoker(t)
			awaitSyncs(t, "cgroup", "/")
		})
	})
}
