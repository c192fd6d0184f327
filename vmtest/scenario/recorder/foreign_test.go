//go:build all

package recorder

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/internal/diag/history"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
	"stoker/vmtest/sim/recording"
)

// stop holds a process for 400 ms, and fails unless that is then recorded as a stall.
func stop(t *testing.T, pid int) {
	t.Helper()
	since := time.Now()
	signal(t, pid, syscall.SIGSTOP)
	time.Sleep(400 * time.Millisecond) // This is the fault, and no wait for a condition.
	signal(t, pid, syscall.SIGCONT)
	awaitSeconds(t, pid, time.Now(), 1.5)
	job := recorded(t, pid, since)
	t.Logf("injected a stop of 400 ms, recorded %+v", job.Stalls)
	if stallThat(job, func(s history.Stall) bool { return strings.HasPrefix(s.SleptIn, "a stop") }) == nil {
		t.Error("the stop is not among the stalls")
	}
}

func TestPyTorchCauses(t *testing.T) {
	stage.RunWith(t, vmtest.Guest{}, observe, func(t *testing.T, _ *stage.Stage) {
		dir, _ := sim.Build() // The stage has.
		t.Setenv("PYTHONPATH", dir)
		cue := filepath.Join(t.TempDir(), "fault")
		server := vmtest.Start(t, "/usr/bin/python3", "-B", "testdata/torch_jobs.py", cue)
		vmtest.WriteFile(t, "/sys/fs/cgroup/cgroup.procs", fmt.Sprint(server.Pid)) // It would inherit the test's weight.
		for !strings.Contains(server.Log(), "imported") && !server.Exited() {
			time.Sleep(time.Second) // It can take longer than Eventually allows.
		}
		start := func(t *testing.T, fault string) (pid int) {
			vmtest.WriteFile(t, cue, fault)
			server.Signal(syscall.SIGUSR1)
			vmtest.Eventually(t, "the job to step", func() bool {
				_, rest, _ := strings.Cut(server.Log(), "job "+fault+" ")
				_, err := fmt.Sscan(rest, &pid)
				return err == nil
			})
			t.Cleanup(func() { signal(t, -pid, syscall.SIGKILL) })
			return pid
		}
		t.Run("none", func(t *testing.T) {
			pid := start(t, "none")
			judge(t, pid, "")
			stop(t, pid)
			stage.Root.Crowd(t, 4, "")
			judge(t, pid, "cpu-contention")
		})
		for _, c := range [][2]string{{"slow-samples", "loader-bound"}, {"short-epochs", "loader-bound"}, {"small-kernels", "launch-bound"}, {"checkpoints", "gil-contention"}} {
			t.Run(c[0], func(t *testing.T) { judge(t, start(t, c[0]), c[1]) })
		}
		t.Run("collections", func(t *testing.T) {
			pid := start(t, "collections")
			awaitRecord(t, pid, time.Now(), "four stalls", func(j history.Job) bool { return j.StallCount >= 4 })
			judge(t, pid, "periodic-stall")
		})
	})
}

// rowsEnv names the folder in which the host has left the replays, as NAME.CAUSE: reading a trace takes a guest minutes.
const rowsEnv = "STOKER_TEST_ROWS"

func saveReplays(t *testing.T) {
	t.Helper()
	replays := []*recording.Recording{recording.BuiltIn()}
	if folder := os.Getenv("TRACES"); folder != "" {
		paths, _ := filepath.Glob(filepath.Join(folder, "*.json*")) // A bad pattern matches nothing.
		if len(paths) == 0 {
			t.Fatalf("%s has no traces", folder)
		}
		for _, path := range paths {
			r, err := recording.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			replays = append(replays, r)
		}
	}
	dir, err := os.MkdirTemp(vmtest.CacheDir(), "rows-") //nolint:usetesting // A guest sees the cache, and not the host's /tmp.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	t.Setenv(rowsEnv, dir)
	for _, r := range replays {
		// The trace itself says whether its job was launch-bound.
		cause := ""
		if t.Logf("%s waited for its GPU %.0f%% of the time", r.Name, 100*r.WaitShare); r.WaitShare < 0.1 {
			cause = "launch-bound"
		}
		if err := r.Save(filepath.Join(dir, r.Name+"."+cause)); err != nil {
			t.Fatal(err)
		}
	}
}

// TestRecordedJobs replays the built-in job, and each PyTorch profiler trace in the folder $TRACES.
func TestRecordedJobs(t *testing.T) {
	if !vmtest.InGuest() {
		saveReplays(t)
	}
	stage.RunWith(t, vmtest.Guest{}, observe, func(t *testing.T, _ *stage.Stage) {
		files, err := os.ReadDir(os.Getenv(rowsEnv))
		if len(files) == 0 {
			t.Fatal("there is nothing to replay: ", err)
		}
		for _, file := range files {
			ext := filepath.Ext(file.Name())
			t.Run(strings.TrimSuffix(file.Name(), ext), func(t *testing.T) {
				pid := stage.Root.Start(t, sim.Replay(filepath.Join(os.Getenv(rowsEnv), file.Name()))).PID
				judge(t, pid, ext[1:])
				stop(t, pid)
			})
		}
	})
}
