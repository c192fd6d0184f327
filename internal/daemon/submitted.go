package daemon

import (
	"stoker/internal/queue"
	"stoker/policy"
)

// confirm makes a GPU job of a process that NVML does not list, since the queue gave it the GPU.
func confirm(p *policy.Process, gpu *policy.Device) {
	p.Verdict, p.GPU, p.Node, p.Utilization = policy.Confirmed, gpu.Index, gpu.Node, gpu.Utilization
}

// announce confirms a submitted job's shim ahead of the next round. Its descendants belong to it from their birth.
func (j *jobs) announce(job queue.Placed) error {
	process := policy.Process{SharePercent: 100, Strict: true}
	confirm(&process, job.GPU)
	defer j.due.Ring()
	return j.engine.SetProcess(job.PID, process)
}

// confirmSubmitted overrules NVML's silence about the processes of submitted GPU jobs. Those of
// one job split a share, so that forking earns nothing.
func confirmSubmitted(listed map[uint32]bool, candidates []policy.Candidate, judgements []policy.Judgement, submitted []queue.Placed) {
	jobOf := map[string]queue.Placed{}
	for _, job := range submitted {
		jobOf[job.Cgroup] = job
	}
	unlisted := map[string][]*policy.Process{}
	for i, c := range candidates {
		job, p := jobOf[c.Cgroup], &judgements[i].Process
		if job.GPU == nil || listed[c.PID] {
			continue
		}
		if confirm(p, job.GPU); c.PID != job.PID {
			unlisted[c.Cgroup] = append(unlisted[c.Cgroup], p)
		}
	}
	for _, processes := range unlisted {
		for _, p := range processes {
			p.SharePercent = max(1, p.SharePercent/uint32(len(processes)))
		}
	}
}
