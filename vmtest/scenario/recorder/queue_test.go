//go:build all

package recorder

import (
	"strings"
	"testing"

	"stoker/internal/diag/history"
	"stoker/vmtest"
	"stoker/vmtest/sim"
)

// TestQueuedJob asks about a job of the queue that has ended, by its id.
func TestQueuedJob(t *testing.T) {
	if _, err := sim.Build(); err != nil {
		t.Fatal(err)
	}
	vmtest.Run(t, vmtest.Guest{Systemd: true}, func(t *testing.T) {
		vmtest.StartStoker(t, "--observe")
		script := sim.Script("gpu repeat=1000 [ io=15000 launch=5000 sync ]").Args
		id := strings.TrimSpace(vmtest.Stoker(t, append([]string{"submit", "--name", "reader", "--"}, script...)...))
		vmtest.Stoker(t, "wait", id)
		jobs := askAs[history.Summary](t, 0, "why", "--job", id).Jobs
		if len(jobs) != 1 || jobs[0].Name != "reader" || len(jobs[0].Causes) == 0 || jobs[0].Causes[0].Cause != "io-bound" {
			t.Errorf("got %+v", jobs)
		}
		if others := askAs[history.Summary](t, 0, "why", "--job", id+"0").Jobs; len(others) > 0 {
			t.Errorf("a job that never was has %+v", others)
		}
	})
}
