package insight

import (
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/diag/diagnosis"
	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// causesOf leaves out a stall as short as a busy host makes by taking the launcher's CPU.
func causesOf(r diagnosis.Report) (causes []diagnosis.Cause) {
	for _, f := range r.Findings {
		if f.Cause != diagnosis.Stall || f.Lost*r.Seconds > 0.4 {
			causes = append(causes, f.Cause)
		}
	}
	return causes
}

func shares(r diagnosis.Report) (text string) {
	for _, activity := range slices.Sorted(maps.Keys(r.Time)) {
		text += fmt.Sprintf("%s %.2f ", activity, r.Time[activity])
	}
	return text
}

// why returns the reports of one watch, by process.
func why(t *testing.T, pid int, window time.Duration) map[int]diagnosis.Report {
	t.Helper()
	// Starting the command line for each is slow when emulated.
	d, err := api.Why.Call(t.Context(), api.SocketPath, api.WhyRequest{PID: uint32(pid), Duration: window})
	if err != nil {
		t.Fatal(err)
	}
	reports := map[int]diagnosis.Report{}
	for _, r := range d.Jobs {
		reports[int(r.PID)] = r
		t.Logf("job %d over %v: %s", r.PID, window, shares(r))
		for _, f := range r.Findings {
			t.Logf("job %d: %s: %q", r.PID, f.Cause, f.Evidence)
		}
	}
	return reports
}

// watch is long enough that a tenth of a second which the host takes is no great share of it.
const watch = 2 * time.Second

// diagnose watches a job that makes syncs, once.
func diagnose(t *testing.T, job *sim.Job) map[int]diagnosis.Report {
	t.Helper()
	reports := why(t, job.PID, watch)
	// One whose syncs wait for nothing may lose its probes, and then has a rate of work instead.
	if r := reports[job.PID]; syncRate(r) == 0 && (!r.IsSampled || r.WorkPerSecond == 0) {
		t.Fatalf("want a job that makes progress: %+v", r)
	}
	return reports
}

// expectCauses fails unless a job has these causes and no others.
func expectCauses(t *testing.T, job *sim.Job, want ...diagnosis.Cause) []diagnosis.Finding {
	t.Helper()
	report := diagnose(t, job)[job.PID]
	if got := causesOf(report); !slices.Equal(got, want) {
		t.Fatalf("the causes are %v, want %v", got, want)
	}
	return report.Findings
}

func expectHealthy(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	job := stage.Root.Start(t, cmd)
	stage.AwaitRoles(t, job)
	expectCauses(t, job)
}

func testCauses(t *testing.T, s *stage.Stage) {
	t.Run("Contention", testContention)
	t.Run("NarrowAffinity", testNarrowAffinity)
	t.Run("Quota", testQuota)
	t.Run("Loaders", testLoaders)
	t.Run("IO", testIO)
	t.Run("OversubscribedUntilItEnds", testEndsEarly)
	t.Run("Straggler", testStraggler)
	t.Run("Device", func(t *testing.T) { testDevice(t, s) })
}

func testContention(t *testing.T) {
	const user = 1234
	job := launcher(t, stage.Place{User: user}, "", stage.Decode)
	hog := stage.Root.Crowd(t, 3, "name=hog\x1b[2J")
	findings := expectCauses(t, job, diagnosis.CPUContention)
	expectFigures(t, findings, diagnosis.CPUContention, "waits for a CPU #% of the time. It went to hog\x1b[2J (pid #) #%",
		between(15, 95), between(float64(hog.PID), float64(hog.PID)), between(45, 100))
	if rival := findings[0].Rivals[0]; int(rival.PID) != hog.PID || rival.Share < 0.5 {
		t.Errorf("the greatest rival is %+v; want process %d", rival, hog.PID)
	}
	out := vmtest.Stoker(t, "why", "--duration=1s")
	t.Log(out)
	if !strings.Contains(out, `hog\x1b[2J`) || strings.Contains(out, "\x1b") {
		t.Errorf("the rival's name is not there as text:\n%q", out)
	}
	out = vmtest.Command{Argv: []string{vmtest.Binary(), "why", "--duration=1s", "--json"}, User: user}.Output(t)
	if !strings.Contains(out, `"cause":"cpu-contention"`) || strings.Contains(out, "hog") {
		t.Errorf("the job's owner should learn the cause, and not the names of root's processes:\n%s", out)
	}
}

func testNarrowAffinity(t *testing.T) {
	findings := expectCauses(t, launcher(t, stage.Root, "cpus=1 thread [ ready=support spin ]", stage.Hog), diagnosis.NarrowAffinity)
	// Stoker favours the launcher over its own thread, and the kernel does not.
	expectFigures(t, findings, diagnosis.NarrowAffinity, "CPU #% of the time. The affinity mask is 0, and outside it # CPUs", between(10, 75), between(0.3, 1))
}

func testQuota(t *testing.T) {
	place := stage.Place{Cgroup: vmtest.Cgroup(t, "capped", map[string]string{"cpu.max": "30000 100000"})}
	findings := expectCauses(t, launcher(t, place, "", stage.Hog), diagnosis.CPUQuota)
	expectFigures(t, findings, diagnosis.CPUQuota, "CPU #% of the time. Cgroup /capped used # CPUs of a limit of 0.30", between(40, 92), between(0.1, 0.6))
	if vmtest.Scheduler(t) == "" {
		expectFigures(t, findings, diagnosis.CPUQuota, "throttled in # of # periods", between(12, 36), between(15, 36))
	}
}

func testLoaders(t *testing.T) {
	job := stage.Root.Start(t, sim.Command("starved"))
	stage.AwaitRoles(t, job)
	// Three busy threads on two CPUs may be too many as well.
	findings := diagnose(t, job)[job.PID].Findings
	// A step takes 11 ms, and two loaders make a batch each 50.
	expectFigures(t, findings, diagnosis.LoaderBound, "loaders #% of the time. Loader threads: 2, using # CPUs", between(35, 95), between(0.8, 2.1))
}

func testIO(t *testing.T) {
	findings := expectCauses(t, launcher(t, stage.Root, "", "repeat [ io=20000 launch=4000 sync ]"), diagnosis.IOBound)
	expectFigures(t, findings, diagnosis.IOBound, "waits for I/O #% of the time", between(40, 95))
}

func testStraggler(t *testing.T) {
	job := stage.Root.Start(t, sim.Command("straggler"))
	stage.AwaitRoles(t, job)
	reports := diagnose(t, job)
	if slices.Contains(causesOf(reports[job.PID]), diagnosis.StragglerRank) {
		t.Error("the first rank is said to straggle")
	}
	expectFigures(t, reports[job.PIDs()[1]].Findings, diagnosis.StragglerRank, "Of 2 ranks, this one waits for the GPU #% of the time and the others #%",
		between(3, 60), between(50, 100))
}

func testDevice(t *testing.T, s *stage.Stage) {
	const thermalSlowdown = 0x40
	job := launcher(t, stage.Root, "cpus=1", stage.Decode)
	state := fakenvml.GPUs(2)
	state.Devices[0].CPUs, state.Devices[1].CPUs = 1, 2
	client := []fakenvml.Process{{PID: job.PID, Memory: 1 << 30, Utilization: 80}}
	state.Devices[1].Processes = client
	nvml := s.NVML(t, state)
	awaitGPU := func(index uint32) {
		stage.Await(t, job.PID, "on its GPU", func(k policy.Task) bool { return k.GPUID != nil && *k.GPUID == index })
	}
	// Emulated, the polling of NVML takes enough of a pinned launcher's CPU to be a cause too.
	expect := func(want diagnosis.Cause, form string, figures ...stage.Range) {
		report := diagnose(t, job)[job.PID]
		causes := slices.DeleteFunc(causesOf(report), func(c diagnosis.Cause) bool {
			return c == diagnosis.CPUContention || c == diagnosis.NarrowAffinity
		})
		if !slices.Equal(causes, []diagnosis.Cause{want}) {
			t.Fatalf("the causes are %v, want %s", causes, want)
		}
		expectFigures(t, report.Findings, want, form, figures...)
	}
	awaitGPU(1)
	expect(diagnosis.RemoteNUMA, "GPU 1 is on NUMA node 1, and #% of the launcher's", between(50, 100))

	state.Devices[0].Processes, state.Devices[1].Processes = client, nil
	state.Devices[0].ClockEvents = thermalSlowdown
	nvml.Set(state)
	awaitGPU(0)
	expect(diagnosis.GPUThrottled, "GPU 0 were held down by heat in # of # readings", between(1, 60), between(1, 60))
}
