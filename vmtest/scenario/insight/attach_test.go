//go:build all

package insight

import (
	"testing"

	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// Threads younger than the daemon fill the CPUs, and it may not become real-time.
// The comparisons attach on such a machine where it may.
func TestAttachOnASaturatedMachine(t *testing.T) {
	if _, err := sim.Build(); err != nil {
		t.Fatal(err)
	}
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		vmtest.WriteFile(t, "/etc/stoker/stoker.toml", observe)
		vmtest.Command{Argv: []string{"setpriv", "--bounding-set=-sys_nice", vmtest.Binary(), "run"}}.StartStoker(t)
		stage.Root.Spinners(t, 3, "")
		for range 2 {
			if vmtest.Stoker(t, "mode", "schedule"); vmtest.Scheduler(t) != "stoker" {
				t.Fatal("the scheduler is not attached")
			}
			vmtest.Stoker(t, "mode", "observe")
		}
	})
}
