package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"stoker/internal/cgroups"
	"stoker/internal/config"
	"stoker/internal/probes"
	"stoker/internal/queue"
	"stoker/internal/wake"
	"stoker/loader"
	"stoker/policy"
)

// mpsServerComm is nvidia-cuda-mps-server, cut to the length of a thread's name.
const mpsServerComm = "nvidia-cuda-mps\n"

// jobs tells the kernel side what user space knows of each process that uses a GPU.
type jobs struct {
	engine jobEngine
	log    *slog.Logger
	due    wake.Bell
	// count is of the processes that are treated as jobs.
	count atomic.Int64
	// workloads names each of them, by process id.
	workloads atomic.Pointer[map[uint32]policy.Workload]
	// submitted lists the queue's running jobs.
	submitted func() []queue.Placed

	known   map[uint32]policy.Candidate
	failing bool
}

func newJobs(engine jobEngine, log *slog.Logger) *jobs {
	j := &jobs{engine: engine, log: log, due: wake.NewBell(), submitted: func() []queue.Placed { return nil }}
	j.workloads.Store(new(map[uint32]policy.Workload))
	return j
}

func (j *jobs) run(ctx context.Context, libraries *probes.Manager, inputs func() (*policy.Reading, config.Config)) {
	for {
		began := time.Now()
		reading, c := inputs()
		j.report(j.update(reading, c, libraries.NCCLRange))
		libraries.SetJobs(j.verdicts())
		wake.Rest(ctx, began)

		var timeout <-chan time.Time
		if len(j.known) > 0 {
			timeout = time.After(wake.Until(wake.Beat)) // no event tells of an exit or a move to another cgroup
		}
		select {
		case <-ctx.Done():
			return
		case <-j.due:
		case <-timeout:
		}
	}
}

func (j *jobs) update(reading *policy.Reading, c config.Config, ncclRange func(pid uint32) probes.Range) error {
	pids, err := j.engine.Jobs()
	if err != nil {
		return err
	}
	listed := map[uint32]bool{}
	if reading != nil {
		for _, device := range reading.Devices {
			for _, client := range device.Clients {
				pids, listed[client.PID] = append(pids, client.PID), true
			}
		}
	}
	submitted := j.submitted()
	for _, job := range submitted {
		if job.GPU != nil && job.PID != 0 {
			pids = append(pids, job.PID)
		}
	}
	slices.Sort(pids)
	var candidates []policy.Candidate
	nameOf := cgroups.Namer(cgroups.PodLogs)
	for _, pid := range slices.Compact(pids) {
		if candidate, alive := j.describe(pid); alive {
			code := ncclRange(pid)
			candidate.NCCLStart, candidate.NCCLEnd = code.Start, code.End
			candidate.Workload = nameOf(candidate.Cgroup)
			candidates = append(candidates, candidate)
		}
	}

	next := make(map[uint32]policy.Candidate, len(candidates))
	judgements := policy.Judge(reading, candidates, c.Fairness, withJobClasses(c.Rules, submitted))
	confirmSubmitted(listed, candidates, judgements, submitted)
	for i, judgement := range judgements {
		candidate := candidates[i]
		candidate.Last = judgement
		// Even if nothing has changed here: an exec drops the entry on the other side.
		if setErr := j.engine.SetProcess(candidate.PID, judgement.Process); !errors.Is(setErr, loader.ErrNoThread) {
			next[candidate.PID], err = candidate, cmp.Or(err, setErr)
		}
	}
	for pid := range j.known {
		if _, stays := next[pid]; !stays {
			if forgetErr := j.engine.ForgetProcess(pid); !errors.Is(forgetErr, loader.ErrNoThread) {
				err = cmp.Or(err, forgetErr)
			}
		}
	}
	j.known = next
	return err
}

// describe reads only files that a process cannot make block.
func (j *jobs) describe(pid uint32) (c policy.Candidate, alive bool) {
	var err error
	c, known := j.known[pid]
	if !known {
		comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		c.PID, c.MPSServer = pid, string(comm) == mpsServerComm
		if c.UID, err = probes.OwnerOf(pid); err != nil {
			return c, false
		}
	}
	c.Cgroup, err = cgroups.OfProcess(pid)
	return c, err == nil
}

func (j *jobs) verdicts() map[uint32]policy.Verdict {
	verdicts := make(map[uint32]policy.Verdict, len(j.known))
	workloads := make(map[uint32]policy.Workload, len(j.known))
	for pid, c := range j.known {
		if verdicts[pid] = c.Last.Process.Verdict; verdicts[pid] != policy.Denied {
			workloads[pid] = c.Workload
		}
	}
	j.count.Store(int64(len(workloads)))
	j.workloads.Store(&workloads)
	return verdicts
}

// report logs a failure when it begins, not at every round.
func (j *jobs) report(err error) {
	if err != nil && !j.failing {
		j.log.Warn("cannot tell the scheduler about every GPU job", "cause", err)
	}
	j.failing = err != nil
}
