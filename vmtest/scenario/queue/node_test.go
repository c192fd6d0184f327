// Package queue_test runs the node queue under real systemd, as the packaged service, with eight stand-in GPUs.
package queue_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/internal/api"
	"stoker/internal/queue/jobinfo"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
)

const (
	root  = 0
	alice = 1001
	bob   = 1002
	carol = 1003

	// scratch is not under /tmp, of which the service has its own.
	scratch = "/run/scratch"
)

// node is a guest with the daemon running.
type node struct {
	nvml  *fakenvml.Library
	gates int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// idleGPUs has GPUs 0-3 on NUMA node 0 and 4-7 on node 1. NVLink joins them in pairs.
func idleGPUs() fakenvml.State {
	state := fakenvml.GPUs(8)
	for i := range state.Devices {
		state.Devices[i].CPUs, state.Devices[i].Links = 1<<(i/4), 1<<(i^1)
	}
	return state
}

// onNode boots a guest and starts the service with these flags.
func onNode(t *testing.T, flags string, body func(*testing.T, *node)) {
	must(t, fakenvml.Build())
	vmtest.Run(t, vmtest.Guest{Systemd: true, Sockets: 2, NUMA: true, Timeout: 20 * time.Minute}, func(t *testing.T) {
		n := &node{nvml: fakenvml.Install(t, scratch, idleGPUs())}
		must(t, os.Chmod(scratch, os.ModeSticky|0o777))
		must(t, os.WriteFile(scratch+"/mps-control", []byte(vmtest.ReadFile(t, "testdata/mps-control")), 0o755))
		unit := strings.NewReplacer(
			"/usr/local/bin/stoker run", vmtest.Binary()+" run "+flags, "/usr/local/bin/stoker", vmtest.Binary(),
			"Restart=on-failure", "Restart=no", "StartLimitBurst=10", "StartLimitBurst=1000",
			"PrivateTmp=yes", "", // the binary and the scratch folder may be under /tmp
		).Replace(vmtest.ReadFile(t, "../../../packaging/stoker.service"))
		vmtest.WriteFile(t, "/etc/systemd/system/stoker.service", unit)
		n.writeConfig(t, "")
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(vmtest.Output(t, "journalctl", "--unit=stoker*", "--no-pager", "--lines=80"))
			}
		})
		vmtest.Output(t, "systemctl", "start", "stoker")
		vmtest.Eventually(t, "NVML to answer", func() bool { return len(ask(t, api.ListGPUs, api.None{})) > 0 })
		body(t, n)
	})
}

func (n *node) writeConfig(t *testing.T, queue string) {
	vmtest.WriteFile(t, "/etc/stoker/stoker.toml", fmt.Sprintf(
		"[nvml]\nlibrary = %q\n[queue]\nmps_control = %q\nnetwork_budget = '100M'\nmin_jobs = 2\n%s\n", n.nvml.Path, scratch+"/mps-control", queue))
}

// configure reloads the daemon with more lines in its [queue] table.
func (n *node) configure(t *testing.T, queue string) {
	t.Helper()
	before := ask(t, api.GetStatus, api.None{})
	n.writeConfig(t, queue)
	must(t, syscall.Kill(before.PID, syscall.SIGHUP))
	vmtest.Eventually(t, "the reload", func() bool {
		status := ask(t, api.GetStatus, api.None{})
		if status.ConfigError != "" {
			t.Fatal(status.ConfigError)
		}
		return status.Reloads > before.Reloads
	})
}

// story runs a subtest, and then cancels what it left and makes the GPUs idle again.
func (n *node) story(t *testing.T, name string, body func(*testing.T, *node)) {
	t.Run(name, func(t *testing.T) {
		defer func() {
			for _, job := range slices.Backward(ask(t, api.ListJobs, api.None{})) {
				if !job.State.Ended() {
					if t.Failed() {
						t.Logf("left: %+v", job)
					}
					ask(t, api.CancelJobs, ids(job.ID))
				}
			}
			vmtest.Eventually(t, "the queue to empty", func() bool {
				return !slices.ContainsFunc(ask(t, api.ListJobs, api.None{}), func(job jobinfo.Job) bool { return !job.State.Ended() })
			})
			n.nvml.Set(idleGPUs())
		}()
		body(t, n)
	})
}

// ask goes to the socket as root, where starting the command line would take an emulated guest too long.
func ask[Request, Reply any](t *testing.T, route api.Route[Request, Reply], request Request) Reply {
	t.Helper()
	reply, err := route.Call(t.Context(), api.SocketPath, request)
	must(t, err)
	return reply
}

func ids(id uint64) api.Selection { return api.Selection{IDs: []jobinfo.Ref{{ID: id}}} }

func as(user int, args ...string) vmtest.Command {
	return vmtest.Command{User: user, Argv: append([]string{vmtest.Binary()}, args...)}
}

// submit takes the flags as one string.
func submit(t *testing.T, user int, flags string, command ...string) uint64 {
	t.Helper()
	id, err := strconv.ParseUint(strings.TrimSpace(as(user, slices.Concat([]string{"submit"}, strings.Fields(flags), []string{"--"}, command)...).Output(t)), 10, 64)
	must(t, err)
	return id
}

// hold submits a job that runs until it is cancelled.
func hold(t *testing.T, user int, flags string) uint64 {
	t.Helper()
	return submit(t, user, flags, "sh", "-c", "echo $$; exec sleep infinity")
}

// pidOf returns the process of a job that prints it first, as hold's does.
func pidOf(t *testing.T, id uint64) int {
	t.Helper()
	first, _, _ := strings.Cut(awaitOutput(t, id, "\n"), "\n")
	pid, err := strconv.Atoi(first)
	must(t, err)
	return pid
}

// gate returns a FIFO on which "cat" blocks until open is called.
func (n *node) gate(t *testing.T) (path string, open func()) {
	n.gates++
	path = filepath.Join(scratch, fmt.Sprint("gate", n.gates))
	must(t, syscall.Mkfifo(path, 0o644))
	return path, func() {
		vmtest.Eventually(t, "a job to reach its gate", func() bool {
			file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
			return err == nil && file.Close() == nil
		})
	}
}

func refused(t *testing.T, command vmtest.Command, want string) {
	t.Helper()
	if output, status := command.Try(t); status == 0 || !strings.Contains(output, want) {
		t.Errorf("%q: exit status %d and %q; want a refusal with %q", command.Argv[1:], status, output, want)
	}
}

func jobOf(t *testing.T, id uint64) jobinfo.Job {
	t.Helper()
	return ask(t, api.FindJobs, api.FindRequest{Selection: ids(id), Fold: true, Outlook: true})[0]
}

// await waits for a job to be in a state, with some text in its reason.
func await(t *testing.T, id uint64, state jobinfo.State, reason string) (job jobinfo.Job) {
	t.Helper()
	vmtest.Eventually(t, fmt.Sprintf("job %d to be %s with %q", id, state, reason), func() bool {
		job = jobOf(t, id)
		matches := job.State == state && strings.Contains(job.Reason, reason)
		if !matches && (job.State.Ended() || state == jobinfo.Queued && job.State != state) {
			t.Fatalf("want %s with %q, got %+v\noutput: %s", state, reason, job, outputOf(t, id))
		}
		return matches
	})
	return job
}

func outputOf(t *testing.T, id uint64) string {
	t.Helper()
	return string(ask(t, api.ReadLog, api.LogRequest{ID: id}).Data)
}

func awaitOutput(t *testing.T, id uint64, want string) (output string) {
	t.Helper()
	vmtest.Eventually(t, fmt.Sprintf("job %d to print %q", id, want), func() bool {
		output = outputOf(t, id)
		return strings.Contains(output, want)
	})
	return output
}

func cancel(t *testing.T, id uint64) {
	t.Helper()
	ask(t, api.CancelJobs, ids(id))
	await(t, id, jobinfo.Cancelled, "")
}

func awaitGPU(t *testing.T, index int, what string, cond func(api.GPU) bool) (gpu api.GPU) {
	t.Helper()
	vmtest.Eventually(t, fmt.Sprintf("GPU %d to %s", index, what), func() bool {
		gpu = ask(t, api.ListGPUs, api.None{})[index]
		return cond(gpu)
	})
	return gpu
}

// runsOn waits for a job to run, and checks its GPUs.
func runsOn(t *testing.T, id uint64, indexes ...int) {
	t.Helper()
	want := []string{}
	for _, index := range indexes {
		want = append(want, fakenvml.UUID(index))
	}
	if got := await(t, id, jobinfo.Running, "").GPUs; !slices.Equal(got, want) {
		t.Errorf("job %d has %q, want %q", id, got, want)
	}
}

// environ returns a process's variables that start with CUDA_.
func environ(t *testing.T, pid int) []string {
	t.Helper()
	var variables []string
	// While it executes its next program, a process has no environment to show, and a read is cut short.
	vmtest.Eventually(t, "an environment that stays", func() bool {
		last := variables
		variables = strings.Split(vmtest.ReadFile(t, fmt.Sprintf("/proc/%d/environ", pid)), "\x00")
		return len(variables) > 1 && slices.Equal(variables, last)
	})
	slices.Sort(variables)
	return slices.DeleteFunc(variables, func(v string) bool { return !strings.HasPrefix(v, "CUDA_") })
}
