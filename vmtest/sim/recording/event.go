package recording

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// An event is one element of traceEvents.
type event struct {
	Ph, Cat, Name     string
	Pid, Tid, Ts, Dur scalar
	Args              struct{ Correlation, Bytes scalar }
}

// A scalar is a number or a string: versions of the profiler differ on which.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	*s = scalar(strings.Trim(string(text), `" `))
	return nil
}

// count returns 0 for anything but a positive whole number.
func (s scalar) count() uint64 {
	n, err := strconv.ParseUint(strings.TrimSuffix(string(s), ".0"), 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// microseconds accepts times that can be added and subtracted without overflow.
func (s scalar) microseconds(field string) (time.Duration, error) {
	us, err := strconv.ParseFloat(string(s), 64)
	if err != nil || !(math.Abs(us) < 3e15) {
		return 0, fmt.Errorf("its %q is %.40q, not a time in microseconds", field, s)
	}
	whole, part := math.Modf(us)
	return time.Duration(whole)*time.Microsecond + time.Duration(math.Round(part*1000)), nil
}

type span struct{ start, end time.Duration }

func (s span) length() time.Duration { return s.end - s.start }

func (e *event) span() (span, error) {
	start, err := e.Ts.microseconds("ts")
	if err != nil {
		return span{}, err
	}
	length, err := e.Dur.microseconds("dur")
	// The profiler gives -1 to what was still going on when it stopped.
	return span{start, start + max(length, 0)}, err
}

// A thread is numbered in order of appearance, and so is its process.
type thread struct{ process, id int }

// A call is one that the host made to the runtime or the driver.
type call struct {
	span
	thread      thread
	correlation uint64
	kind        kind
	isDriver    bool
	// blockedAs is how a call of no interest is played if it lasts as long as a wait.
	blockedAs kind
	// isBlocking is set for a copy that is done when the call returns.
	isBlocking bool
	// op covers all of the call's GPU operations, if hasOp.
	hasOp bool
	op    operation
}

// An operation is work that the GPU did.
type operation struct {
	span
	correlation, bytes uint64
	kind               kind
	isPageable         bool
}

// A mark is a step, as the host saw it.
type mark struct {
	span
	process int
	number  uint64
}

// A trace is the events that matter, in the file's order.
type trace struct {
	calls []call
	ops   []operation
	marks []mark
	isHIP bool
	ids   map[scalar]int
}

func (t *trace) size() int { return len(t.calls) + len(t.ops) + len(t.marks) }

func (t *trace) id(s scalar) int {
	if t.ids == nil {
		t.ids = map[scalar]int{}
	}
	s = s[:min(len(s), 64)]
	id, ok := t.ids[s]
	if !ok {
		id = len(t.ids)
		t.ids[scalar(strings.Clone(string(s)))] = id
	}
	return id
}

func (t *trace) add(e *event) error {
	if e.Ph != "X" {
		return nil
	}
	s, err := e.span()
	switch category := strings.ToLower(e.Cat); category {
	case "cuda_runtime", "runtime", "cuda_driver", "driver", "hip_runtime":
		t.isHIP = t.isHIP || strings.HasPrefix(e.Name, "hip")
		t.calls = append(t.calls, call{
			span: s, thread: thread{t.id(e.Pid), t.id(e.Tid)}, correlation: e.Args.Correlation.count(),
			kind: kindOfCall(e.Name), blockedAs: kindOfBlocked(e.Name), isDriver: strings.HasSuffix(category, "driver"),
			isBlocking: strings.Contains(e.Name, "Memcpy") && !strings.Contains(e.Name, "Async"),
		})
	case "kernel", "gpu_memcpy", "memcpy", "gpu_memset", "memset":
		op := operation{span: s, correlation: e.Args.Correlation.count(), bytes: e.Args.Bytes.count()}
		if strings.HasSuffix(category, "memcpy") {
			op.kind, op.isPageable = kindOfCopy(e.Name), strings.Contains(e.Name, "Pageable")
		}
		t.ops = append(t.ops, op)
	default:
		// The GPU's side repeats each mark, later and once for each stream.
		number, isMark := strings.CutPrefix(e.Name, "ProfilerStep#")
		if !isMark || strings.HasPrefix(category, "gpu_") {
			return nil
		}
		t.marks = append(t.marks, mark{s, t.id(e.Pid), scalar(number).count()})
	}
	return err
}

// The first word that a call's name contains gives its kind, in CUDA's two interfaces and in HIP.
var callWords = []struct {
	word string
	kind kind
}{
	{"GraphLaunch", kindGraph},
	{"Graph", kindOther},
	{"Launch", kindLaunch},
	{"Memset", kindMemset},
	{"StreamSynchronize", kindStreamSync},
	{"EventSynchronize", kindEventSync},
	{"Synchronize", kindContextSync},
	{"EventQuery", kindEventQuery},
	{"StreamQuery", kindStreamQuery},
}

func kindOfCall(name string) kind {
	for _, c := range callWords {
		if strings.Contains(name, c.word) {
			return c.kind
		}
	}
	switch {
	case strings.Contains(name, "Memcpy"):
		return kindOfCopy(name)
	case name == "cudaFree" || name == "hipFree": // They first wait for the device.
		return kindContextSync
	}
	return kindOther
}

func kindOfBlocked(name string) kind {
	switch {
	case strings.Contains(name, "EventRecord"), strings.Contains(name, "WaitEvent"): // They need room in the queue.
		return kindLaunch
	case strings.HasSuffix(name, "FreeHost"), strings.HasSuffix(name, "HostFree"), strings.HasPrefix(name, "cuMemFree_"):
		return kindContextSync
	}
	return kindOther
}

func kindOfCopy(name string) kind {
	switch {
	case strings.Contains(name, "DtoH"), strings.Contains(name, "DeviceToHost"):
		return kindRead
	case strings.Contains(name, "HtoD"), strings.Contains(name, "HostToDevice"):
		return kindWrite
	}
	return kindCopy
}
