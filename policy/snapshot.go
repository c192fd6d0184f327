package policy

import "time"

// Task is one thread as the classifier sees it. The TaskUpdate fields hold the measured
// values with any overrides applied, and are nil when unknown.
type Task struct {
	TID   uint32 `json:"tid"`
	PID   uint32 `json:"pid"`
	UID   uint32 `json:"uid"`
	Comm  string `json:"comm"`
	Role  Role   `json:"role"`
	Phase Phase  `json:"phase"`
	Class Class  `json:"class"`
	// Job is the process whose GPU work the thread serves; 0 outside a job.
	Job uint32 `json:"job"`
	TaskUpdate

	// Totals since stoker first saw the thread.
	Syncs      uint64 `json:"syncs"`
	SyncNs     uint64 `json:"sync_ns"`
	CPUNs      uint64 `json:"cpu_ns"`
	RunqueueNs uint64 `json:"runqueue_wait_ns"`
	LentNs     uint64 `json:"lent_ns"`
	// GPUWaitNs is all waits for the GPU, while Syncs and SyncNs are only those that probes saw.
	GPUWaitNs uint64 `json:"gpu_wait_ns"`
	// WorkNs is a launcher's CPU time outside the driver and outside any wait, as samples show it.
	// In a job that does the same each step, it grows in proportion to the steps.
	WorkNs uint64 `json:"work_ns"`
	// IsSampled says that its process's waits are only sampled now, so that Syncs leaves some out.
	IsSampled bool `json:"sampled"`
}

// Probe is a kind of library entry point.
type Probe uint8

// The kinds of entry point, numbered as in the BPF maps.
const (
	ProbeLaunch Probe = iota
	ProbeSync
	ProbeCopy
	ProbeCollective
	ProbeProxy
	ProbeQuery
	NumProbes
)

func (p Probe) String() string {
	return nameOf([]string{"launch", "sync", "copy", "collective", "proxy", "query"}, p)
}

// NumWaitBuckets is the length of a WaitHistogram, the unbounded last bucket included.
const NumWaitBuckets = 12

// WaitBucketBound returns the upper bound of bucket i: 4.096 µs, then four times the one before.
func WaitBucketBound(i int) time.Duration { return 4096 << (2 * i) }

// WaitHistogram counts waits for a CPU. Its buckets are not cumulative.
type WaitHistogram struct {
	Buckets [NumWaitBuckets]uint64
	Sum     time.Duration
}

// Stats are the kernel side's totals since it was loaded, summed over CPUs.
type Stats struct {
	// Waits leaves out time that a thread lent or spent throttled.
	Waits [NumRoles]WaitHistogram
	// Runtime is CPU time used, and Preemptions counts CPUs taken, by threads of each role.
	Runtime     [NumRoles]time.Duration
	Preemptions [NumRoles]uint64
	// PhaseTime is thread time in each phase, and PhaseEntries counts transitions into it.
	PhaseTime    [NumPhases]time.Duration
	PhaseEntries [NumPhases]uint64
	ProbeHits    [NumProbes]uint64

	// Syncs and SyncTime are of the waits that probes saw. GPUWait includes the sampled ones.
	Syncs             uint64
	SyncTime, GPUWait time.Duration

	// Lends counts the times a waiting thread gave up its CPU, LentTime is for how long,
	// and LateLends counts syncs that had ended before their thread was back.
	Lends, LateLends uint64
	LentTime         time.Duration
	// Handoffs counts yields that passed the CPU to another thread.
	Handoffs uint64
	// FloorSlices counts slices whose weight the floor had raised, Rescues those given to end a long wait.
	FloorSlices, Rescues uint64

	// Throttles counts threads held back by cpu.max, ThrottledTime is their summed wait, and
	// ThrottleOverrides counts those run on credit to stay clear of the kernel's watchdog.
	Throttles, ThrottleOverrides uint64
	ThrottledTime                time.Duration

	// TableOverflows counts entries that found no room in a map, DroppedEvents those that
	// found none in the event buffer.
	TableOverflows, DroppedEvents uint64
}

// CgroupThrottling is what cpu.max has cost one cgroup.
type CgroupThrottling struct {
	// ID is the cgroup's id: the inode number of its directory.
	ID        uint64
	Throttles uint64
	Time      time.Duration
}
