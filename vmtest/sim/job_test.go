package sim

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestWorkloadsStepAndAnnounceTheirThreads(t *testing.T) {
	type roles = map[string]int
	lone, fed := roles{"launcher": 1}, roles{"launcher": 1, "loader": 2}
	for _, c := range []struct {
		argv  string
		roles roles
		// floor is the least that the simulated GPU lets a step take, on any host.
		floor time.Duration
	}{
		{"decode", lone, 4500 * time.Microsecond},
		{"blocking", lone, 4500 * time.Microsecond},
		{"yielding", lone, 4500 * time.Microsecond},
		{"jitter", lone, 1300 * time.Microsecond},
		{"shift", lone, 1700 * time.Microsecond},
		{"sites", lone, 9 * ms},
		{"short", lone, 2 * ms},
		{"launch", lone, 8 * ms},
		{"train", fed, 11 * ms},
		{"starved", fed, 11 * ms},
		{"allreduce", roles{"launcher": 2, "collective": 2}, 4620 * time.Microsecond},
		{"straggler", roles{"launcher": 2, "collective": 2}, 30 * ms},
		{"launchers", roles{"launcher": 4}, 4500 * time.Microsecond},
		{"serving", roles{"support": 1, "launcher": 2}, 5500 * time.Microsecond},
		{"openmp", roles{"launcher": 1, "support": 7}, 4750 * time.Microsecond},
		{"team", roles{"launcher": 1, "support": 7}, 4750 * time.Microsecond},
		{"lock", roles{"launcher": 1, "support": 1}, 4500 * time.Microsecond},
		{"polling", lone, 4500 * time.Microsecond},
		{"driverlock", roles{"launcher": 1, "support": 1}, 10 * ms},
		{"epochs", lone, 11 * ms},
		{"pool", roles{"launcher": 1, "support": 32}, 500 * time.Microsecond},
		{"busy", roles{"other": 1}, 0},
		{"cpu", roles{"other": 4}, 0},
		{"pingpong", roles{"other": 2}, 0},
		{"forks", roles{"other": 1}, 0},
		{"sleepers", roles{"other": 1}, 0},
		{"feeders --start-method fork", fed, 20 * ms},
		{"feeders --start-method spawn", fed, 20 * ms},
		{"feeders --start-method forkserver", fed, 20 * ms},
		{"pytorch --ranks 2", roles{"launcher": 2, "loader": 4}, 40 * ms},
	} {
		t.Run(c.argv, func(t *testing.T) {
			argv := strings.Fields(c.argv)
			job := Run(t, Command(argv[0], argv[1:]...))

			got := roles{}
			for _, thread := range job.Threads {
				got[thread.Role]++
				threadName(t, thread)
			}
			if diff := cmp.Diff(c.roles, got); diff != "" {
				t.Errorf("announced roles (-want +got):\n%s", diff)
			}
			steps := job.Steps()
			if len(steps) == 0 {
				t.Fatal("ready before any step")
			}
			for i, s := range steps {
				took := s.End - s.Start
				if c.argv == "straggler" { // The other rank sets the pace, so a step that ends late shortens the next.
					took = (s.End - steps[0].Start) / time.Duration(i+1)
				}
				if took < c.floor {
					t.Fatalf("a step took %v, which is less than its work of %v", took, c.floor)
				}
			}
		})
	}
}

func threadName(t *testing.T, thread Thread) string {
	t.Helper()
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/comm", thread.PID, thread.TID))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(name))
}

func TestProxyIsNamedOnlyOnRequest(t *testing.T) {
	for setting, want := range map[string]string{"0": "workload", "1": "NCCL Progress 0"} {
		cmd := Command("allreduce")
		cmd.Env = append(cmd.Env, "NCCL_SET_THREAD_NAME="+setting)
		job := Run(t, cmd)
		proxy := job.Threads[slices.IndexFunc(job.Threads, func(t Thread) bool { return t.Role == "collective" })]
		if got := threadName(t, proxy); got != want {
			t.Errorf("NCCL_SET_THREAD_NAME=%s: the proxy is named %q, want %q", setting, got, want)
		}
		job.Stop()
	}
}

func TestOnlyTheUnstrippedLibraryNamesTheProxyLoop(t *testing.T) {
	dir, err := Build()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"libnccl.so.2": true, "stripped/libnccl.so.2": false} {
		library, err := elf.Open(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		local, _ := library.Symbols()
		exported, _ := library.DynamicSymbols()
		_ = library.Close()
		got := slices.ContainsFunc(append(local, exported...), func(s elf.Symbol) bool { return s.Name == "_Z17ncclProxyProgressPv" })
		if got != want {
			t.Errorf("%s has the symbol: %t, want %t", name, got, want)
		}
	}
}

func TestUnknownWorkloadFailsToStart(t *testing.T) {
	cmd := Command("nonesuch")
	cmd.Stderr = nil
	if _, err := Start(cmd); err == nil || !strings.Contains(err.Error(), "exit status 2") {
		t.Errorf("got %v, want the exit status of a usage error", err)
	}
}
