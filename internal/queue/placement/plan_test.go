package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"stoker/internal/queue/request"
)

const gib = 1 << 30

// testNode has 8 CPUs and 100 GiB on two NUMA nodes. Its GPUs, of 40 GiB, are linked in pairs, four to a node.
func testNode(gpus int) *Node {
	n := &Node{
		MilliCPUs: 8000, Memory: 100 * gib, MemoryCeiling: 100 * gib, Network: 1000,
		NUMA:  map[int]NUMANode{0: {request.CPUList{0, 1, 2, 3}, 50 * gib}, 1: {request.CPUList{4, 5, 6, 7}, 50 * gib}},
		Disks: map[uint64]Disk{1: {Free: 10 * gib, Size: 20 * gib}},
	}
	for i := range gpus {
		n.GPUs = append(n.GPUs, GPU{UUID: fmt.Sprint("g", i), Index: i, NUMANode: i / 4 % 2, LinkGroup: i / 2, Memory: 40 * gib, Weight: 1})
	}
	return n
}

// resolve reads TOML with spaces for line ends. A job has a CPU and 1 GiB unless it says otherwise.
func resolve(n *Node, text string) (Need, error) {
	r, err := request.ParseRequirements([]byte(strings.ReplaceAll(text, " ", "\n")))
	if err != nil {
		return Need{}, err
	}
	if r.CPUCores == 0 {
		r.CPUCores = 1
	}
	r.Memory = max(r.Memory, gib)
	return n.Resolve(r, 1)
}

func TestDecide(t *testing.T) {
	share := func(strategy request.Strategy, clients int) func(*Node) {
		return func(n *Node) { n.Sharing = request.GPUSharingConfig{Strategy: strategy, MaxClients: clients} }
	}
	type step struct {
		user       uint32
		asks, want string
	}
	for name, c := range map[string]struct {
		gpus  int
		setUp func(*Node)
		turns Turns
		queue []step
	}{
		"users take turns": {gpus: 3, queue: []step{
			{1, "gpus=1", "on g0"}, {1, "gpus=1", "on g2"}, {1, "gpus=1", "waiting for GPUs: needs 1, 0 with room"}, {2, "gpus=1", "on g1"},
		}},
		"the user served longest ago is first": {gpus: 1, turns: Turns{1: {Oldest: 9}, 2: {Oldest: 3}}, queue: []step{
			{1, "gpus=1", "waiting for GPUs"}, {2, "gpus=1", "on g0"},
		}},
		"CPU jobs pass as far as they leave room": {gpus: 1, queue: []step{
			{1, "gpus=1", "on g0"}, {1, "gpus=1 cpu_cores=4", "waiting for GPUs"}, {1, "gpus=1 cpu_cores=4 memory='90G'", "waiting for GPUs"},
			{1, "cpu_cores=2", "on "}, {1, "cpu_cores=2", "waiting for CPUs: needs 2, 5 free, kept for job 2"},
			{1, "memory='9G'", "waiting for memory: needs 9 GiB, 98 GiB free, kept for job 3"}, {1, "", "on "},
		}},
		"a large job keeps its GPUs": {gpus: 2, queue: []step{
			{1, "gpus=1", "on g0"}, {1, "gpus=2", "waiting for GPUs: needs 2, 1 with room"}, {1, "gpus=1", "waiting for GPUs: needs 1, 1 with room, kept for job 2"},
		}},
		"a job that cannot start holds nobody up": {gpus: 2, setUp: func(n *Node) { n.GPUs[0].Closed = "drained" }, queue: []step{
			{1, "gpus=2 cpu_cores=8", "waiting for GPUs: needs 2, 1 with room; GPU 0 is drained"}, {1, "gpus=1", "on g1"},
		}},
		"an unmanaged process has its GPU": {gpus: 1, setUp: func(n *Node) { n.GPUs[0].Unmanaged = 1 }, queue: []step{
			{1, "gpus=1", "waiting for GPUs: needs 1, 0 with room; GPU 0 has a process that stoker did not start"},
		}},
		"the best weight wins": {gpus: 4, setUp: func(n *Node) { n.GPUs[2].Weight = 2 }, queue: []step{{1, "gpus=1", "on g2"}}},
		"link group, then NUMA node": {gpus: 8, setUp: func(n *Node) { n.GPUs[0].Closed, n.GPUs[1].Weight = "drained", 9 }, queue: []step{
			{1, "gpus=2", "on g2,g3"}, {1, "gpus=3", "on g4,g5,g6"}, {1, "gpus=2", "on g1,g7"},
		}},
		"affinity": {gpus: 8, queue: []step{
			{1, "gpus=1 affinity.numa_node=1 memory='30G'", "on g4"}, {1, "gpu_devices='3,1'", "on g3,g1"},
			{1, "affinity.cpu_affinity='0'", "on "}, {1, "affinity.cpu_affinity='0'", "waiting for CPUs: those in its affinity"},
			{1, "affinity.numa_node=1 memory='30G'", "waiting for memory on its NUMA node"},
		}},
		"network and disk": {queue: []step{
			{1, "network_bandwidth=600 disk_space='6G'", "on "}, {1, "network_bandwidth=600", "waiting for network: needs 600 B a second, 400 B free"},
			{1, "disk_space='6G'", "waiting for disk space: needs 6 GiB, 4 GiB free"},
		}},
		"short of memory": {setUp: func(n *Node) { n.MemoryClosed = true }, queue: []step{{1, "", "waiting for memory: the node is short"}}},
		"GPUs a user": {gpus: 4, setUp: func(n *Node) { n.GPUsPerUser = 2 }, queue: []step{
			{1, "gpus=1", "on g0"}, {1, "gpus=2", "waiting for its user's other jobs"}, {1, "gpus=1", "waiting for its user's other jobs"},
			{2, "gpus=1", "on g1"}, {2, "gpus=1", "on g2"},
		}},
		"time-sharing spreads, up to the client limit": {gpus: 2, setUp: share(request.TimeSharing, 2), queue: []step{
			{1, "gpus=1", "on g0"}, {1, "gpus=1", "on g1"}, {1, "gpus=2", "on g0,g1"}, {1, "gpus=1", "waiting for GPUs"},
		}},
		"GPU memory limits sharing": {gpus: 1, setUp: share(request.TimeSharing, 4), queue: []step{
			{1, "gpu_memory='25G'", "on g0"}, {1, "gpus=1", "on g0"}, {1, "gpus=1", "waiting for GPUs"},
		}},
		"MPS packs one user, and never mixes two": {gpus: 2, setUp: share(request.MPS, 4), queue: []step{
			{1, "gpu_shares=2", "on g0"}, {2, "gpus=1", "on g1"}, {2, "gpus=1", "on g1"}, {2, "gpus=1", "on g1"},
			{2, "gpus=1", "on g1"}, {2, "gpus=1", "waiting for GPUs"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			n := testNode(c.gpus)
			if c.setUp != nil {
				c.setUp(n)
			}
			var queued []Job
			for i, s := range c.queue {
				need, err := resolve(n, s.asks)
				if err != nil {
					t.Fatal(err)
				}
				queued = append(queued, Job{ID: uint64(i + 1), User: s.user, Need: need})
			}
			plan := Decide(n, nil, queued, c.turns)
			got := make([]string, len(queued))
			for i, w := range plan.Waits {
				got[i] = w.String()
			}
			for _, s := range plan.Starts {
				got[s.Queued] += "on " + strings.Join(s.GPUs, ",")
			}
			for i, s := range c.queue {
				if !strings.HasPrefix(got[i], s.want) {
					t.Errorf("job %d (%s): %q, want %q", i+1, s.asks, got[i], s.want)
				}
			}
		})
	}
}

// The GPU is busy throughout, and there is room for one CPU job at a time.
func TestUsersWhoWaitForGPUsStillShareTheCPUs(t *testing.T) {
	onGPU, onCPUs := Need{NUMANode: -1, GPUs: 1, Shares: 1}, Need{NUMANode: -1, MilliCPUs: 8000}
	for _, gpuJobs := range [][2]int{{1, 1}, {1, 0}, {0, 1}, {50, 0}, {50, 2}} {
		var queued []Job
		for user, count := range gpuJobs {
			for _, need := range append(slices.Repeat([]Need{onGPU}, count), slices.Repeat([]Need{onCPUs}, 20)...) {
				queued = append(queued, Job{ID: uint64(len(queued) + 2), User: uint32(user), Need: need})
			}
		}
		var plan Plan
		var started [2]int
		for range 10 {
			plan = Decide(testNode(1), []Running{{Job: Job{ID: 1, User: 9, Need: onGPU}, On: []string{"g0"}}}, queued, plan.Turns)
			i := plan.Starts[0].Queued
			started[queued[i].User]++
			queued = slices.Delete(queued, i, i+1)
		}
		if started != [2]int{5, 5} {
			t.Errorf("with %v jobs waiting for the GPU, the users started %v others", gpuJobs, started)
		}
	}
}

func TestGPUDrainsAfterSharingChanges(t *testing.T) {
	n := testNode(1)
	n.Sharing = request.GPUSharingConfig{Strategy: request.TimeSharing, MaxClients: 4}
	job := Job{ID: 1, Need: Need{NUMANode: -1, GPUs: 1, Shares: 1}}
	plan := Decide(n, []Running{{Job: job, On: []string{"g0"}}}, []Job{job}, nil)
	if len(plan.Starts) != 0 || !cmp.Equal(plan.Waiting, []int{1}) {
		t.Errorf("joined a job that was promised the whole GPU: %+v", plan)
	}
}

func TestWhatCanNeverFitIsRefusedWithTheNumbers(t *testing.T) {
	mps := func(n *Node) { n.Sharing = request.GPUSharingConfig{Strategy: request.MPS, MaxClients: 4} }
	for _, c := range []struct {
		asks, want string
		setUp      func(*Node)
	}{
		{asks: "cpu_cores=8.5", want: "needs 8.5 CPUs and the queue has 8"},
		{asks: "memory='101G'", want: "needs 101 GiB of memory and the queue gives out at most 100 GiB"},
		{asks: "network_bandwidth=1001", want: "needs 1001 B a second of network and the node has 1000 B"},
		{asks: "network_bandwidth=1", want: "queue.network_budget", setUp: func(n *Node) { n.Network = 0 }},
		{asks: "disk_space='21G'", want: "needs 21 GiB of disk and its directory's file system holds 20 GiB"},
		{asks: "gpus=9", want: "needs 9 GPUs and the node has 8"},
		{asks: "execution_location='gpu'", want: "needs 1 GPU and the node has 0", setUp: func(n *Node) { n.GPUs = nil }},
		{asks: "gpu_memory='41G'", want: "needs 41 GiB of GPU memory and the largest GPU has 40 GiB"},
		{asks: "gpu_devices='8'", want: `none of the node's 8 GPUs is "8"`},
		{asks: "gpu_devices='1,G1'", want: "names GPU 1 twice"},
		{asks: "gpu_devices='1'", want: "MIG", setUp: func(n *Node) { n.GPUs[1].MIG = true }},
		{asks: "gpus=5 affinity.numa_node=0", want: "needs 5 GPUs and 4 have"},
		{asks: "gpus=3", want: "one user may hold 2", setUp: func(n *Node) { n.GPUsPerUser = 2 }},
		{asks: "gpu_shares=2", want: "exactly one unless"},
		{asks: "gpu_shares=5", want: "5 GPU shares and a GPU has 4", setUp: mps},
		{asks: "gpus=2", want: "under MPS a job has one", setUp: mps},
		{asks: "affinity.numa_node=2", want: "no NUMA node 2"},
		{asks: "affinity.numa_node=1 memory='51G'", want: "NUMA node 1 has 50 GiB"},
		{asks: "affinity.cpu_affinity='7-8'", want: "CPUs 7-8 and those online are 0-7"},
		{asks: "affinity.cpu_affinity='3' affinity.numa_node=1", want: "those on NUMA node 1 are 4-7"},
		{asks: "affinity.cpu_affinity='3' cpu_cores=2", want: "needs 2 CPUs and its affinity allows 1"},
	} {
		n := testNode(8)
		if c.setUp != nil {
			c.setUp(n)
		}
		if _, err := resolve(n, c.asks); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v; want %q", c.asks, err, c.want)
		}
	}
}
