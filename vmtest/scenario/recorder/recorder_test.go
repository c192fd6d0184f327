package recorder

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/diag/diagnosis"
	"stoker/internal/diag/history"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

func signal(t *testing.T, pid int, s syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, s); err != nil {
		t.Fatal(err)
	}
}

func stallThat(job history.Job, is func(history.Stall) bool) *history.Stall {
	if at := slices.IndexFunc(job.Stalls, is); at >= 0 {
		return &job.Stalls[at]
	}
	return nil
}

func isPause(s history.Stall) bool { return s.SleptIn == "clock_nanosleep" && !s.IsOngoing }

// TestRecorder follows two ranks, of which one pauses for a second and later never comes back.
// On a busy host a shorter pause is not beyond the usual.
func TestRecorder(t *testing.T) {
	stage.Run(t, vmtest.Guest{}, func(t *testing.T, s *stage.Stage) {
		t.Run("HeldByStoker", testHeldByStoker)
		began := time.Now()
		job := stage.Place{User: owner}.Start(t, sim.Waiting(train("ranks", 1, "<b>\x1b[2J"), sim.Sleep))
		waiter := job.PID
		late := job.PIDs()[1-slices.Index(job.PIDs(), waiter)]
		awaitSeconds(t, late, began, 3)
		awaitSeconds(t, waiter, began, 3)

		pausedAt := time.Now()
		signal(t, late, syscall.SIGUSR1)
		pause := stallThat(awaitRecord(t, late, began, "the pause", func(j history.Job) bool { return stallThat(j, isPause) != nil }), isPause)
		if pause.Cause != "stall" || pause.LostSeconds < 0.4 || pause.LostSeconds > 1.5 || pause.At.Sub(pausedAt).Abs() > 2*time.Second {
			t.Errorf("the pause at %v is recorded as %+v", pausedAt, pause)
		}
		if other := recorded(t, waiter, began); stallThat(other, func(s history.Stall) bool {
			return s.Cause == "straggler-rank" && slices.Equal(s.Ranks, []uint32{uint32(late)}) && s.At.Sub(pause.At).Abs() < time.Second/2
		}) == nil {
			t.Errorf("the other rank is not said to have waited for %d: %+v", late, other.Stalls)
		}

		signal(t, late, syscall.SIGUSR2)
		t.Run("Hung", func(t *testing.T) { testHung(t, waiter, late, began) })
		job.Stop()
		s.Daemon.Stop()
		vmtest.StartStoker(t, "--observe")
		t.Run("AfterARestart", func(t *testing.T) { testAfterRestart(t, late, *pause) })
		t.Run("ReportFiles", testReportFiles)
	})
}

// The kernel's own throttling looks like a wait in a queue, and stoker's must too.
func testHeldByStoker(t *testing.T) {
	began := time.Now()
	job := stage.Place{Cgroup: vmtest.Cgroup(t, "capped", map[string]string{"cpu.max": "20000 100000"})}.Script(t, "gpu ready=launcher repeat [ burn=4700 launch=100 sync step ]")
	awaitSeconds(t, job.PID, began, 0.1)
	since := time.Now()
	time.Sleep(3 * time.Second)
	past := awaitSeconds(t, job.PID, since, 2.5)
	if t.Logf("%+v in %.2v", past.Causes, past.Time); len(past.Causes) == 0 || past.Causes[0].Cause != "cpu-quota" {
		t.Error("cpu-quota is not first")
	}
	stage.ExpectSamples(t, "the part of its time lost", stage.Range{Least: 0.3, Most: 1}, past.LostSeconds/past.Seconds)
}

func testHung(t *testing.T, waiter, late int, began time.Time) {
	awaitRecord(t, waiter, began, "a hang", func(j history.Job) bool { return len(j.Causes) > 0 && j.Causes[0].Cause == "hung" })
	findings := watch(t, waiter, time.Second/2).Findings
	if len(findings) != 1 || findings[0].Cause != diagnosis.Hung || !strings.Contains(findings[0].Evidence, fmt.Sprintf("Not arrived: rank <b>\x1b[2J (pid %d).", late)) {
		t.Errorf("got %+v; want it hung for want of %d", findings, late)
	}
	// Python's own line needs py-spy, which TestCode has.
	found := askAs[api.Diagnosis](t, owner, "why", "--code", "--duration=300ms", fmt.Sprint(late)).Jobs[0].Code
	if found == nil || !strings.Contains(strings.Join(found.Notes, " "), "py-spy") {
		t.Errorf("the owner is told %+v of where the late rank is", found)
	}
	if lost := vmtest.Metrics(t).Value("stoker_gpu_lost_seconds_total", "cause", "hung"); lost < 9 || lost > time.Since(began).Seconds() {
		t.Errorf("the metrics say that %v s were lost to it", lost)
	}
}

func testAfterRestart(t *testing.T, late int, pause history.Stall) {
	own := askAs[history.Summary](t, owner, "why", "--since=10m", fmt.Sprint("--pid=", late))
	if len(own.Jobs) != 1 || stallThat(own.Jobs[0], func(s history.Stall) bool { return isPause(s) && s.At.Equal(pause.At) }) == nil {
		t.Errorf("the owner is not told of the pause: %+v", own)
	}
	if others := askAs[history.Summary](t, stranger, "why", "--since=10m"); len(others.Jobs)+len(others.Causes)+others.Omitted > 0 {
		t.Errorf("another user sees %+v", others)
	}
	out := stokerAs(t, owner, "why", "--since=10m")
	t.Log(out)
	if !strings.Contains(out, `(<b>\x1b[2J)`) || strings.Contains(out, "\x1b") || !strings.Contains(out, "Cause:     hung") || !strings.Contains(out, "A wait for the GPU has lasted") {
		t.Errorf("the summary lacks the hang, or the job's name as text:\n%q", out)
	}
}
