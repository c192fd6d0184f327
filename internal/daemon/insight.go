package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"

	"stoker/internal/control"
	"stoker/internal/watch"
	"stoker/loader"
	"stoker/policy"
	"stoker/policy/comparison"
)

func (d *daemon) insightRoutes(server *control.Server) {
	watcher := &watch.Watcher{
		Engine: d.engine, Tasks: d.eachTask,
		Reading:    func() *policy.Reading { return d.gpus.Snapshot().Reading },
		Scheduling: func() bool { return d.scheduler.published.Load().attached },
	}
	control.GetOverview.Handle(server, d.overview)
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
		err = watcher.Compare(ctx, request, trial, send)
		if server.IsStopping() {
			return err // The engine is being closed, and must not be given a scheduler now.
		}
		return errors.Join(err, trial.end())
	})
}

func (d *daemon) overview(ctx context.Context, none control.None) (control.Overview, error) {
	status, statusErr := d.getStatus(ctx, none)
	tasks, tasksErr := d.listTasks(ctx, control.TasksRequest{})
	tasksAt := loader.Now()
	stats, statsErr := d.engine.Stats()
	o := control.Overview{StatsAt: loader.Now(), TasksAt: tasksAt, Status: status, Stats: stats, Tasks: tasks}
	visible := map[uint32]bool{}
	for _, task := range tasks {
		visible[task.PID] = true
	}
	if reading := d.gpus.Snapshot().Reading; reading != nil {
		for _, device := range reading.Devices {
			device.Clients = slices.DeleteFunc(slices.Clone(device.Clients), func(c policy.Client) bool { return !visible[c.PID] })
			o.Devices = append(o.Devices, device)
		}
	}
	return o, errors.Join(statusErr, tasksErr, statsErr)
}

// SavedMode returns the mode that outranks the configuration's at the next start, or nil, and the file that holds it.
func SavedMode() (mode *policy.Mode, file string, err error) {
	choice, err := loadModeChoice(stateDir, false, policy.ModeObserve)
	if err == nil && choice.saved != nil {
		mode = &choice.saved.Mode
	}
	return mode, choice.path, err
}
