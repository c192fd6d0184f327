// Demo replays a recorded GPU job beside busy neighbours, under the default scheduler, nice -20
// and stoker: on this host if stoker can schedule it, else in a guest.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"stoker/internal/api"
	"stoker/internal/terminal"
	"stoker/loader"
	"stoker/vmtest"
	"stoker/vmtest/bench/rig"
	"stoker/vmtest/sim"
)

type options struct {
	binary, trace string
	guest         bool
}

func main() {
	var o options
	flag.StringVar(&o.binary, "stoker", "", "the program to use on this host (default: build bin/stoker)")
	flag.StringVar(&o.trace, "trace", "", "a PyTorch profiler trace, .json or .json.gz, to replay (default: a built-in job)")
	flag.BoolVar(&o.guest, "guest", false, "use a guest even if this host has sched_ext")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case vmtest.InGuest():
		err = runGuest(ctx, flag.Arg(0))
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q; name a trace with -trace", flag.Arg(0))
	default:
		err = runHost(ctx, o)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// A subject is the job to show. The host hands it to the guest as JSON.
type subject struct {
	Name string
	rig.Replay
}

func runGuest(ctx context.Context, described string) error {
	var s subject
	if err := json.Unmarshal([]byte(described), &s); err != nil {
		return fmt.Errorf("start the demo on the host, not in a guest: %w", err)
	}
	return demonstrate(ctx, vmtest.Binary(), s)
}

func runHost(ctx context.Context, o options) error {
	shelf, err := rig.NewShelf()
	if err != nil {
		return err
	}
	defer shelf.Remove()
	s := subject{Name: "The built-in training job"}
	if o.trace != "" {
		s.Name = terminal.Escape(filepath.Base(o.trace))
	}
	if s.Replay, err = shelf.Add(o.trace); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if !o.guest && canScheduleHost() {
		return scheduleHost(ctx, self, o, s)
	}

	fmt.Println("Booting a guest whose kernel has sched_ext. The first run downloads that kernel.")
	if _, err := sim.Build(); err != nil {
		return err
	}
	described, err := json.Marshal(s)
	if err != nil {
		return err
	}
	// Each contender plays the loop up to five times, and the slowest at a quarter of its speed.
	guest := vmtest.Guest{Timeout: 10*time.Minute + 40*s.Length}
	return vmtest.Exec(ctx, guest, []string{self, string(described)}, os.Stdout)
}

func scheduleHost(ctx context.Context, self string, o options, s subject) error {
	if o.binary == "" {
		o.binary = "bin/stoker"
		if err := show("make", "build"); err != nil {
			return err
		}
	}
	if os.Geteuid() == 0 {
		fmt.Println("Stoker will schedule this host for a few seconds.")
		return demonstrate(ctx, o.binary, s)
	}
	fmt.Println("Attaching a scheduler to this host needs root; -guest uses a guest instead.")
	return show("sudo", self, "-stoker", o.binary, "-trace", o.trace)
}

// canScheduleHost is false beside a daemon too, even one that only observes.
func canScheduleHost() bool {
	if daemon, err := net.Dial("unix", api.SocketPath); err == nil {
		_ = daemon.Close()
		return false
	}
	o := loader.FindObstacles()
	return rig.HasSchedExt() && cmp.Or(o.NoBTF, o.PIDNamespace, o.Isolation, o.OtherScheduler, o.CgroupV1) == nil
}

func show(argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
