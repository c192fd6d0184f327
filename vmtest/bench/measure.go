package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"stoker/vmtest/bench/rig"
	"stoker/vmtest/sim"
)

type values = map[metric]float64

func (b *bench) measure(t trial) (values, error) {
	switch {
	case t.Section == daemonSection:
		return b.measureDaemon(t.Workload)
	case t.Workload == "hackbench":
		return measureHackbench()
	case t.Workload == "pytorch":
		return b.measurePyTorch(t)
	}
	name := t.Workload
	if name == "cpuset" {
		name = "decode"
	}
	job, err := sim.Start(sim.Command(name))
	if err != nil {
		return nil, err
	}
	defer job.Stop()
	return b.measureJob(t, job, b.WarmUp, b.Duration)
}

// measurePyTorch keeps one process for every trial, because of its slow
// import, and watches it for longer, because of its slow steps.
func (b *bench) measurePyTorch(t trial) (v values, err error) {
	if b.pytorch == nil {
		if b.pytorch, err = sim.Start(sim.Command("pytorch")); err != nil {
			return nil, err
		}
	}
	return b.measureJob(t, b.pytorch, 2*b.WarmUp, 2*b.Duration)
}

func (b *bench) measureJob(t trial, job *sim.Job, warmUp, duration time.Duration) (values, error) {
	var neighbours rig.Neighbours
	if t.hasNeighbours() {
		neighbours = b.neighbours
	}
	// No target refers to these two, so they get less of the run's time.
	if t.Contender == weight || t.Contender == pinned {
		duration /= 2
	}
	undo, err := tune(t, job, neighbours)
	if err != nil {
		return nil, err
	}
	sample, err := rig.Measure(job, neighbours, warmUp, duration)
	v := values{rate: sample.Rate, p99: sample.P99.Seconds() * 1e3}
	if neighbours != nil {
		v[neighbourCPUs] = sample.NeighbourCPUs
	}
	return v, errors.Join(err, undo())
}

func (t trial) hasNeighbours() bool {
	crowded := t.Section == contendedSection || t.Section == mixesSection
	return crowded && t.Contender != alone || t.Workload == "cpuset"
}

// measureHackbench counts a message as a step.
func measureHackbench() (values, error) {
	const pairs, loops = 20 * 20, 100
	out, err := exec.Command("hackbench", "--pipe", "--groups=1", "--fds=20", fmt.Sprint("--loops=", loops)).Output()
	if err != nil {
		return nil, fmt.Errorf("run hackbench, of the rt-tests package: %w", err)
	}
	var seconds float64
	_, last, _ := strings.Cut(string(out), "Time:")
	if _, err := fmt.Sscan(last, &seconds); err != nil || seconds <= 0 {
		return nil, fmt.Errorf("hackbench printed no time: %q", out)
	}
	return values{rate: pairs * loops / seconds}, nil
}

// One interval holds a whole garbage collection or none, which would decide the figure.
const (
	scrapeInterval = 15 * time.Second
	scrapes        = 4
)

// measureDaemon watches the daemon being scraped, with a GPU job running among sleeping threads.
func (b *bench) measureDaemon(workload string) (values, error) {
	for _, limit := range []string{"pid_max", "threads-max"} {
		if err := write("/proc/sys/kernel/"+limit, "200000"); err != nil {
			return nil, err
		}
	}
	sleepers := sim.Command("sleepers")
	sleepers.Env = append(sleepers.Env, "SIM_THREADS="+strings.TrimSuffix(workload, "-threads"))
	for _, cmd := range []*exec.Cmd{sleepers, sim.Command("decode")} {
		job, err := sim.Start(cmd)
		if err != nil {
			return nil, err
		}
		defer job.Stop()
	}
	if _, err := scrape(); err != nil {
		return nil, err
	}
	time.Sleep(b.WarmUp)
	return watchDaemon(b.daemon.PID())
}

func watchDaemon(pid int) (values, error) {
	start := time.Now()
	before, err := sim.CPUTime(pid)
	if err != nil {
		return nil, err
	}
	for elapsed := scrapeInterval; elapsed <= scrapes*scrapeInterval; elapsed += scrapeInterval {
		if _, err := scrape(); err != nil {
			return nil, err
		}
		time.Sleep(time.Until(start.Add(elapsed)))
	}
	after, err := sim.CPUTime(pid)
	if err != nil {
		return nil, err
	}
	share := float64(after-before) / float64(time.Since(start))

	proc, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	status, err := proc.NewStatus()
	return values{daemonCPU: 100 * share, daemonRSS: float64(status.VmRSS) / (1 << 20)}, err
}
