package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/config"
	"stoker/internal/node/units"
	"stoker/internal/queue/jobinfo"
	"stoker/internal/queue/shim"
)

var preemptible = jobinfo.JobOptions{Preemptible: true}

func TestPreemptibleJobGivesWayAndComesBack(t *testing.T) {
	w := newWorld(t)
	w.configure(func(c *config.Queue) { c.GPUsPerUser = 1 })
	w.showGPUs(2)
	guest := w.submit(alice, "gpus = 2", preemptible)
	follower := w.submit(alice, "", jobinfo.JobOptions{After: []uint64{guest}})
	w.pass(1)
	owner := w.submit(bob, "gpus = 1", plain)
	w.pass(14)
	w.expect(guest, jobinfo.Running, "being stopped: it is preemptible")
	w.expect(owner, jobinfo.Queued, "to give way")
	if !slices.Equal(w.signals[guest], []syscall.Signal{syscall.SIGTERM}) {
		t.Errorf("within its grace it got %v", w.signals[guest])
	}
	w.exit(guest, 0) // having saved its work
	w.restart()
	w.showGPUs(2)
	w.pass(3)
	w.expect(owner, jobinfo.Running, "")
	w.expect(guest, jobinfo.Queued, "waiting for GPUs")
	w.expect(follower, jobinfo.Queued, "to succeed")
	w.exit(owner, 0)
	w.pass(1)
	if job := w.expect(guest, jobinfo.Running, ""); job.Restarts != 1 || !w.launches[guest].Restarted || w.variable(guest, "STOKER_RESTARTS")[0] != "1" {
		t.Errorf("it is back as %+v", job)
	}
}

func TestJobThatNeverHeardOfGivingWayRunsOnce(t *testing.T) {
	for name, c := range map[string]struct {
		sent, heard bool
		code        int
		want        jobinfo.State
	}{
		"it succeeded":          {want: jobinfo.Succeeded},
		"it failed":             {code: 3, want: jobinfo.Failed},
		"only the shim knows":   {heard: true, want: jobinfo.Queued},
		"only the daemon knows": {sent: true, want: jobinfo.Queued},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			id := w.submit(alice, "", preemptible)
			w.pass(1)
			w.giveWay([]uint64{id})
			w.must(nil, w.save())
			if w.restart(); c.sent {
				w.pass(1)
			}
			w.report(id, shim.Report{Undisturbed: !c.heard})
			w.exit(id, c.code)
			w.pass(1)
			w.expect(id, c.want, "")
		})
	}
}

func TestCancelledJobNeverRunsAgain(t *testing.T) {
	w := newWorld(t)
	leaving, failing := w.submit(alice, "cpu_cores = 7", preemptible), w.submit(alice, "", jobinfo.JobOptions{Retries: 5})
	w.pass(1)
	w.submit(bob, "cpu_cores = 7", plain)
	w.pass(2)
	w.exit(failing, 1)
	w.now = w.now.Add(time.Second)
	w.must(w.Cancel(as(alice), ids(leaving, failing)))
	w.pass(10)
	w.expect(leaving, jobinfo.Cancelled, "by user")
	w.expect(failing, jobinfo.Failed, "")
}

func TestRequeueIsForRebootsAndFaultsAlone(t *testing.T) {
	w := newWorld(t)
	w.showGPUs(3)
	options := jobinfo.JobOptions{Requeue: true}
	unlucky, wrong := w.submit(alice, "gpu_devices = [0]", options), w.submit(alice, "gpu_devices = [1]", options)
	w.pass(1)
	w.exit(unlucky, 1)
	w.exit(wrong, 1)
	w.pass(1) // NVML has yet to tell of the fault
	devices := idleGPUs(3)
	devices[0].Xids = []uint64{79}
	w.showDevices(devices)
	w.pass(1)
	w.expect(wrong, jobinfo.Failed, "")
	if job := w.expect(unlucky, jobinfo.Queued, ""); job.RestartCause != "it failed after a fault of its GPU" {
		t.Errorf("got %q", job.RestartCause)
	}

	crasher := w.submit(bob, "", options)
	for boot := range maxRequeues + 1 {
		w.pass(2)
		w.expect(crasher, jobinfo.Running, "")
		w.boot = fmt.Sprint(boot)
		clear(w.units)
		w.restart()
	}
	w.expect(crasher, jobinfo.Lost, "the machine restarted")
}

func TestCrashesChangeNoCountOfRetriesOrNotices(t *testing.T) {
	w, random := newWorld(t), rand.New(rand.NewPCG(2, 2))
	var all []uint64
	for retries := range 20 {
		all = append(all, w.submit(alice, "", jobinfo.JobOptions{Retries: retries % 4}, notifying))
	}
	w.hazard = func() {
		if random.IntN(12) == 0 {
			panic(syscall.SIGKILL)
		}
	}
	for range 300 {
		func() {
			defer func() {
				if cause := recover(); cause == syscall.SIGKILL {
					w.restart()
				} else if cause != nil {
					panic(cause)
				}
			}()
			for name, state := range w.units {
				if state == units.Running {
					w.units[name], w.exits[name] = units.Ended, units.Exit{Code: 1, At: w.now}
				}
			}
			w.pass(1)
		}()
	}
	for i, id := range all {
		if job := w.expect(id, jobinfo.Failed, ""); w.runs[id] != 1+i%4 || job.Restarts != i%4 || job.NotifyFailure != "exit code 1" {
			t.Errorf("with %d retries it ran %d times, and is %+v", i%4, w.runs[id], job)
		}
	}
	if len(w.notified) != len(all) || len(w.units) > 0 {
		t.Errorf("%d notices of %d jobs, and %d units left", len(w.notified), len(all), len(w.units))
	}
}

func TestShortJobBackfillsByTheLimitsThatAreLeft(t *testing.T) {
	w := newWorld(t)
	w.submit(alice, "cpu_cores = 4", jobinfo.JobOptions{TimeLimit: 600})
	w.pass(150)
	head := w.submit(alice, wholeNode, plain)
	long, short := w.submit(alice, "", jobinfo.JobOptions{TimeLimit: 310}), w.submit(alice, "", jobinfo.JobOptions{TimeLimit: 290})
	w.pass(1)
	w.expect(long, jobinfo.Queued, fmt.Sprint("kept for job ", head))
	w.expect(short, jobinfo.Running, "")
}

func TestJobThatIsStoppedIsDueAfterItsGraceUnlessItIsStuck(t *testing.T) {
	w := newWorld(t)
	j := w.jobs[w.submit(alice, "", plain)]
	w.pass(1)
	now := w.Now()
	if left := w.timeLeft(j, now); left != 0 {
		t.Errorf("a job with no limit has %v left", left)
	}
	w.stop(j, jobinfo.Cancelled, "cancelled")
	for after, want := range map[time.Duration]time.Duration{4 * time.Second: 6 * time.Second, 30 * time.Second: 1, 2 * time.Minute: 0} {
		if left := w.timeLeft(j, now.Add(after)); left != want {
			t.Errorf("%v after it is stopped it has %v left, want %v", after, left, want)
		}
	}
}

func notifying(s *api.Submission) { s.Command.Notify = []byte("mail me") }
