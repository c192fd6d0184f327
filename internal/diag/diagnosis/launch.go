package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"stoker/internal/diag/timeline"
	"stoker/policy"
)

const (
	// A launch-bound launcher runs for minRunning of its time, and waits for the GPU for less than minGPUWait.
	minRunning, minGPUWait = 0.75, 0.1
	// fullGPU is the utilisation, in percent, from which launching faster gains little.
	fullGPU = 90
)

// launcherTime divides a job's time as if one thread did all its launching. That is the launcher
// which slept least, with its sleep filled by what the others did: PyTorch's main thread sleeps
// while the backward thread launches, and the reverse. Work beyond that sleep ran in parallel.
func launcherTime(threads []Thread) (spent timeline.Times) {
	launchers := slices.DeleteFunc(slices.Clone(threads), func(t Thread) bool { return t.Role != policy.RoleLauncher })
	if len(launchers) == 0 {
		return spent
	}
	// Of launchers that slept equally, the oldest counts.
	lead := slices.MaxFunc(launchers, func(a, b Thread) int {
		return cmp.Or(cmp.Compare(a.Spent.Awake(), b.Spent.Awake()), cmp.Compare(b.TID, a.TID))
	})
	var others timeline.Times
	var longest time.Duration // A thread may have begun or ended during the watch.
	for _, t := range launchers {
		others.Add(t.Spent)
		longest = max(longest, t.Spent.Total())
	}
	for activity, d := range lead.Spent {
		others[activity] -= d
	}
	fits := min(float64(longest-lead.Spent.Awake())/float64(max(others.Awake(), 1)), 1)
	for activity := range timeline.Asleep {
		spent[activity] = lead.Spent[activity] + time.Duration(fits*float64(others[activity]))
	}
	spent[timeline.Asleep] = max(longest-spent.Total(), 0)
	return spent
}

// idlestGPU returns the least busy of the GPUs whose utilisation is known.
func (p *patient) idlestGPU() (gpu GPU, known bool) {
	for _, g := range p.GPUs {
		if g.Utilization >= 0 && (!known || g.Utilization < gpu.Utilization) {
			gpu, known = g, true
		}
	}
	return gpu, known
}

func (p *patient) launchBound() []Finding {
	running, waiting := p.launcher.Share(timeline.Running), p.launcher.Share(timeline.Sync)
	gpu, known := p.idlestGPU()
	if running < minRunning || waiting >= minGPUWait || p.launcher.Share(timeline.Queued, timeline.Throttled) >= minDelay ||
		known && gpu.Utilization >= fullGPU {
		return nil
	}
	// The driver's queue is finite, so the waits tell which side sets the pace, though not by how much.
	load := "There is no reading of the GPU's load, but one that fell behind would fill the driver's queue and make the launcher wait."
	if known {
		load = fmt.Sprintf("GPU %d is busy %d%% of the time.", gpu.Index, gpu.Utilization)
	}
	return []Finding{{
		Cause:    LaunchBound,
		Evidence: fmt.Sprintf("The launcher runs its own code %s of the time, and waits for the GPU %s. %s", percent(running), percent(waiting), load),
		Advice: "Launch fewer and larger kernels: CUDA graphs, torch.compile, a fused optimizer or larger batches. " +
			"A profiler shows any other work on this thread, such as large copies, which pinned memory speeds up. " +
			"More CPUs or priority will not help.",
	}}
}

func (p *patient) launchers() []uint32 {
	tids := []uint32{}
	for _, t := range p.Threads {
		if t.Role == policy.RoleLauncher && !t.HasExited {
			tids = append(tids, t.TID)
		}
	}
	slices.Sort(tids)
	return tids
}
