package queue

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"stoker/internal/queue/jobinfo"
	"stoker/internal/queue/jobstore"
	"stoker/internal/queue/jobterm"
	"stoker/internal/queue/placement"
	"stoker/internal/queue/request"
	"stoker/internal/queue/shim"
	"stoker/policy"
)

// contenders returns the running jobs, and the queued ones that wait only for their turn, twice over.
func (q *Queue) contenders() (running []placement.Running, queued []placement.Job, ready []*job) {
	now := q.Now()
	ready, queued = make([]*job, 0, len(q.active)), make([]placement.Job, 0, len(q.active))
	for _, j := range q.active {
		switch {
		case j.State == jobinfo.Running:
			r := placement.Running{Job: q.contender(j), On: j.GPUs, Sharing: j.Sharing, Age: now.Sub(j.Started), Leaving: j.Stop != nil || j.leftProcesses}
			r.Memory, r.GPUMemory, r.Disk = j.holding(now).Charge(), q.gpuHolding(j).Charge(), r.Disk-j.DiskUsed
			r.Limit = q.timeLeft(j, now)
			running = append(running, r)
		case j.Standing() == jobinfo.Queued && j.awaited == nil:
			ready, queued = append(ready, j), append(queued, q.contender(j))
		}
	}
	return running, queued, ready
}

func (q *Queue) contender(j *job) placement.Job {
	c := placement.Job{ID: j.ID, User: j.UID, Rank: int16(j.RootPriority), Priority: int16(j.Priority), Preemptible: j.Preemptible, Need: j.Need}
	if j.TimeLimit > 0 {
		c.Limit = j.timeLimit() + q.config.StopGrace
	}
	if j.array != nil {
		c.Array, c.AtOnce = j.ArrayID, j.array.Array.AtOnce
	}
	return c
}

// decide plans for the queued jobs that wait only for their turn, and returns those.
func (q *Queue) decide() (placement.Plan, []*job) {
	reserve := q.reserver()
	for _, j := range q.active {
		if j.Mount != "" {
			j.Need.FileSystem = q.disks[j.Mount].Device // the number may change with a reboot
		}
		if j.State == jobinfo.Queued {
			reserve(j)
			j.awaited = q.awaitedBy(j)
		}
	}
	running, queued, ready := q.contenders()
	q.outlook = outlook{}
	return placement.Decide(q.node(), running, queued, q.turns), ready
}

// place marks as running, on disk, the jobs that can start. launch then makes their units.
func (q *Queue) place(ctx context.Context) error {
	plan, ready := q.decide()
	for checked := map[string]bool{}; q.checkMPS(ctx, plan, checked); {
		plan, ready = q.decide()
	}
	for i, j := range ready {
		j.wait = plan.Waits[i]
	}
	q.gpus.waiting, q.gpus.backlog = plan.Waiting, plan.Backlog
	q.giveWay(plan.Evict)
	// A job whose last unit has yet to go keeps its turn, and what the plan gave it, for a later step.
	plan.Starts = slices.DeleteFunc(plan.Starts, func(start placement.Start) bool {
		j := ready[start.Queued]
		if j.hasOldUnit {
			plan.Turns[j.UID] = q.turns[j.UID]
		}
		return j.hasOldUnit
	})
	if len(plan.Starts) == 0 {
		return nil
	}

	var err error
	before := make([]jobstore.Job, len(plan.Starts))
	for i, start := range plan.Starts {
		j := ready[start.Queued]
		before[i] = j.Job
		err = cmp.Or(err, q.prepare(j, start.GPUs))
	}
	if err == nil {
		err = q.save()
	}
	for i, start := range plan.Starts {
		if j := ready[start.Queued]; err != nil {
			j.Job = before[i]
			shim.Claim(q.launchPath(j))
		} else if j.Restarts == 0 {
			q.totals.Reservations[j.Reservation.Basis.Kind]++
			q.totals.Waited += j.Started.Sub(j.Submitted)
		}
	}
	if err == nil {
		q.turns = plan.Turns
	}
	return err
}

// prepare writes the launch file before the store hears of the start. So a running job that has
// no unit has yet to run if, and only if, its file is still there.
func (q *Queue) prepare(j *job, uuids []string) error {
	j.State, j.Started, j.Boot, j.GPUs = jobinfo.Running, q.Now(), q.shape.Boot, uuids
	j.Sharing, j.sampled, j.Room, j.DiskFree = q.config.Sharing, q.Now(), q.memory.Room(), q.disks[j.Mount].Free
	if j.Restarts == 0 {
		j.LogLimit = int64(q.config.LogLimit) // a log is read by the limit that made its hole
	}
	q.changed(j)

	process, err := q.store.Process(j.commandID())
	launch := shim.Launch{
		Process: process, ID: j.ID, Log: q.logPath(j), LogLimit: j.LogLimit, Report: q.reportPath(j), Limits: j.limitFiles(), Grace: q.config.StopGrace,
		Network: uint64(j.Need.Network), Restarted: j.Restarts > 0, Terminals: jobterm.Path(q.RunDir, j.ID), Interactive: j.Interactive,
	}
	if launch.Output = []byte(j.outputFile(string(process.Output))); j.Preemptible {
		launch.Grace = max(launch.Grace, q.config.PreemptGrace)
	}
	var smallest request.Size
	for _, uuid := range uuids {
		d := q.gpus.find(uuid)
		launch.Minors = append(launch.Minors, d.Minor)
		smallest = min(cmp.Or(smallest, request.MaxSize), request.Size(d.MemoryTotal))
	}
	j.GPUAllowance = cmp.Or(j.Need.GPUCap, j.Sharing.Part(j.Need.Shares, smallest))
	launch.Env = q.environment(j, process.Env)
	return errors.Join(err, launch.Write(q.launchPath(j)))
}

// limitFiles are those of its cgroup that hold what its owner asked for.
func (j *job) limitFiles() (files []string) {
	for file, asked := range map[string]bool{
		"memory.max": j.DefaultMemory == 0, "cpu.max": j.Requirements.CPUCores > 0,
		"cpuset.cpus": len(j.Need.CPUList) > 0, "cpuset.mems": j.Need.NUMANode >= 0,
	} {
		if asked {
			files = append(files, file)
		}
	}
	return files
}

// ordinals names GPUs as CUDA does behind the fence, where it finds no others: from 0, in the order
// of the PCI bus. ROCm keeps the kernel's order. Frameworks that parse CUDA_VISIBLE_DEVICES take no UUIDs.
func (q *Queue) ordinals(uuids []string) string {
	onBus := slices.SortedFunc(slices.Values(uuids), func(a, b string) int {
		x, y := q.gpus.find(a), q.gpus.find(b)
		if x.Vendor == policy.AMD {
			return cmp.Compare(x.Index, y.Index)
		}
		return cmp.Or(cmp.Compare(len(x.PCI), len(y.PCI)), cmp.Compare(x.PCI, y.PCI), cmp.Compare(x.Index, y.Index))
	})
	ordinals := make([]string, len(uuids))
	for i, uuid := range uuids {
		ordinals[i] = strconv.Itoa(slices.Index(onBus, uuid))
	}
	return strings.Join(ordinals, ",")
}

// environment is the submitter's, with stoker's word on the GPUs in place of theirs.
func (q *Queue) environment(j *job, theirs [][]byte) [][]byte {
	ours := []string{
		"STOKER_JOB_ID=" + strconv.FormatUint(j.ID, 10), "STOKER_GPU_UUIDS=" + strings.Join(j.GPUs, ","), "CUDA_VISIBLE_DEVICES=" + q.ordinals(j.GPUs),
		"STOKER_RESTARTS=" + strconv.Itoa(j.Restarts),
	}
	ours = append(ours, j.arrayVariables()...)
	if len(j.GPUs) > 0 && q.gpus.find(j.GPUs[0]).Vendor == policy.AMD {
		ours = append(ours, "HIP_VISIBLE_DEVICES="+q.ordinals(j.GPUs))
		// ROCm applies these before that one, and they name the GPUs as they are outside the fence.
		theirs = slices.DeleteFunc(theirs, func(variable []byte) bool {
			return bytes.HasPrefix(variable, []byte("ROCR_VISIBLE_DEVICES=")) || bytes.HasPrefix(variable, []byte("GPU_DEVICE_ORDINAL="))
		})
	} else if len(j.GPUs) > 1 {
		ours = append(ours, "CUDA_DEVICE_ORDER=PCI_BUS_ID") // by default CUDA puts the fastest first
	}
	if j.underMPS() {
		ours = append(ours, q.mpsControl(j.GPUs[0]).PipeVariable())
		ours = append(ours, j.Sharing.MPSLimits(j.Need.Shares, j.GPUAllowance)...)
	}
	return withVariables(theirs, ours...)
}

// withVariables also drops those of the array from which the job was submitted, if it was.
func withVariables(theirs [][]byte, ours ...string) [][]byte {
	env := slices.DeleteFunc(theirs, func(variable []byte) bool {
		name, _, _ := strings.Cut(string(variable), "=")
		return name == "STOKER_ARRAY_ID" || name == "STOKER_ARRAY_INDEX" || slices.ContainsFunc(ours, func(our string) bool { return strings.HasPrefix(our, name+"=") })
	})
	for _, variable := range ours {
		env = append(env, []byte(variable))
	}
	return env
}
