//go:build all

package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// TestSixtyFourCPUs has far more vCPUs than a host has cores, so it times nothing and keeps few of them busy.
func TestSixtyFourCPUs(t *testing.T) {
	stage.Run(t, vmtest.Guest{Sockets: 2, Cores: 16, Threads: 2, NUMA: true}, func(t *testing.T, _ *stage.Stage) {
		in := func(t *testing.T, name string, settings map[string]string) stage.Place {
			return stage.Place{Cgroup: vmtest.Cgroup(t, name, settings)}
		}
		t.Run("BusyThreadsGetACoreEach", func(t *testing.T) {
			loops := stage.Root.Script(t, "cpus=1 thread=3 [ ready cpus=0xff spin ] ready cpus=0xff spin")
			stage.Settle()
			stage.ExpectSamples(t, "the part of the looks with four threads on four cores", stage.AtLeast(0.7), stage.Fraction(5*time.Second, func(count func(bool)) {
				cores := map[int]bool{}
				for _, thread := range loops.Threads {
					cpu, _ := whereIs(t, thread)
					cores[cpu/2] = true
				}
				count(len(cores) == len(loops.Threads))
			}))
		})
		t.Run("EightRanksLendInTheLastCPUs", func(t *testing.T) {
			pod := in(t, "pod", map[string]string{"cpuset.cpus": "62-63"})
			var ranks []*sim.Job
			for range 8 {
				ranks = append(ranks, pod.Script(t, "gpu ready=launcher repeat [ launch=200000 sync step ]"))
			}
			stage.AwaitRoles(t, ranks...)
			loop := pod.Script(t, "ready repeat [ burn=1000 step ]")
			for _, rank := range ranks {
				stage.AwaitSteps(t, rank, 2)
				vmtest.Eventually(t, "each rank to lend", func() bool { return stage.Tasks(t)[rank.PID].LentNs > 0 })
			}
			stage.AwaitSteps(t, loop, 100)
		})
		t.Run("AQuotaHolds", func(t *testing.T) {
			loops := in(t, "limited", map[string]string{"cpu.max": "20000 100000"}).Spinners(t, 4, "")
			stage.Settle()
			stage.ExpectSamples(t, "CPUs under a quota of 0.2", stage.Range{Least: 0.1, Most: 0.3}, stage.Ratio(stage.CPU(t, loops), stage.Wall)(5*time.Second))
		})
	})
}

func TestNoHZFull(t *testing.T) {
	stage.Run(t, vmtest.Guest{Cmdline: []string{"nohz_full=1"}}, func(t *testing.T, s *stage.Stage) {
		stage.ConfineObservers(t, "0")
		ticks := func() float64 {
			self, err := procfs.Self()
			if err != nil {
				t.Fatal(err)
			}
			interrupts, err := self.Interrupts()
			if err != nil {
				t.Fatal(err)
			}
			count, _ := strconv.ParseFloat(interrupts["LOC"].Values[1], 64)
			return count
		}
		expectTicks := func(t *testing.T, what string, want stage.Range) {
			stage.Settle()
			before := ticks()
			time.Sleep(2 * time.Second)
			stage.ExpectSamples(t, "timer interrupts a second "+what, want, (ticks()-before)/2)
		}
		home := vmtest.Cgroup(t, "home", nil)
		loop := stage.Place{Cgroup: home}.Spinners(t, 1, "cpus=2")
		expectTicks(t, "with one thread", stage.Range{Most: 40})

		rival := stage.Root.Spinners(t, 1, "cpus=2")
		expectTicks(t, "with two", stage.AtLeast(80))
		stage.ExpectMedian(t, "one's CPU time over the other's", stage.Near(1), window, stage.Ratio(stage.CPU(t, loop), stage.CPU(t, rival)))
		rival.Stop()
		expectTicks(t, "with one again", stage.Range{Most: 40})

		vmtest.Cgroup(t, "home", map[string]string{"cpu.max": "30000 100000"})
		stage.Settle()
		stage.Settle()
		stage.ExpectMedian(t, "CPUs under a quota that came later", stage.Near(0.3), window, stage.Ratio(stage.CPU(t, loop), stage.Wall))
		loop.Stop()

		// Each of its sleeps leaves the CPU idle, and only samples see it wait for a full queue.
		for _, mode := range []string{"schedule", "observe"} {
			t.Run(mode, func(t *testing.T) {
				s.Configure(t, "mode = "+strconv.Quote(mode))
				job := startLauncher(t, sim.Script("cpus=2 gpu ready=launcher until [ repeat=50 [ busy=113 launch=931 ] sleep=2000 step ] repeat [ busy=3000 launch=40 ]"))
				stage.AwaitSoon(t, job.PID, "waiting for its GPU", func(task policy.Task) bool { return task.GPUWaitNs > 0 })
				// An observer learns of the stopped tick from the one that another CPU gives each second.
				stage.Settle()
				stage.Settle()
				stage.ExpectMedian(t, "a launcher's time waited", stage.Range{Least: 0.3, Most: 1.05}, lendingWindow, stage.Ratio(stage.GPUWait(t, job.PID), stage.Wall))
				// A rival brings the real tick back, and takes up to half of the CPU. An observer sees half of the rest.
				rival := stage.Root.Spinners(t, 1, "cpus=2")
				stage.Settle()
				stage.ExpectMedian(t, "that beside a rival", stage.Range{Least: 0.06, Most: 1.05}, lendingWindow, stage.Ratio(stage.GPUWait(t, job.PID), stage.Wall))
				rival.Stop()
				stage.Cue(t, job.PID)
				stage.Settle()
				work := func() time.Duration { return time.Duration(stage.Tasks(t)[job.PID].WorkNs) }
				stage.ExpectMedian(t, "its work once it neither waits nor sleeps", stage.Range{Least: 0.7, Most: 1.2}, 300*time.Millisecond, stage.Ratio(work, stage.Wall))
				job.Stop()
				expectTicks(t, "with no thread", stage.Range{Most: 40})
			})
		}
	})
}
