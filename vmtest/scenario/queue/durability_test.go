//go:build all

package queue_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"stoker/internal/api"
	"stoker/internal/queue/jobinfo"
	"stoker/vmtest"
)

func TestTrouble(t *testing.T) {
	onNode(t, "--observe", func(t *testing.T, n *node) {
		n.story(t, "full disk", testFullDisk)
		n.story(t, "large output", testLargeOutput)
		n.story(t, "no cap", testNoCap)
		n.story(t, "kernel's choice", testKernelsChoice)
		n.story(t, "grace", testGrace)
		n.story(t, "systemd's reload", testSystemdReload)
		n.story(t, "no fence", testNoFence)
		n.story(t, "logout", testLogout)
		n.story(t, "reboot", testReboot)
		n.story(t, "pressure", testPressure)
		n.story(t, "endings", testEndings)
	})
}

func fill(t *testing.T, path string) {
	t.Helper()
	if err := os.WriteFile(path, make([]byte, 2<<20), 0o600); err == nil {
		t.Fatal("the disk took it all")
	}
}

func testFullDisk(t *testing.T, n *node) {
	const filler = "/var/lib/stoker/filler"
	vmtest.Output(t, "systemctl", "stop", "stoker")
	must(t, unix.Mount("tmpfs", "/var/lib/stoker", "tmpfs", 0, "size=1m,mode=755"))
	fill(t, filler)
	vmtest.Output(t, "systemctl", "start", "stoker")
	refused(t, as(alice, "submit", "true"), "no space left on device")
	must(t, os.Remove(filler))
	vmtest.Output(t, "systemctl", "restart", "stoker")

	gate, open := n.gate(t)
	first := submit(t, alice, "--cpus 2", "sh", "-c", "echo before; cat "+gate+"; head -c 100000 /dev/zero; exit 3")
	awaitOutput(t, first, "before")
	accepted := []uint64{submit(t, alice, "", "true")}
	fill(t, filler)
	// The store may have a few free pages left, but not enough for these.
	large := vmtest.Command{User: alice, Env: []string{"LARGE=" + strings.Repeat("x", 100_000)}, Argv: []string{vmtest.Binary(), "submit", "true"}}
	refused(t, large, "the job was not queued: cannot write the queue to disk: write /var/lib/stoker/queue.db: no space left on device")
	for full := false; !full; {
		job, err := api.SubmitJob.Call(t.Context(), api.SocketPath, api.Submission{
			Command: jobinfo.Command{Dir: []byte("/"), Args: [][]byte{[]byte("/bin/true")}},
		})
		if full = err != nil; !full {
			accepted = append(accepted, job.ID)
		}
	}
	open()
	await(t, first, jobinfo.Failed, "")

	vmtest.Output(t, "systemctl", "kill", "--signal=KILL", "stoker")
	vmtest.Output(t, "systemctl", "restart", "stoker")
	must(t, os.Remove(filler))
	for _, id := range accepted {
		await(t, id, jobinfo.Succeeded, "")
	}
	if job := jobOf(t, first); *job.ExitCode != 3 || len(ask(t, api.ListJobs, api.None{})) != 1+len(accepted) {
		t.Errorf("the first job is %+v, or a refused job is listed", job)
	}
	await(t, first, jobinfo.Failed, "of its output was dropped: no space left on device")
	if output := as(alice, "logs", fmt.Sprint(first)).Output(t); !strings.HasPrefix(output, "before") || !strings.Contains(output, "bytes of output were dropped here") {
		t.Errorf("the log has no mark: %q", strings.ReplaceAll(output, "\x00", ""))
	}
	large.Output(t)
	must(t, unix.Mount("", "/var/lib/stoker", "", unix.MS_REMOUNT, "size=40m"))
}

// The disk has 40 MiB: room for one of these logs, and for most of the next.
func testLargeOutput(t *testing.T, _ *node) {
	const size = 20 << 20
	script := fmt.Sprintf("echo start; head -c %d /dev/zero; echo end", size)
	for _, whole := range []bool{true, false} {
		notes, status := vmtest.Command{User: alice, Argv: []string{"sh", "-c", `"$0" submit --wait -- sh -c "$1" >` + scratch + "/copy", vmtest.Binary(), script}}.Try(t)
		copied := vmtest.ReadFile(t, scratch+"/copy")
		marked := strings.Contains(copied, "dropped here: the disk was nearly full]") && strings.Contains(notes, "was dropped")
		if !strings.HasPrefix(copied, "start") || !strings.HasSuffix(copied, "end") || (len(copied) == size+9) != whole || (status == 0) != whole || marked == whole {
			t.Errorf("%d bytes, exit status %d and %q", len(copied), status, notes)
		}
	}
}

// A guest cannot keep files over a real reboot, so this does what one does: it stops everything,
// empties /run/stoker, and changes the boot's id.
func testReboot(t *testing.T, _ *node) {
	running, queued := hold(t, alice, "--cpus 2"), submit(t, bob, "--cpus 2", "true")
	pidOf(t, running)
	vmtest.Output(t, "systemctl", "stop", "stoker.service", "stoker.slice")
	vmtest.Output(t, "systemctl", "reset-failed")
	must(t, os.RemoveAll("/run/stoker"))
	vmtest.WriteFile(t, scratch+"/boot_id", "the next boot\n")
	must(t, os.Mkdir("/etc/systemd/system/stoker.service.d", 0o755))
	vmtest.WriteFile(t, "/etc/systemd/system/stoker.service.d/boot.conf", "[Service]\nBindReadOnlyPaths="+scratch+"/boot_id:/proc/sys/kernel/random/boot_id\n")
	vmtest.Output(t, "systemctl", "daemon-reload")
	vmtest.Output(t, "systemctl", "start", "stoker")
	await(t, running, jobinfo.Lost, "the machine restarted")
	await(t, queued, jobinfo.Succeeded, "")
}

// Two predictions fail together, and only the worse of them is stopped.
func testPressure(t *testing.T, n *node) {
	const flags = "--name sweep --cpus 0.5 --memory 600M"
	n.configure(t, "memory_budget = '700M'")
	for range 2 {
		await(t, submit(t, alice, flags, "true"), jobinfo.Succeeded, "")
	}
	gate, open := n.gate(t)
	furthest := submit(t, alice, flags, "sh", "-c", "cat "+gate+"; dd if=/dev/zero bs=500M count=1 | sleep infinity")
	slightly := submit(t, alice, flags, "sh", "-c", "head -c 20M /usr/bin/promtool >/dev/null; dd if=/dev/zero bs=280M count=1 | sleep infinity")
	awaitPeak(t, slightly, 280)
	cached := func() (bytes int) {
		_, err := fmt.Sscanf(vmtest.ReadFile(t, fmt.Sprintf("/sys/fs/cgroup/stoker.slice/stoker-job-%d.service/memory.stat", slightly)), "anon %d\nfile %d", new(int), &bytes)
		must(t, err)
		return bytes
	}
	before := cached()
	open()
	vmtest.Eventually(t, "a reclaim", func() bool { return cached() < before/2 })
	await(t, furthest, jobinfo.OOM, "the node ran short of memory, and this job was furthest over its reservation")
	await(t, submit(t, bob, "--memory 32M", "true"), jobinfo.Succeeded, "")
	await(t, slightly, jobinfo.Running, "")
	n.configure(t, "")
}

func testEndings(t *testing.T, n *node) {
	n.configure(t, "stop_grace = '1s'\nlog_limit = '64K'")
	await(t, submit(t, alice, "--time 3s", "sleep", "infinity"), jobinfo.Failed, "time limit of 3s")
	deaf := submit(t, alice, "", "sh", "-c", "trap '' TERM; echo deaf; sleep infinity")
	awaitOutput(t, deaf, "deaf")
	cancel(t, deaf)
	if job := await(t, deaf, jobinfo.Cancelled, ""); *job.ExitCode != 137 {
		t.Errorf("a job that ignored SIGTERM is %+v", job)
	}

	id := submit(t, alice, "", "sh", "-c", "setsid sleep infinity & echo $!")
	await(t, id, jobinfo.Succeeded, "")
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pidOf(t, id))); err == nil && !strings.Contains(string(stat), ") Z ") {
		t.Errorf("a process outlived its job: %s", stat)
	}

	for command, want := range map[string]int{"no-such-program": 127, "/etc/hosts": 126} {
		if output, status := as(alice, "submit", "--wait", command).Try(t); status != want || !strings.Contains(output, command) {
			t.Errorf("%s: exit status %d and %q, want %d", command, status, output, want)
		}
	}

	id = submit(t, alice, "", "seq", "200000")
	await(t, id, jobinfo.Succeeded, "")
	var stat syscall.Stat_t
	must(t, syscall.Stat(fmt.Sprintf("/var/lib/stoker/logs/%d.log", id), &stat))
	if output := as(alice, "logs", fmt.Sprint(id)).Output(t); len(output) != 64<<10 || !strings.HasSuffix(output, "\n200000\n") || stat.Blocks*512 > 192<<10 {
		t.Errorf("%d bytes of output, and %d on disk", len(output), stat.Blocks*512)
	}

	id = submit(t, alice, "", "printf", `a\033[2Jb\n`)
	await(t, id, jobinfo.Succeeded, "")
	if output := vmtest.Output(t, "script", "-qec", fmt.Sprint(vmtest.Binary(), " logs ", id), "/dev/null"); !strings.Contains(output, `a\x1b[2Jb`) {
		t.Errorf("root's terminal got %q", output)
	}

	// The file is opened as the submitter, wherever its name leads by then.
	gate, open := n.gate(t)
	id = submit(t, alice, fmt.Sprint("--output ", scratch, "/link --after ", submit(t, alice, "", "cat", gate)), "echo", "spoilt")
	must(t, os.Symlink("/etc/stoker/stoker.toml", scratch+"/link"))
	open()
	if job := await(t, id, jobinfo.Failed, "its output file could not be opened"); *job.ExitCode != 125 || !strings.Contains(outputOf(t, id), "permission denied") {
		t.Errorf("got %+v", job)
	}

	// The submitter can name this directory, but may not enter it.
	must(t, os.Mkdir(scratch+"/private", 0o700))
	t.Chdir(scratch + "/private")
	refused(t, as(alice, "submit", "--wait", "true"), "enter the job's directory: chdir /run/scratch/private: permission denied")
}

func TestWithoutSystemd(t *testing.T) {
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		vmtest.StartStoker(t)
		refused(t, as(alice, "submit", "true"), "this machine was not booted with systemd")
		if got := []string{vmtest.Scheduler(t), vmtest.Stoker(t, "jobs", "--json")}; !slices.Equal(got, []string{"stoker", "[]\n"}) {
			t.Errorf("the scheduler and the jobs are %q", got)
		}
	})
}
