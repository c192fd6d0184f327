package placement

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"stoker/internal/queue/request"
)

// Resolve turns valid requirements into a Need, or says with the numbers why they can never be
// met here. The job's disk space is on fileSystem. Memory is left as it was asked for.
func (n *Node) Resolve(r request.TaskRequirements, fileSystem uint64) (Need, error) {
	need := Need{
		MilliCPUs: uint64(math.Round(r.CPUCores * 1000)), NUMANode: -1, Memory: r.Memory,
		Network: r.NetworkBandwidth, Disk: r.DiskSpace, FileSystem: fileSystem,
		GPUs: r.GPUCount(), GPUCap: r.GPUMemory, GPUMemory: r.GPUMemory,
	}
	if err := n.resolveAffinity(r.Affinity, &need); err != nil {
		return need, err
	}
	switch {
	case need.MilliCPUs > n.MilliCPUs:
		return need, fmt.Errorf("it needs %s CPUs and the queue has %s", cores(need.MilliCPUs), cores(n.MilliCPUs))
	case need.Memory > n.MemoryCeiling:
		return need, fmt.Errorf("it needs %v of memory and the queue gives out at most %v, 90%% of its budget", need.Memory, n.MemoryCeiling)
	case need.Network > 0 && n.Network == 0:
		return need, errors.New("it reserves bandwidth, but no link reports its speed and queue.network_budget is not set")
	case need.Network > n.Network:
		return need, fmt.Errorf("it needs %v a second of network and the node has %v", need.Network, n.Network)
	case need.Disk > n.Disks[fileSystem].Size:
		return need, fmt.Errorf("it needs %v of disk and its directory's file system holds %v", need.Disk, n.Disks[fileSystem].Size)
	case need.GPUs == 0:
		return need, nil
	}
	need.Shares = cmp.Or(r.GPUShares, 1)
	if err := n.resolveDevices(r.GPUDevices, &need); err != nil {
		return need, err
	}
	return need, n.checkGPUs(&need)
}

// DefaultMemory is what a job with no cap and no history reserves: the same part of three quarters
// of the memory as it has of the CPUs or of the GPUs, whichever is more.
func (n *Node) DefaultMemory(need Need) request.Size {
	part := float64(need.MilliCPUs) / float64(max(1, n.MilliCPUs))
	if need.GPUs > 0 {
		part = max(part, float64(need.GPUs*need.Shares)/float64(len(n.GPUs)*n.Sharing.Shares()))
	}
	size := request.Size(part * float64(n.MemoryCeiling) * 3 / 4)
	if need.NUMANode >= 0 {
		size = min(size, n.NUMA[need.NUMANode].Memory*3/4)
	}
	return max(request.MinMemory, size>>20<<20)
}

func (n *Node) resolveAffinity(a request.Affinity, need *Need) error {
	var allowed request.CPUList
	where := "online"
	if a.NUMANode != nil {
		node := n.NUMA[*a.NUMANode]
		if len(node.CPUs) == 0 {
			return fmt.Errorf("this machine has no NUMA node %d with CPUs", *a.NUMANode)
		}
		if need.Memory > node.Memory {
			return fmt.Errorf("it needs %v of memory and NUMA node %d has %v", need.Memory, *a.NUMANode, node.Memory)
		}
		need.NUMANode, need.CPUList, allowed = *a.NUMANode, node.CPUs, node.CPUs
		where = fmt.Sprintf("on NUMA node %d", *a.NUMANode)
	} else {
		for _, node := range n.NUMA {
			allowed = append(allowed, node.CPUs...)
		}
		slices.Sort(allowed)
	}
	if len(a.CPUAffinity) > 0 {
		if !a.CPUAffinity.Within(allowed) {
			return fmt.Errorf("it asks for CPUs %v and those %s are %v", a.CPUAffinity, where, allowed)
		}
		need.CPUList = a.CPUAffinity
	}
	if count := uint64(len(need.CPUList)); count > 0 && need.MilliCPUs > 1000*count {
		return fmt.Errorf("it needs %s CPUs and its affinity allows %d", cores(need.MilliCPUs), count)
	}
	return nil
}

func (n *Node) resolveDevices(names request.Names, need *Need) error {
	for _, name := range names {
		i := slices.IndexFunc(n.GPUs, func(g GPU) bool { return g.Is(name) })
		switch {
		case i < 0:
			return fmt.Errorf(`none of the node's %d GPUs is %q; "stoker gpus" lists them`, len(n.GPUs), name)
		case n.GPUs[i].MIG:
			return fmt.Errorf("GPU %d is in MIG mode, which the queue and MPS do not use", n.GPUs[i].Index)
		case slices.Contains(need.Devices, n.GPUs[i].UUID):
			return fmt.Errorf("it names GPU %d twice", n.GPUs[i].Index)
		}
		need.Devices = append(need.Devices, n.GPUs[i].UUID)
	}
	return nil
}

// Is reports whether name is the GPU's index or its UUID.
func (g GPU) Is(name string) bool {
	return name == strconv.Itoa(g.Index) || strings.EqualFold(name, g.UUID)
}

func (n *Node) checkGPUs(need *Need) error {
	mps := n.Sharing.Strategy == request.MPS
	switch suitable := n.suitable(need).size(); {
	case need.Shares > 1 && !mps:
		return fmt.Errorf("it asks for %d GPU shares, and a job has exactly one unless the node shares by MPS", need.Shares)
	case need.Shares > n.Sharing.Shares():
		return fmt.Errorf("it asks for %d GPU shares and a GPU has %d", need.Shares, n.Sharing.Shares())
	case need.GPUs > len(n.GPUs):
		return fmt.Errorf("it needs %s and the node has %d", request.GPUs(need.GPUs), len(n.GPUs))
	case need.GPUs > 1 && mps:
		return fmt.Errorf("it needs %d GPUs, and under MPS a job has one: each GPU has its own MPS daemon", need.GPUs)
	case n.GPUsPerUser > 0 && need.GPUs*need.Shares > n.GPUsPerUser*n.Sharing.Shares():
		return fmt.Errorf("it needs %d GPUs and one user may hold %d", need.GPUs, n.GPUsPerUser)
	case need.GPUs > suitable:
		largest := slices.MaxFunc(n.GPUs, func(a, b GPU) int { return cmp.Compare(a.Memory, b.Memory) }).Memory
		if need.GPUCap > largest {
			return fmt.Errorf("it needs %v of GPU memory and the largest GPU has %v", need.GPUCap, largest)
		}
		return fmt.Errorf("it needs %s and %d have the memory, are on its NUMA node and are not in MIG mode", request.GPUs(need.GPUs), suitable)
	}
	return nil
}

// suitable returns the GPUs that could serve the need if they were idle and open.
func (n *Node) suitable(need *Need) (set gpuSet) {
	if need.Shares > n.Sharing.Shares() || (need.GPUs > 1 && n.Sharing.Strategy == request.MPS) ||
		(need.Shares > 1 && n.Sharing.Strategy != request.MPS) {
		return 0
	}
	for i := range n.GPUs {
		g := &n.GPUs[i]
		elsewhere := need.NUMANode >= 0 && g.NUMANode >= 0 && g.NUMANode != need.NUMANode
		if g.MIG || g.Memory < need.GPUCap {
			continue
		}
		if (need.Devices == nil && !elsewhere) || slices.Contains(need.Devices, g.UUID) {
			set |= 1 << i
		}
	}
	return set
}

func cores(milli uint64) string { return strconv.FormatFloat(float64(milli)/1000, 'f', -1, 64) }
