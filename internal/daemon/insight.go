package daemon

import (
	"context"
	"errors"
	"sync"

	"stoker/internal/control"
	"stoker/internal/watch"
	"stoker/policy"
	"stoker/policy/comparison"
)

func (d *daemon) insightRoutes(server *control.Server) {
	watcher := &watch.Watcher{
		Engine: d.engine, Tasks: d.eachTask,
		Reading:    func() *policy.Reading { return d.gpus.Snapshot().Reading },
		Scheduling: func() bool { return d.scheduler.published.Load().attached },
	}
	control.Why.Handle(server, watcher.Why)
	control.Trace.Handle(server, watcher.Trace)

	var comparing sync.Mutex
	// The daemon runs the whole comparison, so the mode comes back however the caller ends.
	control.Compare.Handle(server, func(ctx context.Context, request control.CompareRequest, send func(comparison.Sample) error) error {
		if !comparing.TryLock() {
			return errors.New(`another "stoker compare" is running; wait for it to end`)
		}
		defer comparing.Unlock()
		trial, err := d.scheduler.beginTrial()
		if err != nil {
			return err
		}
		return errors.Join(watcher.Compare(ctx, request, trial, send), trial.end())
	})
}
