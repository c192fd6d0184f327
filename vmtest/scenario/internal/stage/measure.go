package stage

import (
	"fmt"
	"testing"
	"time"

	"stoker/vmtest"
	"stoker/vmtest/sim"
)

// A Clock reads a total that grows, such as someone's CPU time.
type Clock func() time.Duration

// Wall is the Clock of elapsed time.
var Wall Clock = sim.Now

// CPU returns the Clock of the jobs' CPU time.
func CPU(t *testing.T, jobs ...*sim.Job) Clock {
	return func() (sum time.Duration) {
		t.Helper()
		for _, job := range jobs {
			used, err := job.CPUTime()
			if err != nil {
				t.Fatal(err)
			}
			sum += used
		}
		return sum
	}
}

// GPUWait returns the Clock of the time that a thread has waited for its GPU.
func GPUWait(t *testing.T, tid int) Clock {
	return func() time.Duration { return time.Duration(Tasks(t)[tid].GPUWaitNs) }
}

// Ratio returns a measurement: how much a grows in a window, for each unit that b does.
func Ratio(a, b Clock) func(window time.Duration) float64 {
	return func(window time.Duration) float64 {
		a0, b0 := a(), b()
		time.Sleep(window)
		return float64(a()-a0) / float64(b()-b0)
	}
}

// Growth returns how much a metric grows while during runs.
func Growth(t *testing.T, during func(), name string, labels ...string) float64 {
	t.Helper()
	before := vmtest.Metrics(t).Value(name, labels...)
	during()
	return vmtest.Metrics(t).Value(name, labels...) - before
}

// Fraction returns the part of the looks that hit. It looks every 13 ms, which shares no short
// period with the tick, for a window and at least 15 times, however slow a look is.
func Fraction(window time.Duration, look func(count func(hit bool))) float64 {
	var hits, samples float64
	for n, end := 0, time.Now().Add(window); n < 15 || time.Now().Before(end); n++ {
		look(func(hit bool) {
			if samples++; hit {
				hits++
			}
		})
		time.Sleep(13 * time.Millisecond)
	}
	return hits / samples
}

// Settle waits for the second within which docs/fairness.md says that shares and quotas apply.
func Settle() { time.Sleep(time.Second) }

// AwaitSteps waits until a job has made n more steps.
func AwaitSteps(t *testing.T, job *sim.Job, n int) {
	t.Helper()
	goal := job.Count() + n
	vmtest.Eventually(t, fmt.Sprintf("the job to make %d steps", n), func() bool { return job.Count() >= goal })
}
