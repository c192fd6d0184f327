package fairness

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// expectWaitsBelow judges the longest that any of the processes goes without CPU time in one window.
// A median would excuse a broken bound, so the limit must leave room for a busy host.
func expectWaitsBelow(t *testing.T, limit, window time.Duration, pids ...int) {
	t.Helper()
	type reading struct{ used, at time.Duration }
	last := map[int]reading{}
	var longest time.Duration
	for end := sim.Now() + window; sim.Now() < end; time.Sleep(10 * time.Millisecond) {
		for _, pid := range pids {
			// The clock is read on the safe side each time, since this thread has waits of its own.
			asked, used := sim.Now(), vmtest.CPUTime(t, pid)
			if before, seen := last[pid]; seen && before.used == used {
				longest = max(longest, asked-before.at)
			} else {
				last[pid] = reading{used, sim.Now()}
			}
		}
	}
	stage.ExpectSamples(t, "the longest wait, in seconds", stage.Range{Most: limit.Seconds()}, longest.Seconds())
}

func testKworkerWait(t *testing.T, _ *stage.Stage) {
	const pause = 10 * time.Millisecond
	// It is a real-time thread, so that all of its wait is the kworkers'.
	probe := stage.Root.Script(t, fmt.Sprintf("realtime step ready repeat [ sleep=%d kworkers step ]", pause.Microseconds()))
	job := hog(t, stage.Root, 4, "nice=-20")
	stage.AwaitSteps(t, job, 50)
	seen := probe.Count()
	time.Sleep(3 * window)
	// This thread may itself wait long for a CPU, which must not pass for a step that has not ended.
	now, steps := sim.Now(), probe.Steps()
	waits := []time.Duration{now - steps[len(steps)-1].End - pause}
	for _, step := range steps[seen:] {
		waits = append(waits, step.End-step.Start-pause)
	}
	slices.Sort(waits)
	stage.ExpectSamples(t, "the wait for every CPU's kworker that nine in ten stay within, in seconds", stage.Range{Most: 0.03}, waits[len(waits)*9/10].Seconds())
	stage.ExpectSamples(t, "the longest", stage.Range{Most: 1}, slices.Max(waits).Seconds())
	job.Pause()
	stage.AwaitRoles(t, job)
}

// khugepaged is at nice 19, and works with a process's memory map locked.
func testKernelThreadShare(t *testing.T, _ *stage.Stage) {
	// Without its pauses it is always runnable.
	for file, value := range map[string]string{"enabled": "always", "khugepaged/scan_sleep_millisecs": "0"} {
		path := "/sys/kernel/mm/transparent_hugepage/" + file
		old := vmtest.ReadFile(t, path)
		if _, chosen, isChoice := strings.Cut(old, "["); isChoice {
			old, _, _ = strings.Cut(chosen, "]")
		}
		vmtest.WriteFile(t, path, value)
		t.Cleanup(func() { vmtest.WriteFile(t, path, old) })
	}
	all, err := procfs.AllProcs()
	i := slices.IndexFunc(all, func(p procfs.Proc) bool {
		name, _ := p.Comm()
		return name == "khugepaged"
	})
	if i < 0 {
		t.Fatalf("no khugepaged among %d processes: %v", len(all), err)
	}
	stage.Root.Spinners(t, 3, "")
	// By its nice level it would get 0.01.
	used := func() time.Duration { return vmtest.CPUTime(t, all[i].PID) }
	stage.ExpectShares(t, window, stage.Share{What: "its CPUs", Of: used, Per: stage.Wall, Want: stage.AtLeast(0.25)})
}

func testNice19Wait(t *testing.T, _ *stage.Stage) {
	sleepers := stage.Root.Script(t, "thread=30 [ ready repeat [ burn=300 sleep=1000 ] ] ready pause")
	meek := stage.Root.Spinners(t, 1, "nice=19")
	stage.ExpectShares(t, window/2, cpus(t, "the sleepers' CPUs", stage.Range{Least: 1.5, Most: 2.1}, sleepers))
	expectWaitsBelow(t, 2500*time.Millisecond, 5*time.Second, meek.PID)
}

func testPinnedWait(t *testing.T, _ *stage.Stage) {
	stage.Root.Spinners(t, 2, "")
	pinned := stage.Root.Script(t, "cpus=2 fork=39 [ ready spin ] ready spin")
	expectWaitsBelow(t, 1250*time.Millisecond, 2*time.Second, pinned.PIDs()...)
}
