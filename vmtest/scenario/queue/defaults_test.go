//go:build all

package queue_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"stoker/internal/api"
	"stoker/internal/queue/jobinfo"
	"stoker/vmtest"
)

// A job that reserves one of the two CPUs takes more than half of the memory.
func testNoCap(t *testing.T, _ *node) {
	var machine syscall.Sysinfo_t
	must(t, syscall.Sysinfo(&machine))
	await(t, submit(t, alice, "", "dd", "if=/dev/zero", "of=/dev/null", "count=1", fmt.Sprint("bs=", machine.Totalram*11/20)), jobinfo.Succeeded, "")
}

// With no daemon to see it grow, a job with no cap fills the machine beside a larger one that keeps to its own.
func testKernelsChoice(t *testing.T, n *node) {
	var machine syscall.Sysinfo_t
	must(t, syscall.Sysinfo(&machine))
	const take = "dd if=/dev/zero count=1 bs=%d | (head -c1 >/dev/null; echo held; sleep infinity)"
	gate, open := n.gate(t)
	larger := submit(t, bob, fmt.Sprint("--memory ", machine.Totalram*12/20), "sh", "-c", fmt.Sprintf(take, machine.Totalram*11/20))
	awaitOutput(t, larger, "held")
	greedy := submit(t, alice, "--gpus 1", "sh", "-c", fmt.Sprintf("echo $$; cat %s; "+take, gate, machine.Totalram/2))
	pidOf(t, greedy)
	vmtest.Output(t, "systemctl", "stop", "stoker")
	open()
	awaitFailedUnit(t)
	vmtest.Output(t, "systemctl", "start", "stoker")
	await(t, larger, jobinfo.Running, "")
	await(t, greedy, jobinfo.OOM, "it had no cap of its own")
}

func awaitFailedUnit(t *testing.T) {
	t.Helper()
	vmtest.Eventually(t, "a job's unit to fail", func() bool {
		return vmtest.Output(t, "systemctl", "list-units", "--state=failed", "--no-legend", "stoker-job-*") != ""
	})
}

// Any package's upgrade has systemd read the job's unit again, from the file that it made of it.
func testSystemdReload(t *testing.T, _ *node) {
	id := hold(t, alice, "")
	pidOf(t, id)
	vmtest.Output(t, "sh", "-ec", fmt.Sprint("systemctl stop stoker; systemctl daemon-reload; systemctl kill --signal=KILL stoker-job-", id))
	awaitFailedUnit(t)
	vmtest.Output(t, "sh", "-ec", "systemctl reset-failed; systemctl start stoker")
	if job := await(t, id, jobinfo.Failed, ""); *job.ExitCode != 137 {
		t.Errorf("got %+v", job)
	}
}

// The script dies of SIGTERM at once, and the program that it ran takes its time.
// systemd also signals a process that starts while it goes through the others.
func testGrace(t *testing.T, n *node) {
	n.configure(t, "stop_grace = '1m'")
	id := submit(t, alice, "", "sh", "-c", `sh -c 'save() { trap "" TERM; sleep 3; echo saved; exit; }; trap save TERM; sleep infinity & echo ready; wait'; echo unreached`)
	awaitOutput(t, id, "ready")
	cancel(t, id)
	if output := outputOf(t, id); output != "ready\nsaved\n" {
		t.Errorf("got %q", output)
	}
	n.configure(t, "")
}

func testNoFence(t *testing.T, n *node) {
	state := idleGPUs()
	state.Missing = []string{"nvmlDeviceGetMinorNumber"}
	n.nvml.Set(state)
	restart := func() {
		vmtest.Output(t, "systemctl", "restart", "stoker")
		vmtest.Eventually(t, "NVML to answer", func() bool { return len(ask(t, api.ListGPUs, api.None{})) > 0 })
	}
	restart()
	id := submit(t, alice, "--gpus 1", "echo", "unguarded")
	if job := await(t, id, jobinfo.Failed, "its GPUs cannot be fenced"); *job.ExitCode != 125 || strings.Contains(outputOf(t, id), "unguarded") {
		t.Errorf("got %+v", job)
	}
	n.nvml.Set(idleGPUs())
	restart()
}
