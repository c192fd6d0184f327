package stress

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
)

var storms = []struct {
	name string
	rage func(t *testing.T, r residents, length time.Duration)
}{
	{"Affinity", shuffleAffinity},
	{"Cpusets", shuffleCpusets},
	{"Priorities", shufflePriorities},
	{"Cgroups", churnCgroups},
	{"Forks", script("fork=3 [ ready repeat [ fork=8 [ thread=2 [ pause ] ] reap step ] ] ready pause")},
	{"Jobs", stormOfJobs},
	{"Yields", script("thread=20 [ ready repeat [ yield ] ] fork [ gpu thread=20 [ ready repeat [ yield ] ] ready " + stage.Decode + " ] ready repeat [ yield step ]")},
	{"Sleeps", script("thread=50 [ ready repeat [ sleep=50 futex=50 ] ] ready repeat [ sleep=50 step ]")},
}

var stormOfJobs = script("fork=2 [ ready repeat [ fork=2 [ gpu repeat=3 [ launch=1000 sync ] ] reap step ] ] ready pause")

func script(words string) func(*testing.T, residents, time.Duration) {
	return func(t *testing.T, r residents, length time.Duration) {
		job := stage.Place{Cgroup: r.home}.Script(t, words)
		defer job.Stop()
		time.Sleep(length)
		vmtest.Eventually(t, "the storm itself to make a step", func() bool { return job.Count() > 0 })
		t.Logf("%d steps", job.Count())
	}
}

// repeat makes changes for a time, with the same choices in every run.
func repeat(t *testing.T, length time.Duration, change func(random *rand.Rand)) {
	random, changes := rand.New(rand.NewPCG(1, 2)), 0
	for end := time.Now().Add(length); time.Now().Before(end); changes++ {
		change(random)
	}
	t.Logf("%d changes", changes)
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (r residents) threads() (tids []int) {
	for _, job := range r.jobs {
		for _, thread := range job.Threads {
			tids = append(tids, thread.TID)
		}
	}
	return tids
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shuffleAffinity(t *testing.T, r residents, length time.Duration) {
	tids := r.threads()
	repeat(t, length, func(random *rand.Rand) {
		must(t, unix.SchedSetaffinity(pick(random, tids...), pick(random, &unix.CPUSet{1}, &unix.CPUSet{2}, &unix.CPUSet{3})))
	})
	for _, tid := range tids {
		must(t, unix.SchedSetaffinity(tid, &unix.CPUSet{3}))
	}
}

func shuffleCpusets(t *testing.T, r residents, length time.Duration) {
	file := filepath.Join(r.home, "../cpuset.cpus")
	repeat(t, length, func(random *rand.Rand) { vmtest.WriteFile(t, file, pick(random, "0", "1", "0-1")) })
	vmtest.WriteFile(t, file, "0-1")
}

// shufflePriorities also takes threads out of the scheduler and back, by way of SCHED_RR.
func shufflePriorities(t *testing.T, r residents, length time.Duration) {
	tids := r.threads()
	repeat(t, length, func(random *rand.Rand) {
		tid := pick(random, tids...)
		if random.IntN(20) == 0 {
			must(t, unix.SchedSetAttr(tid, &unix.SchedAttr{Policy: unix.SCHED_RR, Priority: 1}, 0))
		}
		policy := pick[uint32](random, unix.SCHED_NORMAL, unix.SCHED_BATCH, unix.SCHED_IDLE)
		must(t, unix.SchedSetAttr(tid, &unix.SchedAttr{Policy: policy, Nice: random.Int32N(30) - 10}, 0))
	})
	for _, tid := range tids {
		must(t, unix.SchedSetAttr(tid, &unix.SchedAttr{}, 0))
	}
}

// churnCgroups takes the residents through short-lived cgroups with limits.
func churnCgroups(t *testing.T, r residents, length time.Duration) {
	repeat(t, length, func(random *rand.Rand) {
		dir := filepath.Join(r.home, "../passing")
		pid := strconv.Itoa(pick(random, r.jobs[:3]...).PID)
		must(t, os.Mkdir(dir, 0o755))
		vmtest.WriteFile(t, dir+"/cpu.weight", fmt.Sprint(1+random.IntN(10000)))
		vmtest.WriteFile(t, dir+"/cpu.max", pick(random, "max", "1000 100000", "50000 100000", "1000 1000"))
		vmtest.WriteFile(t, dir+"/cgroup.procs", pid)
		time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
		vmtest.WriteFile(t, dir+"/cpu.idle", pick(random, "0", "1"))
		vmtest.WriteFile(t, r.home+"/cgroup.procs", pid)
		must(t, os.Remove(dir))
	})
}
