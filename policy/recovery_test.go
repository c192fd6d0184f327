package policy

import (
	"math"
	"testing"
	"time"
)

func TestBackOff(t *testing.T) {
	for failures, seconds := range map[int]int{0: 1, 1: 1, 2: 2, 5: 16, 6: 30, 64: 30, math.MaxInt: 30} {
		if got := BackOff(failures); got != time.Duration(seconds)*time.Second {
			t.Errorf("after %d failures: %v", failures, got)
		}
	}
}

func TestThreeEjectionsInAnHourAreTooMany(t *testing.T) {
	var recent Ejections
	for _, step := range []struct {
		minute  int
		tooMany bool
	}{{0, false}, {30, false}, {60, false}, {89, true}, {200, false}} {
		if recent = recent.Add(time.Unix(0, 0).Add(time.Duration(step.minute) * time.Minute)); recent.TooMany() != step.tooMany {
			t.Errorf("at minute %d: %v", step.minute, recent)
		}
	}
}
