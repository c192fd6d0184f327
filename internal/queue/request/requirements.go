// Package request holds what a job may ask of the node and how the node shares its GPUs,
// in the forms that people write them.
package request

import (
	"fmt"
	"slices"
	"strings"

	"stoker/policy"
)

// MinMemory is the smallest cap under which a job's start-up still fits.
const MinMemory Size = 16 << 20

// TaskRequirements is what a job asks for. A zero field asks for nothing.
type TaskRequirements struct {
	CPUCores float64 `json:"cpu_cores,omitempty"`
	Memory   Size    `json:"memory,omitempty"`
	// GPUMemory is the cap on each GPU.
	GPUMemory Size `json:"gpu_memory,omitempty"`
	// GPUDevices names GPUs by index or UUID; GPUs asks for a number of any.
	GPUDevices Names `json:"gpu_devices,omitempty"`
	GPUs       int   `json:"gpus,omitempty"`
	GPUShares  int   `json:"gpu_shares,omitempty"`
	// NetworkBandwidth is in bytes a second.
	NetworkBandwidth  Size     `json:"network_bandwidth,omitempty"`
	DiskSpace         Size     `json:"disk_space,omitempty"`
	ExecutionLocation string   `json:"execution_location,omitempty"`
	Affinity          Affinity `json:"affinity,omitzero"`
}

// Affinity says where a job wants to be. PreferredNodes and AvoidNodes are host names.
type Affinity struct {
	CPUAffinity    CPUList `json:"cpu_affinity,omitempty"`
	NUMANode       *int    `json:"numa_node,omitempty"`
	PreferredNodes Names   `json:"preferred_nodes,omitempty"`
	AvoidNodes     Names   `json:"avoid_nodes,omitempty"`
}

// GPUCount is how many GPUs the job needs. Asking for any part of a GPU implies one.
func (r TaskRequirements) GPUCount() int {
	if r.GPUMemory > 0 || r.GPUShares > 0 || strings.EqualFold(r.ExecutionLocation, "gpu") {
		return max(1, r.GPUs, len(r.GPUDevices))
	}
	return max(r.GPUs, len(r.GPUDevices))
}

// Validate finds what would be wrong on any node.
func (r TaskRequirements) Validate() error {
	numa := r.Affinity.NUMANode
	switch {
	case r.CPUCores != 0 && !(r.CPUCores >= 0.01 && r.CPUCores <= policy.MaxCPUs):
		return fmt.Errorf("cpu_cores is %v; give 0.01 to %d", r.CPUCores, policy.MaxCPUs)
	case r.Memory != 0 && r.Memory < MinMemory:
		return fmt.Errorf("memory is %v, and no job starts in less than %v; a size needs its unit, as in 16G", r.Memory, MinMemory)
	case r.GPUMemory != 0 && r.GPUMemory < 1<<20:
		return fmt.Errorf("gpu_memory is %v, less than 1 MiB; a size needs its unit, as in 16G", r.GPUMemory)
	case r.GPUs < 0 || r.GPUCount() > policy.MaxGPUs:
		return fmt.Errorf("a job can have 0 to %d GPUs; change gpus or gpu_devices", policy.MaxGPUs)
	case r.GPUs != 0 && len(r.GPUDevices) != 0 && r.GPUs != len(r.GPUDevices):
		return fmt.Errorf("gpus is %d but gpu_devices names %d; give one of the two", r.GPUs, len(r.GPUDevices))
	case r.GPUShares < 0 || r.GPUShares > maxClients:
		return fmt.Errorf("gpu_shares is %d; give 1 to %d", r.GPUShares, maxClients)
	case numa != nil && (*numa < 0 || *numa >= policy.MaxNodes):
		return fmt.Errorf("numa_node is %d; give 0 to %d", *numa, policy.MaxNodes-1)
	case len(r.ExecutionLocation) > maxHostName:
		return fmt.Errorf("%.20q... is too long for a host name; check execution_location", r.ExecutionLocation)
	case len(r.Affinity.PreferredNodes)+len(r.Affinity.AvoidNodes) > maxNodeNames:
		return fmt.Errorf("preferred_nodes and avoid_nodes name more than %d nodes; name fewer", maxNodeNames)
	}
	for _, node := range slices.Concat(r.Affinity.PreferredNodes, r.Affinity.AvoidNodes) {
		if len(node) > maxHostName {
			return fmt.Errorf("%.20q... is too long for a host name; check preferred_nodes and avoid_nodes", node)
		}
	}
	for _, node := range r.Affinity.PreferredNodes {
		if r.Affinity.AvoidNodes.HasHost(node) {
			return fmt.Errorf("node %q is both preferred and avoided; take it out of one list", node)
		}
	}
	return nil
}

const (
	maxNodeNames = 64
	maxHostName  = 253
)

// HasHost reports whether the list names this host, with or without its domain.
func (n Names) HasHost(host string) bool {
	shortHost, _, _ := strings.Cut(host, ".")
	return slices.ContainsFunc(n, func(name string) bool {
		shortName, _, _ := strings.Cut(name, ".")
		return strings.EqualFold(name, host) || strings.EqualFold(name, shortHost) || strings.EqualFold(shortName, host)
	})
}

// RunsOn returns nil if the job may run on this host, else why not.
func (r TaskRequirements) RunsOn(host string) error {
	switch engine := r.Engine(host); {
	case engine != NodeQueue:
		return fmt.Errorf(`location %q is not this node (%s) and needs %s, which "stoker submit" reaches and the daemon does not`,
			r.ExecutionLocation, host, engine)
	case r.Affinity.AvoidNodes.HasHost(host):
		return fmt.Errorf("avoid_nodes names %s, the only node that this queue runs jobs on; add --location remote for Slurm, or submit from another node", host)
	}
	return nil
}

// Engine is what runs a job.
type Engine string

// The engines.
const (
	NodeQueue  Engine = "the node queue"
	Slurm      Engine = "Slurm"
	Kubernetes Engine = "Kubernetes"
)

// Engine returns where the location sends a job that is submitted on host.
func (r TaskRequirements) Engine(host string) Engine {
	switch location := strings.ToLower(r.ExecutionLocation); {
	case location == "cloud":
		return Kubernetes
	case location == "remote":
		return Slurm
	case slices.Contains([]string{"", "any", "local", "gpu"}, location), Names{location}.HasHost(host):
		return NodeQueue
	}
	return Slurm
}

// GPUs words a number of them for a message.
func GPUs(count int) string {
	if count == 1 {
		return "1 GPU"
	}
	return fmt.Sprint(count, " GPUs")
}
