// Demo runs a training job beside busy neighbours, without and then with
// stoker: on this host if stoker can schedule it, else in a guest.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"stoker/internal/control"
	"stoker/loader"
	"stoker/vmtest"
	"stoker/vmtest/bench/rig"
	"stoker/vmtest/sim"
)

const (
	neighboursPerCPU = 3
	warmUp, duration = time.Second, 3 * time.Second
)

func main() {
	binary := flag.String("stoker", "", "the program to use on this host (default: build bin/stoker)")
	guest := flag.Bool("guest", false, "use a guest even if this host has sched_ext")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *binary, *guest)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string, guest bool) error {
	if vmtest.InGuest() {
		return demonstrate(ctx, vmtest.Binary())
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if !guest && canScheduleHost() {
		if binary == "" {
			binary = "bin/stoker"
			if err := show("make", "build"); err != nil {
				return err
			}
		}
		if os.Geteuid() == 0 {
			fmt.Println("Stoker will schedule this host for a few seconds.")
			return demonstrate(ctx, binary)
		}
		fmt.Println("Attaching a scheduler to this host needs root; -guest uses a guest instead.")
		return show("sudo", self, "-stoker", binary)
	}

	fmt.Println("Booting a guest whose kernel has sched_ext. The first run downloads that kernel.")
	if _, err := sim.Build(); err != nil {
		return err
	}
	return vmtest.Exec(ctx, vmtest.Guest{}, []string{self}, os.Stdout)
}

// canScheduleHost is false beside a daemon too, even one that only observes.
func canScheduleHost() bool {
	if daemon, err := net.Dial("unix", control.SocketPath); err == nil {
		_ = daemon.Close()
		return false
	}
	o := loader.FindObstacles()
	return rig.HasSchedExt() && cmp.Or(o.NoBTF, o.PIDNamespace, o.Isolation, o.OtherScheduler, o.CgroupV1) == nil
}

// startDaemon keeps the host's own configuration out of it.
func startDaemon(binary string) (*rig.Daemon, error) {
	// On a node with GPUs, NVML would deny a job that uses none of them.
	const config = "listen = ''\n[nvml]\nenabled = false\n"
	file, err := os.CreateTemp("", "stoker-demo-*.toml")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(config)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	return rig.StartDaemon(binary, "--config", file.Name())
}

func demonstrate(ctx context.Context, binary string) error {
	job, err := sim.Start(sim.Command("train"))
	if err != nil {
		return err
	}
	defer job.Stop()
	job.Pause()
	neighbours, err := rig.StartNeighbours(neighboursPerCPU * runtime.NumCPU())
	if err != nil {
		return err
	}
	defer neighbours.Stop()

	fmt.Printf("\nA training job with two data loaders (simulated GPU), and %d busy loops, on %d CPUs.\n\n",
		len(neighbours), runtime.NumCPU())
	if _, err := measure(ctx, "alone", job, nil); err != nil {
		return err
	}
	without, err := measure(ctx, "busy, without stoker", job, neighbours)
	if err != nil {
		return err
	}

	job.Resume()
	daemon, err := startDaemon(binary)
	if err != nil {
		return err
	}
	with, err := measure(ctx, "busy, with stoker", job, neighbours)
	if err == nil {
		job.Resume()
		fmt.Println("\n$ stoker tasks")
		err = errors.Join(show(binary, "tasks"), daemon.Check())
	}
	if err := errors.Join(err, daemon.Stop()); err != nil {
		return err
	}
	fmt.Printf("\nWith stoker the job ran at %.2f times the speed (simulated GPU).\n", with/without)
	return nil
}

// measure prints a line of results and returns the step rate.
func measure(ctx context.Context, label string, job *sim.Job, neighbours rig.Neighbours) (float64, error) {
	s, err := rig.Measure(job, neighbours, warmUp, duration)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return 0, err
	}
	fmt.Printf("  %-22s %5.1f steps/s   p99 %5.1f ms", label, s.Rate, s.P99.Seconds()*1e3)
	if neighbours != nil {
		fmt.Printf("   neighbours got %.2f CPUs", s.NeighbourCPUs)
	}
	fmt.Println()
	return s.Rate, nil
}

func show(argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
