package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// maxStalls is for one round.
	maxStalls = 3
	// longPatience covers a boot, and the slowest of the made-up workloads.
	longPatience = 10 * time.Minute
	patience     = 90 * time.Second
)

var errStalled = errors.New("the guest has stalled")

// A booter runs the guest's side, and writes its events to out.
type booter func(ctx context.Context, out io.Writer) error

// outlastStalls boots again after a stall under the kernel's scheduler, which a job that yields at
// nice -20 can cause. One with stoker running is a failure.
func (c *campaign) outlastStalls(ctx context.Context, boot booter) error {
	stalls := map[int]int{}
	for {
		err := c.bootOnce(ctx, boot)
		if !errors.Is(err, errStalled) {
			return err
		}
		t := c.next()
		err = fmt.Errorf("%s under %s: %w", t.Workload, t.Contender, err)
		stalls[c.resumeAt()]++
		if t.runsStoker() || stalls[c.resumeAt()] == maxStalls {
			return err
		}
		_, _ = fmt.Fprintf(c.progress, "%v; booting again\n", err)
	}
}

func (c *campaign) bootOnce(ctx context.Context, boot booter) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(longPatience, func() { cancel(errStalled) })
	defer watchdog.Stop()

	output, input := io.Pipe()
	followed := make(chan error, 1)
	go func() {
		err := c.follow(output, func() { watchdog.Reset(c.patience(c.next())) })
		_ = output.CloseWithError(err)
		followed <- err
	}()
	err := boot(ctx, input)
	_ = input.Close()
	if err = errors.Join(err, <-followed); errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	return err
}

// next is the trial that the guest is at.
func (c *campaign) next() trial { return c.order.Trials[min(len(c.runs), len(c.order.Trials)-1)] }

func (c *campaign) patience(t trial) time.Duration {
	if t.Section == daemonSection || t.Workload == "pytorch" {
		return longPatience + 10*c.order.Duration
	}
	if t.Section != recordedSection {
		return patience + 20*(c.order.WarmUp+c.order.Duration)
	}
	w := c.order.Recordings[t.Workload].Window(c.order.WarmUp, c.order.Duration)
	return 30*time.Second + 10*(w.WarmUp+w.Duration)
}
