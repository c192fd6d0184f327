//go:build all

package queue_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"stoker/internal/queue/fence"
	"stoker/internal/queue/jobinfo"
	"stoker/vmtest"
)

func TestShellsAndFences(t *testing.T) {
	onNode(t, "--observe", func(t *testing.T, n *node) {
		n.story(t, "network", testNetwork)
		n.story(t, "logins", testLoginFence)
		n.story(t, "shells", testShellEndings)
	})
}

// transfer runs a bash script with a connection on descriptor 3, and returns how long it took to move the bytes.
func transfer(t *testing.T, size int64, upload bool, run func(script string)) time.Duration {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	took := make(chan time.Duration, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		began := time.Now()
		if !upload {
			_, _ = conn.Write(make([]byte, size))
		}
		_, _ = io.Copy(io.Discard, conn)
		took <- time.Since(began)
	}()
	script := fmt.Sprintf("exec 3<>/dev/tcp/127.0.0.1/%d; ", listener.Addr().(*net.TCPAddr).Port)
	if upload {
		run(script + fmt.Sprintf("head -c %d /dev/zero >&3", size))
	} else {
		run(script + fmt.Sprintf("[ $(head -c %d <&3 | wc -c) = %[1]d ]", size))
	}
	return <-took
}

// The guest has no interface but the loopback, which a job's limit leaves out. So the limit is also tried without that exception.
func testNetwork(t *testing.T, _ *node) {
	const rate, size = 1 << 20, 5 << 20
	limited := vmtest.Cgroup(t, "limited", nil)
	must(t, fence.Network(limited, rate, fence.Loopback+1))
	for _, upload := range []bool{true, false} {
		took := transfer(t, size, upload, func(script string) { vmtest.Command{Cgroup: limited, Argv: []string{"bash", "-c", script}}.Output(t) })
		if t.Logf("upload %v: 5 MiB at 1 MiB a second took %v", upload, took); took < 4*time.Second {
			t.Error("the rate was not held")
		}
	}

	// At its rate this would take over an hour.
	transfer(t, size, true, func(script string) {
		id := submit(t, alice, "--network 1K", "bash", "-c", script+"; echo sent; sleep infinity")
		awaitOutput(t, id, "sent")
		cgroup, err := os.Open(fmt.Sprintf("/sys/fs/cgroup/stoker.slice/stoker-job-%d.service", id))
		must(t, err)
		defer cgroup.Close()
		for _, hook := range []ebpf.AttachType{ebpf.AttachCGroupInetEgress, ebpf.AttachCGroupInetIngress} {
			if attached, err := link.QueryPrograms(link.QueryOptions{Target: int(cgroup.Fd()), Attach: hook}); err != nil || len(attached.Programs) != 1 {
				t.Errorf("%v has %+v (%v)", hook, attached, err)
			}
		}
		cancel(t, id)
	})
}

func testLoginFence(t *testing.T, n *node) {
	vmtest.Output(t, "mknod", "-m", "666", "/dev/nvidia0", "c", "195", "0")
	login := vmtest.Command{User: bob, Cgroup: vmtest.Cgroup(t, "user.slice/login.scope", nil), Argv: []string{"cat", "/dev/nvidia0"}}
	for _, c := range []struct{ setting, want string }{{"true", "Operation not permitted"}, {"false", "No such device"}} {
		n.configure(t, "gpus_for_jobs_only = "+c.setting)
		vmtest.Eventually(t, c.want, func() bool { output, _ := login.Try(t); return strings.Contains(output, c.want) })
		awaitOutput(t, submit(t, bob, "--gpu-devices 0", "cat", "/dev/nvidia0"), "No such device")
	}
}

func testShellEndings(t *testing.T, n *node) {
	all := hold(t, bob, "--gpus 8")
	await(t, all, jobinfo.Running, "")
	impatient := openWindow(t, alice, "--gpus=1")
	id := impatient.job()
	impatient.shows("waiting for GPUs")
	impatient.answers("\x03", "interrupted")
	await(t, id, jobinfo.Cancelled, "")

	visitor := openWindow(t, bob, "--job", fmt.Sprint(all))
	visitor.shows("$ ")
	cancel(t, all)
	visitor.shows("cancelled by user 0")

	dropped := openWindow(t, alice)
	id = dropped.job()
	dropped.shows("ready>")
	must(t, dropped.cmd.Process.Signal(syscall.SIGKILL))
	await(t, id, jobinfo.Failed, "")

	refused(t, as(alice, "shell", "no-such-program"), "not found")
	if output := (vmtest.Command{User: alice, Env: []string{"SHELL=/bin/bash"}, Argv: []string{"sh", "-c", `echo 'echo $((6*7))' | "$0" shell`, vmtest.Binary()}}).Output(t); !strings.Contains(output, "42") {
		t.Errorf("from a pipe, the shell printed %q", output)
	}

	n.configure(t, "shell_idle = '1s'\nshell_idle_grace = '8s'")
	idle := openWindow(t, alice, "--gpus=1")
	id = idle.job()
	idle.shows("unless they are used")
	idle.shows("its GPUs were idle")
	idle.exitsWith(128 + int(syscall.SIGHUP))
	await(t, id, jobinfo.Cancelled, "idle")
}
