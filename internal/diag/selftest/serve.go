package selftest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"stoker/internal/diag/selftest/cuda"
)

const launchOnFullQueue = "cuLaunchKernel, queue full"

type action int

const (
	doOpen action = iota
	doCall
	doWait
	doFillQueue
	doTimeIdleCall
	doSteps
	doLoop
)

// order is what a child is to do. Each action reads the fields that it needs.
type order struct {
	Action  action
	Library string
	// Entry is an index of cuda.Probed.
	Entry    int
	Route    cuda.Route
	Duration time.Duration
	Nice     int
	// RunAhead leaves out each step's sync, so that the queue fills.
	RunAhead bool
	Threads  int
}

type reply struct {
	Error  string
	Driver Driver
	TID    uint32
	Absent bool
	Wait   Wait
	// Count is of launches or steps, which took Elapsed.
	Count             int
	Elapsed, InDriver time.Duration
}

// ServeChild obeys the self-test that started this process, until it hangs up.
func ServeChild() error {
	runtime.LockOSThread()                                            // A context, a role and a nice level each belong to a thread.
	_ = os.WriteFile("/proc/thread-self/comm", []byte("selftest"), 0) // Otherwise it is listed as "exe".
	orders, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.NewFile(replyFD, "replies"))
	for j := new(job); ; {
		var o order
		if err := orders.Decode(&o); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is for the self-test's own use: %w", ChildCommand, err)
		}
		r, err := j.obey(o)
		if err != nil {
			r.Error = err.Error()
		}
		if err := replies.Encode(r); err != nil {
			return err
		}
	}
}

// job is the child's use of the GPU.
type job struct {
	driver       *cuda.Driver
	launch, sync cuda.Function
	meter        meter
	// loops counts the busy threads of a child that stands in for neighbours.
	loops int
}

func (j *job) obey(o order) (reply, error) {
	switch o.Action {
	case doOpen:
		return j.open(o.Library)
	case doCall:
		f := j.driver.Find(cuda.Probed[o.Entry], o.Route)
		if !f.Exists() {
			return reply{Absent: true}, nil
		}
		return reply{}, f.Call(0)
	case doWait:
		return j.wait(cuda.Probed[o.Entry])
	case doFillQueue:
		return j.fillQueue()
	case doTimeIdleCall:
		return j.timeIdleCall()
	case doSteps:
		return j.steps(o)
	case doLoop:
		j.loop(o.Threads)
	}
	return reply{}, nil
}

func (j *job) open(library string) (r reply, err error) {
	if j.driver, err = cuda.Load(library); err != nil {
		return reply{Absent: true}, err
	}
	err = j.driver.Start()
	r = reply{Driver: Driver{j.driver.Path, j.driver.Version(), j.driver.Device()}, TID: uint32(unix.Gettid())}
	if err != nil {
		return r, err
	}
	j.meter = openMeter()
	j.launch, j.sync = j.driver.Find(cuda.Launch, cuda.Route{Lookup: true}), j.driver.Find(cuda.StreamSync, cuda.Route{Lookup: true})
	// The driver finishes loading a kernel at its first launch.
	return r, errors.Join(j.launch.Call(0), j.sync.Call(0))
}

// wait measures one call that is made behind a long kernel.
func (j *job) wait(e cuda.Entry) (r reply, err error) {
	const kernel, tries = 100 * time.Millisecond, 5
	f := j.driver.Find(e, cuda.Route{})
	if !f.Exists() {
		return reply{Absent: true}, nil
	}
	for range tries {
		launched := time.Now()
		if err := errors.Join(j.launch.Call(kernel), j.driver.Find(cuda.Record, cuda.Route{}).Call(0)); err != nil {
			return r, err
		}
		from := j.meter.read()
		err = f.Call(0)
		r.Wait = j.meter.read().since(from, e.Symbol)
		if time.Since(launched) < kernel/2 {
			r.Wait.Way = NoWait
		}
		// A call that came when the kernel was nearly over says nothing of how it waits.
		if err = errors.Join(err, j.sync.Call(0)); err != nil || from.at.Sub(launched) < kernel/2 {
			return r, err
		}
	}
	return reply{}, fmt.Errorf("%s could not be called within %v of a launch: the machine is too busy", e.Symbol, kernel/2)
}

// fillQueue launches behind a long kernel, and finds the launch that had to wait for it.
func (j *job) fillQueue() (r reply, err error) {
	// Below the seconds after which a display's watchdog ends a kernel.
	const kernel, maxDepth = 1500 * time.Millisecond, 1 << 16
	launched := time.Now()
	if err := j.launch.Call(kernel); err != nil {
		return r, err
	}
	for n := 1; n <= maxDepth && err == nil; n++ {
		from := j.meter.read()
		err = j.launch.Call(0)
		// A launch that only lost its CPU for a time ends before the kernel does.
		if time.Since(launched) > kernel*19/20 {
			if time.Since(from.at) > kernel/30 {
				r.Count, r.Wait = n, j.meter.read().since(from, launchOnFullQueue)
			}
			break
		}
	}
	return r, errors.Join(err, j.sync.Call(0))
}

// timeIdleCall returns the median of some batches. They are few enough to stay within the budget,
// past which the probes do less.
func (j *job) timeIdleCall() (r reply, err error) {
	const calls = 20
	idle, batches := j.driver.Find(cuda.Idle, cuda.Route{}), make([]time.Duration, 11)
	for i := range batches {
		began := time.Now()
		for range calls {
			err = errors.Join(err, idle.Call(0))
		}
		batches[i] = time.Since(began) / calls
	}
	slices.Sort(batches)
	return reply{Elapsed: batches[len(batches)/2]}, err
}

// steps runs a job that prepares on the CPU, launches, and waits for the GPU.
func (j *job) steps(o order) (r reply, err error) {
	const preparation, launches = 2 * time.Millisecond, 16
	kernel := 500 * time.Microsecond
	if o.RunAhead {
		// The GPU now sets the pace. A length that divided the tick would have every sample meet the
		// same part of a kernel, and a launch has to wait through three samples to prove anything.
		kernel = 1370 * time.Microsecond
	}
	if o.Nice != 0 {
		before, _ := unix.Getpriority(unix.PRIO_PROCESS, 0) // It cannot fail for the caller, and gives 20 less the level.
		if err := unix.Setpriority(unix.PRIO_PROCESS, 0, o.Nice); err != nil {
			return r, fmt.Errorf("set nice %d: %w", o.Nice, err)
		}
		defer func() { err = errors.Join(err, unix.Setpriority(unix.PRIO_PROCESS, 0, 20-before)) }()
	}
	began := time.Now()
	for ; r.Elapsed < o.Duration && err == nil; r.Count++ {
		work(preparation)
		entered := time.Now()
		for range launches {
			err = errors.Join(err, j.launch.Call(kernel))
		}
		if !o.RunAhead {
			err = errors.Join(err, j.sync.Call(0))
		}
		r.Elapsed, r.InDriver = time.Since(began), r.InDriver+time.Since(entered)
	}
	return r, err
}

// work uses that much CPU time. Reading that clock enters the scheduler, so it spins on the other.
func work(length time.Duration) {
	for goal := cpuTime() + length; length > 0; length = goal - cpuTime() {
		for began := time.Now(); time.Since(began) < length; { //nolint:revive // The loop is the work.
		}
	}
}

// loop starts busy threads up to a number, and leaves the runtime one more to notice that the parent has gone.
func (j *job) loop(threads int) {
	runtime.GOMAXPROCS(threads + 1)
	for ; j.loops < threads; j.loops++ {
		go func() {
			for { //nolint:revive,staticcheck // The loop is the work.
			}
		}()
	}
}
