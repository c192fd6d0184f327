package loader

import (
	"testing"

	"stoker/policy"
)

func TestEachReadingCountsOnce(t *testing.T) {
	value := senseProcess{Utilization: [3]int8{-1}}
	for i, step := range []struct {
		sample      uint32
		utilization int
		want        [3]int8
	}{
		{1, 90, [3]int8{90, 90, 90}}, // the first needs no confirming
		{2, 5, [3]int8{5, 90, 90}},
		{2, 5, [3]int8{5, 90, 90}},
		{3, 5, [3]int8{5, 5, 90}},
		{0, -1, [3]int8{-1, 5, 5}},
		{4, 50, [3]int8{50, 50, 50}},
	} {
		if value = encodeProcess(policy.Process{Sample: step.sample, Utilization: step.utilization}, value); value.Utilization != step.want {
			t.Errorf("step %d: got %v, want %v", i, value.Utilization, step.want)
		}
	}
}
