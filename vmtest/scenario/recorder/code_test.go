//go:build all

package recorder

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/diag/code"
	"stoker/internal/diag/history"
	"stoker/vmtest"
	"stoker/vmtest/scenario/internal/stage"
	"stoker/vmtest/sim"
)

// lineOf returns the line of testdata/train.py that has a comment.
func lineOf(t *testing.T, function, comment string) code.Line {
	t.Helper()
	file, _ := filepath.Abs("testdata/train.py")
	before, _, found := strings.Cut(vmtest.ReadFile(t, file), "# "+comment)
	if !found {
		t.Fatalf("no line says %q", comment)
	}
	return code.Line{File: file, Line: 1 + strings.Count(before, "\n"), Function: function}
}

// TestCode has a job's owner, who is not root, find its line on Debian's Python and on conda-forge's 3.13.
func TestCode(t *testing.T) {
	spy, python := vmtest.CondaPackage(t, "py-spy"), vmtest.CondaPackage(t, "python=3.13")
	libraries := vmtest.CondaPackage(t, "libunwind") + "/lib:" + vmtest.CondaPackage(t, "libffi") + "/lib"
	stage.RunWith(t, vmtest.Guest{}, observe, func(t *testing.T, _ *stage.Stage) {
		t.Setenv("PATH", spy+"/bin:"+os.Getenv("PATH"))
		t.Setenv("LD_LIBRARY_PATH", libraries)
		vmtest.WriteFile(t, "/proc/sys/kernel/perf_event_paranoid", "2")
		ask := func(t *testing.T, pid int) code.Found {
			jobs := askAs[api.Diagnosis](t, owner, "why", "--code", "--duration=2s", fmt.Sprint(pid)).Jobs
			if len(jobs) != 1 || jobs[0].Code == nil || len(jobs[0].Code.Notes) > 0 || len(jobs[0].Code.Native) == 0 {
				text, _ := json.Marshal(jobs)
				t.Fatalf("got %s", text)
			}
			t.Logf("%v", *jobs[0].Code)
			return *jobs[0].Code
		}
		start := func(t *testing.T, interpreter, fault string) int {
			cmd := train(fault, 1)
			cmd.Path, cmd.Args[0] = interpreter, interpreter
			return stage.Place{User: owner}.Start(t, cmd).PID
		}
		t.Run("PeriodicStall", func(t *testing.T) {
			pid := start(t, "/usr/bin/python3", "periodic")
			// With fewer, one stall of the host's would hide their period.
			awaitRecord(t, pid, time.Now(), "nine stalls", func(j history.Job) bool { return j.StallCount >= 9 })
			if got, want := ask(t, pid), lineOf(t, "collect_garbage", "the line of the pause"); got.Python[0].At.Line != want || !got.InStalls {
				t.Errorf("want %v", want)
			}
		})
		for name, interpreter := range map[string]string{"Debian": "/usr/bin/python3", "3.13": python + "/bin/python3"} {
			t.Run(name+"/LaunchBound", func(t *testing.T) {
				if got, want := ask(t, start(t, interpreter, "slow")), lineOf(t, "prepare_slowly", "the slow line"); got.Python[0].At.Line != want || got.InStalls {
					t.Errorf("want %v", want)
				}
			})
		}
		t.Run("Native", func(t *testing.T) {
			job := stage.Place{User: owner}.Start(t, sim.Script("gpu ready=launcher repeat [ burn=20000 launch=100 sync ]"))
			if got := ask(t, job.PID); got.Native[0].At.Library != "script" || got.Native[0].At.Name == "" || len(got.Python) > 0 {
				t.Error("want a function of the script program")
			}
		})
	})
}
