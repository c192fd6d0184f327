package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"stoker/vmtest/bench/rig"
	"stoker/vmtest/sim"
)

const (
	neighboursPerCPU = 3
	// The warm-up outlasts the first period of the probes' budget, in which they go on and come off.
	warmUp, duration = 3200 * time.Millisecond, 3 * time.Second
	rowFormat        = "  %-20s %6s %13s %17s\n"
)

// demonstrate prints a row for each scheduler, and then what stoker made of the job's threads.
func demonstrate(ctx context.Context, binary string, s subject) error {
	neighbours, err := rig.StartNeighbours(neighboursPerCPU * runtime.NumCPU())
	if err != nil {
		return err
	}
	defer neighbours.Stop()

	fmt.Printf("\n%s: a step takes %.0f ms, and waits for the GPU for %.0f%% of that.\n",
		s.Name, s.Length.Seconds()*1e3/float64(s.Steps), 100*s.WaitShare)
	if s.LeftOut > 0 {
		fmt.Printf("Only %d of its %d steps are played: the others are not steady, or give the GPU no work.\n", s.Steps, s.Steps+s.LeftOut)
	}
	fmt.Printf("Replayed on a simulated GPU, whose driver spins without yielding, beside %d busy loops on %d CPUs.\n"+
		"The recording's speed is 1. Each row is one short sample, which other work on this machine spoils.\n\n",
		len(neighbours), runtime.NumCPU())
	fmt.Printf(rowFormat, "", "speed", "p99 step, ms", "neighbours' CPUs")

	var usual, niced, stoked rig.Sample
	if err := s.play(func(job *sim.Job) (err error) {
		usual, err = s.measure(ctx, "default scheduler", job, neighbours)
		return err
	}); err != nil {
		return err
	}
	if err := s.play(func(job *sim.Job) (err error) {
		if err = unix.Setpriority(unix.PRIO_PGRP, job.PID, -20); err == nil {
			niced, err = s.measure(ctx, "nice -20", job, neighbours)
		}
		return err
	}); err != nil {
		return err
	}
	if stoked, err = s.measureStoker(ctx, binary, neighbours); err != nil {
		return err
	}
	fmt.Printf("\nWith stoker the job ran at %.2f times its speed under the default scheduler, and %.2f times\n"+
		"that under nice -20. The neighbours got %.2f CPUs, against %.2f under nice (simulated GPU).\n",
		stoked.Rate/usual.Rate, stoked.Rate/niced.Rate, stoked.NeighbourCPUs, niced.NeighbourCPUs)
	return nil
}

// play runs a fresh copy of the job for as long as watch takes.
func (s subject) play(watch func(*sim.Job) error) error {
	job, err := s.Start(sim.Memory)
	if err != nil {
		return err
	}
	defer job.Stop()
	return watch(job)
}

// measure prints a row of results.
func (s subject) measure(ctx context.Context, label string, job *sim.Job, neighbours rig.Neighbours) (rig.Sample, error) {
	sample, err := rig.Measure(job, neighbours, s.Window(warmUp, duration))
	if err := errors.Join(err, ctx.Err()); err != nil {
		return sample, err
	}
	fmt.Printf(rowFormat, label, fmt.Sprintf("%.2f", s.Speed(sample.Rate)),
		fmt.Sprintf("%.1f", sample.P99.Seconds()*1e3), fmt.Sprintf("%.2f", sample.NeighbourCPUs))
	return sample, nil
}

func (s subject) measureStoker(ctx context.Context, binary string, neighbours rig.Neighbours) (sample rig.Sample, err error) {
	daemon, err := startDaemon(binary)
	if err != nil {
		return sample, err
	}
	err = s.play(func(job *sim.Job) (err error) {
		if _, err := rig.AwaitLauncher(job, duration); err != nil {
			return err
		}
		if sample, err = s.measure(ctx, "stoker", job, neighbours); err != nil {
			return err
		}
		job.Resume()
		fmt.Println("\n$ stoker tasks   # with no NVML, so no GPU or utilisation")
		return errors.Join(show(binary, "tasks"), daemon.Check())
	})
	return sample, errors.Join(err, daemon.Stop())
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
