// Package record is the flight recorder's format, and its files.
package record

// Version is the format of what follows. It is in each file's name. Times are in milliseconds since
// 1970, and lengths in milliseconds.
const Version = 1

// Entry is about a minute of one job. It stands alone, so a damaged one spoils no other.
type Entry struct {
	Job Job `json:"job"`
	// Segments are in order, and there is at least one.
	Segments []Segment `json:"slices"`
	Stalls   []Stall   `json:"stalls,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
}

// Job is a process that drives a GPU.
type Job struct {
	PID uint32 `json:"pid"`
	// Born, in nanoseconds since the machine started, tells it from another of the same id.
	Born     int64  `json:"born"`
	Parent   uint32 `json:"parent"`
	UID      uint32 `json:"uid"`
	Comm     string `json:"comm"`
	Workload string `json:"workload,omitempty"`
	// Submitted and Name are those of its job in the queue.
	Submitted uint64 `json:"submitted,omitempty"`
	Name      string `json:"name,omitempty"`
	GPUs      []int  `json:"gpus,omitempty"`
}

// Segment is some seconds of a job.
type Segment struct {
	At     int64 `json:"at"`
	Length int64 `json:"ms"`
	// Spent is the launcher's time: running, sync, cpu-wait, throttled, lent, loader-wait, io-wait and asleep.
	Spent [8]int64 `json:"spent"`
	// Lost is what each of its GPUs lost, by cause. A stall that is recognised late is charged then,
	// so this can exceed the length.
	Lost map[string]int64 `json:"lost,omitempty"`
	// Stalls counts those that ended in it.
	Stalls int `json:"stalls,omitempty"`
}

// Stall is a gap in a job's progress. One that goes on is in several entries, with the same At.
type Stall struct {
	At       int64  `json:"at"`
	Length   int64  `json:"ms"`
	Lost     int64  `json:"lost"`
	Cause    string `json:"cause"`
	Activity string `json:"activity"`
	SleptIn  string `json:"slept_in,omitempty"`
	Rival    *Rival `json:"rival,omitempty"`
	// Ranks are the processes that began it.
	Ranks     []uint32 `json:"ranks,omitempty"`
	IsOngoing bool     `json:"ongoing,omitempty"`
}

// Rival is the process that had the CPU.
type Rival struct {
	PID  uint32 `json:"pid"`
	UID  uint32 `json:"uid"`
	Comm string `json:"comm"`
}

// Finding is an example of a cause, in words.
type Finding struct {
	At    int64  `json:"at"`
	Cause string `json:"cause"`
	// Weight says how telling it is: the time lost in it.
	Weight int64 `json:"weight"`
	// Evidence is for the job's owner. ForRoot is there if root may see more.
	Evidence string `json:"evidence"`
	ForRoot  string `json:"for_root,omitempty"`
	Advice   string `json:"advice"`
}
