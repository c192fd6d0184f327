// Package wake paces goroutines that work when events call for it.
package wake

import (
	"context"
	"time"
)

// Bell wakes one goroutine. Rings that come while it is busy count as one.
type Bell chan struct{}

// NewBell returns a bell that has not been rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Beat paces what no event calls for.
const Beat = 5 * time.Second

var started = time.Now()

// Until returns the time to the next multiple of interval on a clock that the whole process shares.
// Waking the runtime costs more than most periodic work, so it should all fall on one moment.
func Until(interval time.Duration) time.Duration { return interval - time.Since(started)%interval }

// Sleep reports whether the whole time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Rest follows work that users can cause as often as they like, and holds it to a fifth of the
// time. On a busy machine most of the time since began was waiting for a CPU, hence the limit.
func Rest(ctx context.Context, began time.Time) {
	if d := restAfter(began, longestRest); d > 4*time.Millisecond {
		Sleep(ctx, d)
	}
}

const longestRest = 200 * time.Millisecond

func restAfter(began time.Time, longest time.Duration) time.Duration {
	return min(4*time.Since(began), longest)
}

// Gate admits one piece of work at a time, with a [Rest] after each that only the next one waits for.
type Gate struct {
	inside chan struct{}
	// LongestRest is to be raised for work that really takes seconds of CPU time.
	LongestRest time.Duration
}

// NewGate returns an open gate.
func NewGate() Gate { return Gate{make(chan struct{}, 1), longestRest} }

// Enter waits for a turn, which lasts until done is called.
func (g Gate) Enter(ctx context.Context) (done func(), err error) {
	select {
	case g.inside <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	began := time.Now()
	return func() { time.AfterFunc(restAfter(began, g.LongestRest), func() { <-g.inside }) }, nil
}
