package insight

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"stoker/internal/diag/diagnosis"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// expectFigures fails unless a cause's evidence has this form, with a number in each range where it has a #.
func expectFigures(t *testing.T, findings []diagnosis.Finding, cause diagnosis.Cause, form string, want ...stage.Range) {
	t.Helper()
	at := slices.IndexFunc(findings, func(f diagnosis.Finding) bool { return f.Cause == cause })
	if at < 0 {
		t.Fatalf("no %s in %+v", cause, findings)
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(form), "#", `(-?\d+(?:\.\d+)?)`)
	figures := regexp.MustCompile(pattern).FindStringSubmatch(findings[at].Evidence)
	if figures == nil {
		t.Fatalf("%q does not say %q", findings[at].Evidence, form)
	}
	for i, figure := range figures[1:] {
		if n, err := strconv.ParseFloat(figure, 64); err != nil || n < want[i].Least || n > want[i].Most {
			t.Errorf("%q has %s where %v is due", findings[at].Evidence, figure, want[i])
		}
	}
}

func between(least, most float64) stage.Range { return stage.Range{Least: least, Most: most} }

func expectWithin(t *testing.T, what string, got float64, want stage.Range) {
	t.Helper()
	stage.ExpectSamples(t, what, want, got)
}

func syncRate(r diagnosis.Report) float64 {
	if r.SyncsPerSecond == nil {
		return 0
	}
	return *r.SyncsPerSecond
}

// awaitWatch returns once a watch keeps a ledger for the thread, which is well after it was asked for.
func awaitWatch(ctx context.Context, tid int) error {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		for id, err := ebpf.MapGetNextID(0); err == nil; id, err = ebpf.MapGetNextID(id) {
			if isLedgerOf(id, tid) {
				return nil
			}
		}
	}
	return ctx.Err()
}

func isLedgerOf(id ebpf.MapID, tid int) bool {
	m, err := ebpf.NewMapFromID(id)
	if err != nil {
		return false
	}
	defer m.Close()
	if m.Type() != ebpf.Hash || m.KeySize() != 4 {
		return false
	}
	ledger, _ := m.LookupBytes(uint32(tid))
	info, err := m.Info()
	return ledger != nil && err == nil && info.Name == "ledgers"
}

// testEndsEarly kills a crowded job early in a watch. All that is said must be of the time in which it ran.
func testEndsEarly(t *testing.T) {
	const window, life = 5 * time.Second, 800 * time.Millisecond
	job := launcher(t, stage.Root, "thread=7 [ ready=support spin ]", stage.Decode)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var killer sync.WaitGroup
	var killedAt time.Duration
	var watchedSteps int
	killer.Go(func() {
		if awaitWatch(ctx, job.PID) != nil {
			return
		}
		before := job.Count()
		time.Sleep(life)
		watchedSteps = job.Count() - before
		_ = syscall.Kill(job.PID, syscall.SIGKILL) // The report shows a failure.
		killedAt = sim.Now()
	})
	askedAt, earlierSteps := sim.Now(), job.Count()
	report := why(t, job.PID, window)[job.PID]
	cancel()
	killer.Wait()

	// The watch began after it was asked for and before it was seen, however slow the host is.
	expectWithin(t, "the seconds watched", report.Seconds, between(0.9*life.Seconds(), (killedAt-askedAt).Seconds()+1))
	expectWithin(t, "the syncs", syncRate(report)*report.Seconds, between(float64(watchedSteps-2), float64(job.Count()-earlierSteps+2)))
	if !strings.Contains(fmt.Sprint(report.Notes), "It ended") {
		t.Errorf("the notes are %q", report.Notes)
	}
	expectFigures(t, report.Findings, diagnosis.Oversubscribed, "# busy threads for CPUs 0-1. On average # of them", between(7, 10), between(3, 7.5))
}

// testPinnedLoaders has two loaders on one CPU, while their launcher and a neighbour keep the other over half busy.
func testPinnedLoaders(t *testing.T) {
	job := stage.Root.Start(t, sim.Command("starved"))
	var first unix.CPUSet
	first.Set(0)
	for _, tid := range job.TIDs("loader") {
		if err := unix.SchedSetaffinity(tid, &first); err != nil {
			t.Fatal(err)
		}
	}
	stage.AwaitRoles(t, job)
	stage.Root.Script(t, "cpus=2 ready repeat [ burn=5300 sleep=5900 ]")
	findings := why(t, job.PID, 2*time.Second)[job.PID].Findings
	expectFigures(t, findings, diagnosis.NarrowAffinity, "no CPU #% of the time that they want one. The affinity mask is 0, and outside it # CPUs are idle",
		between(30, 80), between(0.1, 0.7))
}

// testHeldCrowd has stoker hold many threads at once, whose waits add up to far more than the watch.
func testHeldCrowd(t *testing.T) {
	place := stage.Place{Cgroup: vmtest.Cgroup(t, "capped", map[string]string{"cpu.max": "30000 100000"})}
	job := launcher(t, place, "thread=7 [ ready=support spin ]", stage.Hog)
	findings := why(t, job.PID, time.Second)[job.PID].Findings
	expectFigures(t, findings, diagnosis.CPUQuota, "waits for a CPU #% of the time. Cgroup /capped used # CPUs of a limit of 0.30, which caused #% of that wait.",
		between(45, 100), between(0.1, 0.6), between(50, 100))
}
