package placement

import (
	"fmt"

	"stoker/internal/queue/request"
)

type resource uint8

const (
	resourceCPUs resource = iota + 1
	resourcePinnedCPUs
	resourceMemory
	resourceNodeMemory
	resourceNetwork
	resourceDisk
	resourceGPUs
	resourceUserGPUs
	resourceHostMemory
	resourceArray
	resourceGivingWay
)

// Wait is why a job does not start. It is put into words only when somebody asks.
type Wait struct {
	resource   resource
	need, free uint64
	// ahead is the earlier job for which what is free is kept; 0 if there is too little anyway.
	ahead uint64
	// stuck says that the end of every running job would not help.
	stuck bool
	// obstacle is what is wrong with a GPU that would have served.
	obstacle string
}

func (w Wait) String() string {
	need, free := request.Size(w.need), request.Size(w.free)
	var text string
	switch w.resource {
	case resourceCPUs:
		text = fmt.Sprintf("waiting for CPUs: needs %s, %s free", cores(w.need), cores(w.free))
	case resourcePinnedCPUs:
		text = "waiting for CPUs: those in its affinity are reserved"
	case resourceMemory:
		text = fmt.Sprintf("waiting for memory: needs %v, %v free", need, free)
	case resourceNodeMemory:
		text = fmt.Sprintf("waiting for memory on its NUMA node: needs %v, %v free", need, free)
	case resourceNetwork:
		text = fmt.Sprintf("waiting for network: needs %v a second, %v free", need, free)
	case resourceDisk:
		text = fmt.Sprintf("waiting for disk space: needs %v, %v free", need, free)
	case resourceGPUs:
		text = fmt.Sprintf("waiting for GPUs: needs %d, %d with room", w.need, w.free)
	case resourceUserGPUs:
		text = fmt.Sprintf("waiting for its user's other jobs: one user may hold %s", request.GPUs(int(w.free)))
	case resourceHostMemory:
		text = "waiting for memory: the node is short of it"
	case resourceArray:
		text = fmt.Sprintf("waiting for its array, which runs %d at a time", w.free)
	case resourceGivingWay:
		text = "waiting for preemptible jobs to give way"
	}
	switch {
	case w.ahead != 0:
		return fmt.Sprintf("%s, kept for job %d", text, w.ahead)
	case w.obstacle != "":
		return text + "; " + w.obstacle
	case w.stuck:
		return text + "; the queue's own jobs ending would not free enough"
	}
	return text
}
