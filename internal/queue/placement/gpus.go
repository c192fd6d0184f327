package placement

import (
	"cmp"
	"fmt"
	"slices"

	"stoker/internal/queue/request"
)

// device is one GPU during a plan.
type device struct {
	*GPU
	jobs, shares int
	memory       request.Size
	// sharePart is what one share is worth.
	sharePart request.Size
	// user owns the GPU's MPS server while it has jobs.
	user uint32
	// legacy says that a job from before a change of the sharing configuration is still on it.
	legacy   bool
	obstacle string
	keptFor  uint64
	// started counts jobs that this plan put on it, which its weight does not know of yet.
	started int
}

type devices struct {
	node *Node
	all  []device
	// emptiest orders the GPUs by how many jobs must end before each is idle.
	emptiest []int
	kept     gpuSet
}

func newDevices(n *Node) *devices {
	d := &devices{node: n, all: make([]device, len(n.GPUs))}
	for i := range n.GPUs {
		g := &n.GPUs[i]
		d.all[i] = device{GPU: g, sharePart: n.Sharing.Part(1, g.Memory)}
		d.emptiest = append(d.emptiest, i)
		if g.Closed != "" {
			d.all[i].obstacle = fmt.Sprintf("GPU %d is %s", g.Index, g.Closed)
		} else if g.Unmanaged > 0 {
			d.all[i].obstacle = fmt.Sprintf("GPU %d has a process that stoker did not start", g.Index)
		}
	}
	return d
}

func (g *device) memoryFor(need *Need) request.Size {
	return cmp.Or(need.GPUMemory, g.sharePart*request.Size(need.Shares))
}

func (d *devices) take(job *Job, uuids []string, sharing request.GPUSharingConfig) {
	for i := range d.all {
		if g := &d.all[i]; slices.Contains(uuids, g.UUID) {
			g.jobs++
			g.shares += job.Shares
			g.memory += g.memoryFor(&job.Need)
			g.user = job.User
			g.legacy = g.legacy || sharing != d.node.Sharing
		}
	}
	slices.SortFunc(d.emptiest, func(a, b int) int { return cmp.Or(d.all[a].jobs-d.all[b].jobs, a-b) })
}

func (d *devices) setOf(uuids []string) (set gpuSet) {
	for i := range d.all {
		if slices.Contains(uuids, d.all[i].UUID) {
			set |= 1 << i
		}
	}
	return set
}

// survey returns those of the suitable GPUs that the end of stoker's jobs would free for this one,
// and those that have room for it now.
func (d *devices) survey(job *Job, suitable gpuSet) (reachable, roomy gpuSet) {
	limit, mps := d.node.Sharing.Shares(), d.node.Sharing.Strategy == request.MPS
	for i := range d.all {
		g := &d.all[i]
		// An MPS server needs the GPU to itself, and could not hold a stranger to any limit.
		if !suitable.has(i) || g.Closed != "" || (mps && g.Unmanaged > 0) {
			continue
		}
		shares, memory := g.Unmanaged+job.Shares, g.UnmanagedMemory+g.memoryFor(&job.Need)
		if shares > limit || memory > g.Memory {
			continue
		}
		reachable |= 1 << i
		// An MPS server belongs to one user, and would leave another's clients hanging.
		foreignServer := mps && g.jobs > 0 && g.user != job.User
		if !g.legacy && !foreignServer && shares+g.shares <= limit && memory+g.memory <= g.Memory {
			roomy |= 1 << i
		}
	}
	return reachable, roomy
}

// shortfall returns why the job cannot have its GPUs now; the zero Wait if it can.
func (d *devices) shortfall(count int, suitable, reachable, roomy gpuSet) Wait {
	if (roomy &^ d.kept).size() >= count {
		return Wait{}
	}
	w := Wait{resource: resourceGPUs, need: uint64(count), free: uint64(roomy.size()), stuck: reachable.size() < count}
	if roomy.size() >= count {
		w.ahead = d.all[(roomy & d.kept).first()].keptFor
	} else if barred := suitable &^ reachable; barred != 0 {
		w.obstacle = d.all[barred.first()].obstacle
	}
	return w
}

// keep closes count GPUs to later jobs: those with room first, then those that time limits make due for
// the head's start, then the emptiest. Nothing joins them that outlasts that start, so each plan finds
// them or better ones, and the job's wait ends.
func (d *devices) keep(job uint64, count int, reachable, due, roomy gpuSet) {
	if reachable&^d.kept == 0 {
		return
	}
	for _, from := range [...]gpuSet{roomy, due &^ roomy, reachable &^ due &^ roomy} {
		for _, i := range d.emptiest {
			if count > 0 && from.has(i) {
				count--
				if !d.kept.has(i) {
					d.kept |= 1 << i
					d.all[i].keptFor = job
				}
			}
		}
	}
}

// choose returns the UUIDs of the best GPUs of open: from one NVLink group and NUMA node,
// else one group, else one node, else anywhere.
func (d *devices) choose(need *Need, open gpuSet) []string {
	count := need.GPUs
	if count == 0 {
		return nil
	}
	var ranked []*device
	for i := range d.all {
		if open.has(i) {
			ranked = append(ranked, &d.all[i])
		}
	}
	// Under MPS a user's jobs are packed, since each GPU that they touch is closed to all other users.
	packs := d.node.Sharing.Strategy == request.MPS
	worth := func(g *device) float64 {
		if packs && g.jobs > 0 {
			return 1 + g.Weight
		}
		return g.Weight / float64(1+g.started)
	}
	slices.SortStableFunc(ranked, func(a, b *device) int { return cmp.Compare(worth(b), worth(a)) })

	best := ranked[:count]
	for _, near := range []func(a, b *device) bool{
		func(a, b *device) bool { return a.LinkGroup == b.LinkGroup && a.NUMANode == b.NUMANode },
		func(a, b *device) bool { return a.LinkGroup == b.LinkGroup },
		func(a, b *device) bool { return a.NUMANode == b.NUMANode },
	} {
		if group := bestGroup(ranked, count, near, worth); group != nil {
			best = group
			break
		}
	}
	slices.SortFunc(best, func(a, b *device) int { return a.Index - b.Index })
	uuids := make([]string, count)
	for i, g := range best {
		g.started++
		uuids[i] = g.UUID
	}
	if need.Devices != nil {
		return need.Devices // the same, in the order that the user gave
	}
	return uuids
}

func bestGroup(ranked []*device, count int, near func(a, b *device) bool, worth func(*device) float64) (best []*device) {
	bestWorth := -1.0
	for _, leader := range ranked {
		var group []*device
		sum := 0.0
		for _, g := range ranked {
			if len(group) < count && near(leader, g) {
				group = append(group, g)
				sum += worth(g)
			}
		}
		if len(group) == count && sum > bestWorth {
			best, bestWorth = group, sum
		}
	}
	return best
}
