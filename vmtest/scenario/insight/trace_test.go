package insight

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

type traceEvent struct {
	Name, Cat, Ph string
	TS, Dur       float64
	PID, TID      int
}

type traceFile struct {
	TraceEvents []traceEvent
	OtherData   struct {
		Dropped *int `json:"dropped_events"`
	}
}

func readTrace(t *testing.T, path string) (trace traceFile) {
	t.Helper()
	if err := json.Unmarshal([]byte(vmtest.ReadFile(t, path)), &trace); err != nil || trace.OtherData.Dropped == nil {
		t.Fatalf("%s is no trace with a count of dropped events: %v", path, err)
	}
	return trace
}

// isWatching reports whether any of a watch's programs is in the kernel.
func isWatching(t *testing.T) bool {
	t.Helper()
	return strings.Contains(vmtest.Output(t, "bpftool", "prog", "show"), "watch_")
}

func testTrace(t *testing.T) {
	job := launcher(t, stage.Root, "", "repeat [ burn=500 io=2000 launch=4000 sync step ]")
	path := filepath.Join(t.TempDir(), "trace.json")
	vmtest.Stoker(t, "trace", "--duration=1s", "-o", path)

	trace, counts := readTrace(t, path), map[string]int{}
	var returns []float64
	ends := map[int]float64{}
	slices.SortStableFunc(trace.TraceEvents, func(a, b traceEvent) int { return cmp.Or(cmp.Compare(a.TS, b.TS), cmp.Compare(a.Dur, b.Dur)) })
	for _, e := range trace.TraceEvents {
		if e.TS < ends[e.TID] {
			t.Errorf("%+v overlaps a slice that ends at %f", e, ends[e.TID])
		}
		ends[e.TID] = e.TS + e.Dur
		if e.Ph == "X" && e.PID == job.PID && e.Cat == "launcher" {
			if counts[e.Name]++; e.Name == "sync" {
				returns = append(returns, e.TS+e.Dur)
			}
		}
	}
	if counts["running"] == 0 || counts["io-wait"] == 0 || len(returns) < 10 || *trace.OtherData.Dropped != 0 {
		t.Fatalf("the launcher's slices are %v, and %d were dropped", counts, *trace.OtherData.Dropped)
	}
	// The job's own log has a step's end just after each sync, on the same clock.
	steps := slices.DeleteFunc(job.Steps(), func(s sim.Step) bool {
		end := float64(s.End.Nanoseconds()) / 1000
		return end < slices.Min(returns) || end > slices.Max(returns)
	})
	if len(returns) != len(steps)+1 {
		t.Errorf("%d steps ended between the first and last of %d syncs", len(steps), len(returns))
	}
	vmtest.Eventually(t, "the hooks to be gone", func() bool { return !isWatching(t) })

	const usersPath = "/tmp/user.json"
	out, code := vmtest.Command{Argv: []string{vmtest.Binary(), "trace", "-o", usersPath}, User: 1234}.Try(t)
	if _, err := os.Stat(usersPath); code != 1 || !strings.Contains(out, "only root") || err == nil {
		t.Errorf("a user's trace exits %d: %s", code, out)
	}
}
