package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"stoker/internal/queue/request"
)

func TestBackfillAndPreemption(t *testing.T) {
	type job struct {
		asks string
		// on makes it a running job.
		on                   string
		limit, age           time.Duration
		preemptible, leaving bool
		want                 string
	}
	for name, jobs := range map[string][]job{
		"backfill ends by the head's start": {
			{asks: "gpus=1", on: "g0", limit: 9}, {asks: "gpus=1", on: "g1", limit: 5}, {asks: "gpus=3", want: "waiting"},
			{asks: "gpus=1", limit: 6, want: "waiting"}, {asks: "gpus=1", want: "waiting"}, {asks: "gpus=1", limit: 5, want: "on g2"},
		},
		"no backfill behind a job with no limit": {
			{asks: "gpus=1", on: "g0"}, {asks: "gpus=4", want: "waiting"}, {asks: "gpus=1", limit: 1, want: "waiting"},
		},
		"a job with no limit that the head does not need": {
			{asks: "gpus=1", on: "g0"}, {asks: "gpus=1", on: "g1", limit: 5}, {asks: "gpus=3", want: "waiting"}, {asks: "gpus=1", limit: 4, want: "on g2"},
		},
		"a free GPU before any eviction": {
			{asks: "gpus=3", on: "g0,g1,g2", preemptible: true}, {asks: "gpus=1", want: "on g3"},
		},
		"the youngest gives way": {
			{asks: "gpus=2", on: "g0,g1", preemptible: true, age: 9}, {asks: "gpus=2", on: "g2,g3", preemptible: true, age: 1, want: "evicted"},
			{asks: "gpus=1", want: "waiting for preemptible"}, {asks: "gpus=1", want: "waiting for preemptible"},
		},
		"one that is leaving is enough": {
			{asks: "gpus=2", on: "g0,g1", preemptible: true, age: 9, leaving: true}, {asks: "gpus=2", on: "g2,g3", preemptible: true, age: 1},
			{asks: "gpus=2", want: "waiting for preemptible"},
		},
		"the GPU's holder frees the memory too": {
			{asks: "gpus=4 memory='40G'", on: "g0,g1,g2,g3", preemptible: true, age: 9, want: "evicted"}, {asks: "memory='40G'", on: "-", preemptible: true},
			{asks: "gpus=1 memory='50G'", want: "waiting for preemptible"},
		},
		"what is kept is lent, and what is claimed is not": {
			{asks: "gpus=1", on: "g0"}, {asks: "gpus=1", on: "g1", preemptible: true, want: "evicted"}, {asks: "gpu_devices='1,2'", want: "waiting for preemptible"},
			{asks: "gpus=4", want: "waiting for GPUs"}, {asks: "gpus=2", preemptible: true, want: "waiting"}, {asks: "gpus=1", preemptible: true, want: "on g3"},
		},
	} {
		n := testNode(4)
		var running []Running
		var queued []Job
		for i, j := range jobs {
			need, err := resolve(n, j.asks)
			if err != nil {
				t.Fatal(err)
			}
			if placed := (Job{ID: uint64(i), Need: need, Limit: j.limit, Preemptible: j.preemptible}); j.on == "" {
				queued = append(queued, placed)
			} else {
				running = append(running, Running{Job: placed, On: strings.Split(j.on, ","), Age: j.age, Leaving: j.leaving})
			}
		}
		plan, got := Decide(n, running, queued, nil), make([]string, len(jobs))
		for i, w := range plan.Waits {
			got[queued[i].ID] = w.String()
		}
		for _, s := range plan.Starts {
			got[queued[s.Queued].ID] += "on " + strings.Join(s.GPUs, ",")
		}
		for _, id := range plan.Evict {
			got[id] += "evicted"
		}
		for i, j := range jobs {
			if !strings.HasPrefix(got[i], j.want) || (j.want == "") != (got[i] == "") {
				t.Errorf("%s: job %d (%s): %q, want %q", name, i, j.asks, got[i], j.want)
			}
		}
	}
}

func TestHeadKeepsTheSharedGPUThatIsDueFirst(t *testing.T) {
	n := testNode(2)
	n.Sharing = request.GPUSharingConfig{Strategy: request.TimeSharing, MaxClients: 3}
	job := func(memory request.Size, limit time.Duration) Job {
		return Job{Limit: limit, Need: Need{NUMANode: -1, GPUs: 1, Shares: 1, GPUMemory: memory * gib}}
	}
	running := []Running{{Job: job(15, 9), On: []string{"g0"}, Sharing: n.Sharing}, {Job: job(15, 2), On: []string{"g1"}, Sharing: n.Sharing}}
	plan := Decide(n, running, []Job{job(30, 0), job(30, 0), job(15, 0)}, nil)
	if fmt.Sprint(plan.Starts) != "[{2 [g0]}]" {
		t.Errorf("started %v; want the endless job on g0, since the head can have g1 soon", plan.Starts)
	}
}

// headStart returns the step in which one user's first job that has to wait starts. Every job runs to its limit.
func headStart(s *simulation, needs []Need, steps []int, declared int) int {
	for i, need := range needs {
		if s.submit(1, need, steps[i]); i < declared {
			s.queued[i].Limit = time.Duration(steps[i])
		}
	}
	plan := Decide(s.node, nil, s.queued, nil)
	head := slices.IndexFunc(plan.Waits, func(w Wait) bool { return w.resource != 0 })
	for step := 0; ; step++ {
		if !slices.ContainsFunc(s.queued, func(j Job) bool { return j.ID == uint64(head+1) }) {
			return step
		}
		s.step()
	}
}

func TestBackfillNeverDelaysTheHead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		s.node.GPUsPerUser = 0
		needs, steps := make([]Need, 20), make([]int, 20)
		for i := range needs {
			needs[i], steps[i] = s.draw(), rapid.IntRange(1, 9).Draw(t, "steps")
		}
		twin := &simulation{T: t, node: s.node, left: map[uint64]int{}}
		if with, without := headStart(s, needs, steps, len(needs)), headStart(twin, needs, steps, 0); with > without {
			t.Fatalf("the head starts in step %d with backfill, and in step %d without", with, without)
		}
	})
}

// With preemptible jobs that leave at once, the first ordinary job starts as if there were none.
func TestPreemptibleJobsDelayNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		for range 25 {
			s.submit(rapid.Uint32Range(1, 3).Draw(t, "user"), s.draw(), rapid.IntRange(1, 6).Draw(t, "steps"))
			s.queued[len(s.queued)-1].Preemptible = rapid.Bool().Draw(t, "preemptible")
			ordinary := slices.DeleteFunc(slices.Clone(s.running), func(r Running) bool { return r.Preemptible })
			alone := Decide(s.node, ordinary, s.queued, s.turns)
			first := slices.IndexFunc(alone.Starts, func(start Start) bool { return !s.queued[start.Queued].Preemptible })
			var due uint64
			if first >= 0 {
				due = s.queued[alone.Starts[first].Queued].ID
			}
			s.step()
			if slices.ContainsFunc(s.queued, func(j Job) bool { return j.ID == due }) {
				t.Fatalf("job %d waits for preemptible jobs", due)
			}
		}
	})
}

func TestGPUUseDoesNotCostAUserTheirTurnAtTheCPUs(t *testing.T) {
	n := testNode(1)
	n.Recent = map[uint32]Recent{1: {Ordinary: 1e6}}
	flood, heavy := Job{User: 2, Need: Need{NUMANode: -1, MilliCPUs: 8000}}, Job{User: 1, Need: Need{NUMANode: -1, MilliCPUs: 1000, GPUs: 1, Shares: 1}}
	stuck := Job{User: 2, Need: Need{NUMANode: -1, GPUs: 2, Shares: 1}}
	for _, queued := range [][]Job{{heavy, flood}, {heavy, stuck, flood}} {
		if plan := Decide(n, nil, queued, Turns{1: {Oldest: 1}, 2: {Oldest: 2}}); fmt.Sprint(plan.Starts) != "[{0 [g0]}]" {
			t.Errorf("of %d jobs, started %v", len(queued), plan.Starts)
		}
	}
}

func TestCPUJobAtTheFrontIsNoWayRoundFairShare(t *testing.T) {
	n := testNode(1)
	n.Recent = map[uint32]Recent{1: {Ordinary: 1e6}}
	member, onGPU := Job{User: 1, Array: 1, AtOnce: 1, Need: Need{NUMANode: -1}}, Need{NUMANode: -1, GPUs: 1, Shares: 1}
	plan := Decide(n, []Running{{Job: member}}, []Job{member, {User: 1, Need: onGPU}, {User: 2, Need: onGPU}}, Turns{1: {Oldest: 1}, 2: {Oldest: 2}})
	if fmt.Sprint(plan.Starts) != "[{2 [g0]}]" {
		t.Errorf("started %v", plan.Starts)
	}
}
