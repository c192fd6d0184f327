package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/sim"
)

const simLibrary = "/run/sim/libcuda.so.1"

// report is declared apart from the product's type, so that a change to the JSON breaks the tests.
type report struct {
	Daemon bool
	Calls  []struct {
		Symbol, Exported string
		LookedUp         string `json:"looked_up"`
	}
	Waits      []struct{ Call, Way string }
	QueueDepth int `json:"queue_depth"`
	ProbeCost  struct {
		LaunchNs int `json:"launch_ns"`
		SyncNs   int `json:"sync_ns"`
	} `json:"probe_cost"`
	Threads   []struct{ Comm, Role string }
	Sightings []struct {
		Job            string
		Measured, Seen float64
	}
	Overhead struct {
		HitsPerSecond float64 `json:"hits_per_second"`
		Share         float64
	}
	Contenders []struct {
		Name           string
		StepsPerSecond float64 `json:"steps_per_second"`
		NeighbourCPUs  float64 `json:"neighbour_cpus"`
	}
	Checks []struct{ Check, Result, Detail string }

	text string
}

func selftestCommand(args ...string) vmtest.Command {
	return vmtest.Command{Argv: append([]string{vmtest.Binary(), "selftest", "--json", "--window=150ms", "--library", simLibrary}, args...)}
}

// selftest expects an exit status, and returns the report, which is the last line.
func selftest(t *testing.T, c vmtest.Command, status int) (r report) {
	t.Helper()
	out, got := c.Try(t)
	if got != status {
		t.Fatalf("exit status %d, want %d:\n%s", got, status, out)
	}
	r.text = out
	if err := json.NewDecoder(strings.NewReader(out[max(strings.Index(out, `{"version"`), 0):])).Decode(&r); err != nil {
		t.Fatalf("%v in %s", err, out)
	}
	t.Log(r.Checks)
	return r
}

// expect takes "NAME=RESULT", where several results may be joined by "|".
func (r report) expect(t *testing.T, wants ...string) {
	t.Helper()
	for _, want := range wants {
		name, results, _ := strings.Cut(want, "=")
		if !slices.ContainsFunc(r.Checks, func(c struct{ Check, Result, Detail string }) bool {
			return c.Check == name && slices.Contains(strings.Split(results, "|"), c.Result)
		}) {
			t.Errorf("want %s in %+v", want, r.Checks)
		}
	}
}

func (r report) expectWaits(t *testing.T, way string) {
	t.Helper()
	if len(r.Waits) != 7 || slices.ContainsFunc(r.Waits, func(w struct{ Call, Way string }) bool { return w.Way != way }) {
		t.Errorf("want 7 waits that %s: %+v", way, r.Waits)
	}
}

// spinning is what a spin can be known as. The kernels that the harness builds do not trace system calls.
func spinning(t *testing.T) string {
	t.Helper()
	events, err := os.ReadDir("/sys/kernel/tracing/events")
	must(t, err)
	if slices.ContainsFunc(events, func(e os.DirEntry) bool { return e.Name() == "syscalls" }) {
		return "spin"
	}
	return "spin or yield"
}

func (r report) expectContest(t *testing.T) {
	t.Helper()
	r.expect(t, "scheduling=ok|warn") // which of the two is a matter of speed
	var names []string
	for _, c := range r.Contenders {
		if names = append(names, c.Name); c.StepsPerSecond == 0 || (c.Name == "alone") != (c.NeighbourCPUs < 0.05) {
			t.Errorf("%+v", c)
		}
	}
	if want := []string{"alone", "default", "nice -20", "stoker"}; !slices.Equal(names, want) {
		t.Errorf("the contenders are %q, want %q", names, want)
	}
}

// expectFullQueue holds at any window, though the queue takes longer than the tests' to fill.
func (r report) expectFullQueue(t *testing.T) {
	t.Helper()
	if s := r.Sightings; len(s) != 2 || s[1].Job != "full queue" || s[1].Measured < 0.6 || s[1].Seen < s[1].Measured/2 || s[1].Seen > 1.1 {
		t.Errorf("want most of the time spent on a full queue, and seen: %+v", s)
	}
}

// useNVML configures a stand-in for NVML, and returns it.
func useNVML(t *testing.T) *fakenvml.Library {
	t.Helper()
	nvml := fakenvml.Install(t, "/run/nvml", fakenvml.GPUs(1))
	vmtest.WriteFile(t, configPath, fmt.Sprintf("nvml.library = %q\n", nvml.Path))
	t.Cleanup(func() { must(t, os.Remove(configPath)) })
	return nvml
}

// listUsers has NVML list the processes that map the simulated driver, until t ends.
func listUsers(t *testing.T, nvml *fakenvml.Library) {
	var following sync.WaitGroup
	t.Cleanup(following.Wait)
	follow := func(ctx context.Context) {
		for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			state := fakenvml.GPUs(1)
			programs, _ := filepath.Glob("/proc/[0-9]*/exe")
			for _, program := range programs {
				var pid int
				if _, err := os.Readlink(program); err != nil { // a kernel thread
					continue
				}
				_, _ = fmt.Sscanf(program, "/proc/%d", &pid)
				if maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)); strings.Contains(string(maps), simLibrary) {
					state.Devices[0].Processes = append(state.Devices[0].Processes, fakenvml.Process{PID: pid, Memory: 1 << 30})
				}
			}
			nvml.Set(state)
		}
	}
	following.Go(func() { follow(t.Context()) })
}

func buildStandIns(t *testing.T) {
	t.Helper()
	_, err := sim.Build()
	must(t, errors.Join(err, fakenvml.Build()))
}

func TestSelftest(t *testing.T) {
	buildStandIns(t)
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		installSim(t)
		t.Run("passes with no daemon, and leaves nothing behind", func(t *testing.T) {
			listUsers(t, useNVML(t))
			r := selftest(t, selftestCommand(), 0)
			r.expect(t, "driver=ok", "waits=ok", "queue=ok", "probes=ok", "cost=ok|warn", "nvml=ok", "roles=ok", "sightings=ok")
			r.expectWaits(t, spinning(t))
			r.expectContest(t)
			r.expectFullQueue(t)
			if r.Daemon || r.QueueDepth != 1024 || r.ProbeCost.LaunchNs == 0 || r.ProbeCost.SyncNs == 0 {
				t.Error(r.text)
			}
			expectAll(t, r.text, `{"symbol":"cuGraphLaunch_ptsz","probe":"launch","exported":"fired","looked_up":"fired"}`, `"comm":"cuda-EvtHandlr","role":"support"`)
			pins, _ := filepath.Glob("/sys/fs/bpf/*/*")
			state, _ := filepath.Glob("/var/lib/stoker/*")
			if name := vmtest.Scheduler(t); name != "" || pins != nil || state != nil {
				t.Errorf("it left the scheduler %q, and %q", name, append(pins, state...))
			}
		})
	})
}
