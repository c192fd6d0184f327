package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"testing"
	"testing/synctest"
)

// runStalling runs trials in a guest that stalls so many times at each, and counts its boots.
func runStalling(t *testing.T, trials []trial, stalls map[int]int) (boots int, err error) {
	synctest.Test(t, func(t *testing.T) {
		c := campaign{order: order{Trials: trials}, earlier: results{}, path: filepath.Join(t.TempDir(), "r.json"), progress: io.Discard}
		err = c.outlastStalls(t.Context(), func(ctx context.Context, out io.Writer) error {
			boots++
			from, events := c.resumeAt(), json.NewEncoder(out)
			_ = events.Encode(event{Machine: "6.18"})
			for i := from; i < len(trials); i++ {
				if stalls[i] > 0 {
					stalls[i]--
					<-ctx.Done()
					return ctx.Err()
				}
				_ = events.Encode(event{Run: &run{trial: trials[i]}})
			}
			return nil
		})
		if err == nil && len(c.runs) != len(trials) {
			t.Errorf("%d runs of %d", len(c.runs), len(trials))
		}
	})
	return boots, err
}

func TestOnlyAStallWithoutStokerIsOutlasted(t *testing.T) {
	trials := mustPlan(t, decodeTwice)
	for stallAt, stalled := range trials {
		boots, err := runStalling(t, trials, map[int]int{stallAt: 1})
		if stalled.Contender == stoker {
			if !errors.Is(err, errStalled) || boots != 1 {
				t.Errorf("a stall under stoker gave %v after %d boots", err, boots)
			}
		} else if err != nil || boots != 2 {
			t.Errorf("a stall under %s gave %v after %d boots", stalled.Contender, err, boots)
		}
	}
}

func TestStallsAreCountedByRound(t *testing.T) {
	trials := mustPlan(t, decodeTwice)
	first, last := 0, len(trials)-1
	if boots, err := runStalling(t, trials, map[int]int{first: 2, last: 2}); err != nil || boots != 5 {
		t.Errorf("two stalls in each of two rounds gave %v after %d boots", err, boots)
	}
	if boots, err := runStalling(t, trials, map[int]int{last: 3}); !errors.Is(err, errStalled) || boots != 3 {
		t.Errorf("three stalls in one round gave %v after %d boots", err, boots)
	}
}
