package queue

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/node/units"
	"stoker/internal/queue/jobinfo"
	"stoker/policy"
)

var plain jobinfo.JobOptions

func TestCrashesLoseNoJobAndRunNoneTwice(t *testing.T) {
	w, random, crashes := newWorld(t), rand.New(rand.NewPCG(1, 1)), 0
	var ids []uint64
	w.hazard = func() {
		if random.IntN(5) == 0 {
			panic(syscall.SIGKILL)
		}
	}
	round := func() {
		defer func() {
			if cause := recover(); cause == syscall.SIGKILL {
				crashes++
				w.restart()
			} else if cause != nil {
				panic(cause)
			}
		}()
		for name, state := range w.units {
			if id := idOf(name); state == units.Running {
				w.exit(id, int(id%5))
			}
		}
		w.pass(1)
	}
	for crashes < 200 {
		ids = append(ids, w.submit(alice, "", plain))
		round()
	}
	w.hazard = func() {}
	for range 100 {
		round()
	}
	for _, id := range ids {
		if job := w.jobs[id]; w.runs[id] != 1 || job.ExitCode == nil || *job.ExitCode != int(id%5) {
			t.Errorf("job %d ran %d times and is %+v", id, w.runs[id], job.Job.Job)
		}
	}
	if runs, _ := w.History(as(alice), api.HistoryRequest{}); len(runs) != len(ids) || len(w.units) != 0 {
		t.Errorf("%d runs in the history and %d units left, after %d crashes", len(runs), len(w.units), crashes)
	}
}

func TestRebootLosesRunningJobsAndGoesOn(t *testing.T) {
	w := newWorld(t)
	running, next := w.submit(alice, "cpu_cores = 8", plain), w.submit(alice, "cpu_cores = 8", plain)
	follower := w.submit(bob, "", jobinfo.JobOptions{After: []uint64{running}})
	last := w.submit(bob, "", jobinfo.JobOptions{After: []uint64{follower}})
	w.pass(1)
	w.boot = "second"
	clear(w.units)
	w.restart()
	w.pass(1)
	w.expect(running, jobinfo.Lost, "the machine restarted")
	w.expect(next, jobinfo.Running, "")
	w.expect(follower, jobinfo.Cancelled, "to follow job 1, which ended as lost")
	w.expect(last, jobinfo.Cancelled, "to follow job 3")
}

func TestNewStoreDoesNotAdoptOldUnits(t *testing.T) {
	w := newWorld(t)
	w.units["stoker-job-7.service"] = units.Running
	w.restart()
	if id := w.submit(alice, "", plain); id != 8 {
		t.Errorf("got id %d", id)
	}
}

func TestNewStoreDoesNotHandOutOldLogs(t *testing.T) {
	w := newWorld(t)
	if err := os.WriteFile(w.logDir()+"/1.log", []byte("alice's"), 0o600); err != nil {
		t.Fatal(err)
	}
	w.restart()
	id := w.submit(bob, "", plain)
	w.pass(1)
	if chunk, err := w.ReadLog(as(bob), api.LogRequest{ID: id}); err != nil || len(chunk.Data) > 0 {
		t.Errorf("bob read %q (%v)", chunk.Data, err)
	}
}

func TestRefusals(t *testing.T) {
	w := newWorld(t)
	w.settings.MaxJobs, w.settings.MaxJobsPerUser = 3, 2
	w.Configure(w.settings)
	failed := w.submit(alice, "", plain)
	w.pass(1)
	w.exit(failed, 1)
	w.pass(1)
	refuses := func(uid uint32, requirements string, options jobinfo.JobOptions, want string) {
		t.Helper()
		if _, err := w.try(uid, requirements, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refuses(alice, "memory = '91G'", plain, "it needs 91 GiB of memory and the queue gives out at most 90 GiB")
	refuses(alice, "disk_space = '21G'", plain, "holds 20 GiB")
	refuses(alice, "gpus = 1", plain, "NVML has not answered yet")
	refuses(alice, "execution_location = 'remote'", plain, "needs Slurm")
	refuses(alice, "affinity.avoid_nodes = 'here'", plain, "avoid_nodes names here")
	refuses(alice, "", jobinfo.JobOptions{After: []uint64{failed}}, "which ended as failed")
	refuses(alice, "", jobinfo.JobOptions{After: []uint64{9}}, "there is no job 9")
	refuses(alice, "", jobinfo.JobOptions{TimeLimit: -1}, "a time limit is from")
	refuses(alice, "", jobinfo.JobOptions{Name: strings.Repeat("n", 201)}, "at most 200 bytes")
	refuses(alice, "", jobinfo.JobOptions{Class: policy.ClassInference}, "not open to users")
	w.submit(0, "", jobinfo.JobOptions{Class: policy.ClassInference})
	w.submit(alice, "", plain)
	w.submit(alice, "", plain)
	refuses(bob, "", plain, "the queue is full: 3 jobs")
	w.settings.MaxJobs = 10
	w.Configure(w.settings)
	refuses(alice, "", plain, "your part of the queue is full")
}

func TestTimeLimitGivesGraceAcrossARestart(t *testing.T) {
	w := newWorld(t)
	id := w.submit(alice, "", jobinfo.JobOptions{TimeLimit: 5})
	w.pass(3)
	w.expect(id, jobinfo.Running, "")
	w.pass(1)
	w.restart()
	w.pass(5)
	w.expect(id, jobinfo.Running, "being stopped: it reached its time limit of 5s")
	w.pass(2)
	w.expect(id, jobinfo.Failed, "time limit")
	if want := []syscall.Signal{syscall.SIGTERM, syscall.SIGTERM, syscall.SIGKILL}; !slices.Equal(w.signals[id], want) {
		t.Errorf("signalled with %v, want %v", w.signals[id], want)
	}
}

func TestCancelThatComesTooLateChangesNothing(t *testing.T) {
	w := newWorld(t)
	id := w.submit(alice, "", plain)
	w.pass(1)
	w.exit(id, 0)
	w.now = w.now.Add(time.Second)
	if _, err := w.Cancel(as(alice), ids(id)); err != nil {
		t.Fatal(err)
	}
	w.pass(1)
	w.expect(id, jobinfo.Succeeded, "")
}

func TestResourcesAreHeldUntilTheLastProcessIsGone(t *testing.T) {
	w := newWorld(t)
	first, second := w.submit(alice, "cpu_cores = 8", plain), w.submit(alice, "cpu_cores = 8", plain)
	w.pass(1)
	w.exit(first, 0)
	w.use(first, gib)
	w.pass(2)
	w.expect(first, jobinfo.Running, "stopping the processes that it left")
	w.expect(second, jobinfo.Queued, "waiting for CPUs")
	w.pass(5)
	w.expect(first, jobinfo.Succeeded, "")
	w.expect(second, jobinfo.Running, "")
}

func TestGPULimitForEachUser(t *testing.T) {
	w := newWorld(t)
	w.settings.GPUsPerUser = 1
	w.Configure(w.settings)
	w.showGPUs(4)
	first, second, others := w.submit(alice, "gpus = 1", plain), w.submit(alice, "gpus = 1", plain), w.submit(bob, "gpus = 1", plain)
	w.pass(1)
	w.expect(first, jobinfo.Running, "")
	w.expect(second, jobinfo.Queued, "one user may hold 1 GPU")
	w.expect(others, jobinfo.Running, "")
}

func TestDrainOutlastsARestartAndLatencySteersPlacement(t *testing.T) {
	w := newWorld(t)
	w.showGPUs(3)
	w.pass(1)
	if _, err := w.Drain(as(0), api.DrainRequest{GPUs: []string{"0"}}); err != nil {
		t.Fatal(err)
	}
	w.restart()
	w.showGPUs(3)
	w.SetLatencies(map[int]time.Duration{1: 50 * time.Millisecond})
	id := w.submit(alice, "gpus = 1", plain)
	w.pass(1)
	if got := w.expect(id, jobinfo.Running, "").GPUs; !slices.Equal(got, []string{"GPU-2"}) {
		t.Errorf("placed on %v", got)
	}
}

func TestEndedJobsAndTheirLogsAreBounded(t *testing.T) {
	w := newWorld(t)
	w.settings.KeepJobs, w.settings.LogBudget = 3, 250
	w.Configure(w.settings)
	for range 4 {
		id := w.submit(alice, "", plain)
		w.pass(1)
		if err := os.WriteFile(w.logPath(w.jobs[id]), make([]byte, 100), 0o600); err != nil {
			t.Fatal(err)
		}
		w.exit(id, 0)
		w.pass(1)
	}
	w.restart()
	for id, want := range map[uint64]string{1: "no longer kept", 2: "has made room"} {
		if _, err := w.ReadLog(as(alice), api.LogRequest{ID: id}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("job %d: got %v, want %q", id, err, want)
		}
	}
	chunk, err := w.ReadLog(as(alice), api.LogRequest{ID: 3})
	if files, _ := os.ReadDir(w.logDir()); len(files) != 2 || len(chunk.Data) != 100 {
		t.Errorf("%d logs are left, and job 3's has %d bytes (%v)", len(files), len(chunk.Data), err)
	}
}
