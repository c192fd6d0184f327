package sim

import (
	"testing"
	"time"
)

const ms = time.Millisecond

func backToBack(lengths ...time.Duration) []Step {
	var steps []Step
	var at time.Duration
	for _, length := range lengths {
		steps = append(steps, Step{at, at + length})
		at += length
	}
	return steps
}

func TestSummarize(t *testing.T) {
	mostlyFast := make([]time.Duration, 200)
	for i := range mostlyFast {
		mostlyFast[i] = 4 * ms
	}
	mostlyFast[10], mostlyFast[20], mostlyFast[30] = 100*ms, 62*ms, 50*ms

	for _, c := range []struct {
		name     string
		steps    []Step
		from, to time.Duration
		want     Result
	}{
		{"no steps", nil, 0, time.Second, Result{}},
		{"edges count in part", backToBack(500*ms, 500*ms, 1000*ms), 250 * ms, 1250 * ms, Result{1.75, 1000 * ms}},
		{"steps outside are left out", backToBack(2000*ms, 500*ms, 3000*ms), 2000 * ms, 2500 * ms, Result{2, 500 * ms}},
		{"p99 of 200 is the third worst", backToBack(mostlyFast...), 0, time.Second, Result{200, 50 * ms}},
		{"processes add up", append(backToBack(time.Second), backToBack(time.Second)...), 0, time.Second, Result{2, time.Second}},
	} {
		if got := summarize(c.steps, c.from, c.to); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}
