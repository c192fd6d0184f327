//go:build all

package daemon_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"

	"stoker/vmtest"
)

func TestEjections(t *testing.T) {
	buildSim(t)
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		daemon := vmtest.StartStoker(t)
		job := runJob(t, copySim(t, "system", 0), alice)
		awaitRole(t, job.PID, "launcher")
		vmtest.Stoker(t, "update", fmt.Sprint(job.PID), `{"gpu_id":7}`)
		awaitReturn := func(t *testing.T, ejections int) status {
			t.Helper()
			s := awaitStatus(t, "the scheduler to return", func(s status) bool { return s.Ejections == ejections && s.Attached })
			awaitScheduler(t, "stoker")
			expectUnharmed(t, job.PID)
			awaitSteps(t, job)
			return s
		}

		t.Run("the first, by a real-time hog", func(t *testing.T) {
			// From 7.0 the kernel keeps some time for sched_ext tasks, so a hog ejects nothing.
			if vmtest.ReadFile(t, "/proc/sys/kernel/osrelease") >= "7" {
				vmtest.WriteFile(t, "/proc/sysrq-trigger", "S")
				awaitReturn(t, 1)
				return
			}
			vmtest.ExpectKernelLog(t, vmtest.Ejection)
			// The hog starves whatever is bound to its CPU, the kernel's own threads included.
			vmtest.ExpectKernelLog(t, "workqueue lockup|detected stall")
			vmtest.WriteFile(t, "/proc/sys/kernel/sched_rt_runtime_us", "-1")
			const spin = "while :; do :; done"
			vmtest.Command{Argv: []string{"sh", "-c", spin}, CPUs: []int{1}}.Start(t)
			hog := vmtest.Command{Argv: []string{"chrt", "--fifo", "50", "sh", "-c", spin}, CPUs: []int{1}}.Start(t)
			vmtest.Eventually(t, "the watchdog", func() bool { return vmtest.Scheduler(t) == "" })
			hog.Signal(syscall.SIGKILL)
			if s := awaitReturn(t, 1); !strings.Contains(s.LastExit, "stall") {
				t.Errorf("the last exit is %q", s.LastExit)
			}
			expectAll(t, daemon.Log(), "the kernel ejected the scheduler", "failed to run for", "next_try_in=1s", `msg="exit dump" line="llc 0:`)
			if n := vmtest.Metrics(t).Value("stoker_ejections_total"); n != 1 {
				t.Errorf("the metrics count %v ejections", n)
			}
		})
		t.Run("the third is the last", func(t *testing.T) {
			vmtest.WriteFile(t, "/proc/sysrq-trigger", "S")
			awaitReturn(t, 2)
			vmtest.WriteFile(t, "/proc/sysrq-trigger", "S")
			awaitStatus(t, "observe mode", func(s status) bool { return s.Mode == "observe" && s.ModeSource == "ejections" && !s.Attached })
			awaitLog(t, daemon, "staying in observe mode after three ejections")
			expectAll(t, daemon.Log(), "next_try_in=2s")
			expectUnharmed(t, job.PID)
		})
		t.Run("a restart does not undo that", func(t *testing.T) {
			daemon.Stop()
			vmtest.StartStoker(t)
			if s := statusOf(t); s.ModeSource != "ejections" || vmtest.Scheduler(t) != "" {
				t.Errorf("status %+v", s)
			}
			vmtest.Stoker(t, "mode", "schedule")
			awaitScheduler(t, "stoker")
		})
	})
}

func TestModeIsLiveAndLasts(t *testing.T) {
	buildSim(t)
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		expectMode := func(mode, source, scheduler string) {
			t.Helper()
			if s := statusOf(t); s.Mode != mode || s.ModeSource != source || vmtest.Scheduler(t) != scheduler || s.Ejections != 0 {
				t.Fatalf("want %s by %s; the scheduler is %q, and the status %+v", mode, source, vmtest.Scheduler(t), s)
			}
		}
		daemon := vmtest.StartStoker(t)
		job := runJob(t, copySim(t, "system", 0), alice)
		awaitRole(t, job.PID, "launcher")
		vmtest.Stoker(t, "update", fmt.Sprint(job.PID), `{"gpu_id":7}`)

		vmtest.Stoker(t, "mode", "observe")
		expectMode("observe", "command", "")
		expectUnharmed(t, job.PID)
		used := func() float64 { return vmtest.Metrics(t).Value("stoker_cpu_seconds_total", "role", "launcher") }
		before := used()
		vmtest.Eventually(t, "measuring to go on", func() bool { return used() > before })

		daemon.Signal(syscall.SIGKILL)
		daemon.Wait()
		vmtest.StartStoker(t)
		expectMode("observe", "command", "")
		reload(t, `mode = "schedule"`)
		expectMode("observe", "command", "")
		vmtest.Stoker(t, "mode", "--reset")
		expectMode("schedule", "config", "stoker")
		reload(t, `mode = "observe"`)
		expectMode("observe", "config", "")
		awaitRole(t, job.PID, "launcher")
	})
}

// The kernel's scheduler starves the idle cgroup, which holds up the removal of tracing programs.
func TestModeSwitchesBesideStarvedThreads(t *testing.T) {
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		vmtest.StartStoker(t)
		var loops []*vmtest.Process
		for _, name := range []string{"busy", "idle"} {
			cgroup := vmtest.Cgroup(t, "pod/"+name, nil)
			for range 6 {
				loops = append(loops, vmtest.Command{Argv: []string{"sh", "-c", "while :; do :; done"}, Cgroup: cgroup}.Start(t))
			}
		}
		vmtest.Cgroup(t, "pod/idle", map[string]string{"cpu.idle": "1"})
		vmtest.Cgroup(t, "pod", map[string]string{"cpu.max": "5000 100000"})
		vmtest.Stoker(t, "mode", "observe")
		if s := statusOf(t); s.Mode != "observe" || s.Attached {
			t.Errorf("status %+v", s)
		}
		vmtest.Cgroup(t, "pod", map[string]string{"cpu.max": "max 100000"})
		for _, loop := range loops {
			loop.Signal(syscall.SIGKILL)
		}
		vmtest.Stoker(t, "mode", "schedule")
		awaitScheduler(t, "stoker")
	})
}

func TestFullMaps(t *testing.T) {
	buildSim(t)
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		vmtest.StartStoker(t)
		system := copySim(t, "system", 0)
		t.Run("task_updates", func(t *testing.T) {
			empty := fill(t, "task_updates")
			if out, code := vmtest.TryStoker(t, "update", "1", `{"gpu_id":1}`); code != 1 || !strings.Contains(out, "is full at 200000 entries") {
				t.Errorf("exit status %d, %s", code, out)
			}
			empty()
			vmtest.Stoker(t, "update", "1", `{"gpu_id":1}`)
		})
		t.Run("jobs", func(t *testing.T) {
			empty := fill(t, "jobs")
			overflows := func() float64 { return vmtest.Metrics(t).Value("stoker_table_overflows_total") }
			if n := overflows(); n != 0 {
				t.Errorf("%v overflows with room in every table", n)
			}
			job := runJob(t, system, alice)
			vmtest.Eventually(t, "the job's calls to be counted", func() bool { return overflows() > 200 })
			awaitRole(t, job.PID, "other")
			awaitSteps(t, job)
			empty()
			awaitRole(t, job.PID, "launcher")
		})
		if s := statusOf(t); !s.Attached || s.Ejections != 0 {
			t.Errorf("status %+v", s)
		}
	})
}

// fill fills one of the daemon's maps with ids that no thread can have, and returns the undoing.
func fill(t *testing.T, name string) (empty func()) {
	t.Helper()
	shown := decode[struct{ ID ebpf.MapID }](t, vmtest.Output(t, "bpftool", "--json", "map", "show", "name", name))
	m, err := ebpf.NewMapFromID(shown.ID)
	must(t, err)
	keys := make([]uint32, m.MaxEntries())
	for i := range keys {
		keys[i] = 1<<30 + uint32(i)
		must(t, m.Put(keys[i], make([]byte, m.ValueSize())))
	}
	return func() {
		_, err := m.BatchDelete(keys, nil)
		must(t, err)
		must(t, m.Close())
	}
}
