//go:build all

package queue_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/queue/jobinfo"
	"stoker/internal/queue/request"
	"stoker/vmtest"
)

func TestKills(t *testing.T) {
	onNode(t, "--observe", func(t *testing.T, _ *node) {
		t.Run("service", func(t *testing.T) {
			pid := ask(t, api.GetStatus, api.None{}).PID
			killRepeatedly(t, 10, func() { must(t, syscall.Kill(pid, syscall.SIGKILL)) }, func() {
				vmtest.Output(t, "systemctl", "restart", "stoker")
				pid = ask(t, api.GetStatus, api.None{}).PID
			})
		})
		t.Run("bare", func(t *testing.T) {
			vmtest.Output(t, "systemctl", "stop", "stoker")
			kill := startBareDaemon(t)
			defer func() { kill() }()
			killRepeatedly(t, 200, func() { kill() }, func() { kill = startBareDaemon(t) })
		})
	})
}

// killRepeatedly submits a job to each new daemon, and kills that at a seeded moment: in the
// submission, or as it starts this job or collects earlier ones. The jobs note their runs in a ledger.
func killRepeatedly(t *testing.T, kills int, kill, restart func()) {
	ledger := fmt.Sprint(scratch, "/ledger", kills)
	earlier := len(ask(t, api.ListJobs, api.None{}))
	random, acknowledged := rand.New(rand.NewPCG(1, 1)), map[uint64]int{}
	submitNumber := func(n int) {
		job, err := api.SubmitJob.Call(t.Context(), api.SocketPath, api.Submission{
			Requirements: request.TaskRequirements{Memory: 32 << 20},
			Command: jobinfo.Command{Dir: []byte("/"), Args: [][]byte{
				[]byte("/bin/sh"), []byte("-c"), fmt.Appendf(nil, "echo %d >>%s; echo %[1]d; exit %[3]d", n, ledger, n%5),
			}},
		})
		if err == nil {
			acknowledged[job.ID] = n
		}
	}
	for n := range kills {
		done := make(chan struct{})
		go func() {
			defer close(done)
			submitNumber(n)
		}()
		if n%4 == 0 {
			<-done // However slow the guest is, some are acknowledged.
		}
		// From 2 ms to half a second, and as often in each doubling.
		least := time.Millisecond << (1 + random.IntN(8))
		time.Sleep(least + time.Duration(random.Int64N(int64(least))))
		kill()
		<-done
		restart()
	}
	submitNumber(kills)

	// A job whose submitter was never told its id may have been stored too.
	jobs, runs := ask(t, api.ListJobs, api.None{})[earlier:], map[string]int{}
	for i, job := range jobs {
		jobs[i] = ask(t, api.WaitJobs, ids(job.ID).IDs)
	}
	for n := range strings.FieldsSeq(vmtest.ReadFile(t, ledger)) {
		runs[n]++
	}
	t.Logf("%d kills; %d of %d submissions were acknowledged, %d stored and %d run", kills, len(acknowledged), kills+1, len(jobs), len(runs))
	if len(runs) != len(jobs) || len(acknowledged) <= kills/8 {
		t.Error("a stored job did not run, or the test proved too little")
	}
	for _, job := range jobs {
		var n int
		_, err := fmt.Sscanf(job.Command, "/bin/sh -c echo %d", &n)
		must(t, err)
		if output := outputOf(t, job.ID); runs[fmt.Sprint(n)] != 1 || job.ExitCode == nil || *job.ExitCode != n%5 || job.Reason != "" || output != fmt.Sprintln(n) {
			t.Errorf("submission %d ran %d times, printed %q and is %+v", n, runs[fmt.Sprint(n)], output, job)
		}
		if told, ok := acknowledged[job.ID]; ok && told == n {
			delete(acknowledged, job.ID)
		}
	}
	if len(acknowledged) > 0 {
		t.Errorf("these jobs, by id, were lost: %v", acknowledged)
	}
}
