package rig

import (
	"errors"
	"os"
	"time"

	"stoker/internal/terminal"
	"stoker/vmtest"
	"stoker/vmtest/sim"
	"stoker/vmtest/sim/recording"
)

// A Replay is a recorded job that is ready to play.
type Replay struct {
	// Rows is the file that the simulated GPU plays.
	Rows string `json:"rows"`
	// Steps and Length are those of one loop of the recording.
	Steps     int           `json:"steps"`
	Length    time.Duration `json:"length_ns"`
	WaitShare float64       `json:"wait_share"`
	IsCUDA    bool          `json:"is_cuda"`
	// LeftOut counts the trace's steps that are not in the loop.
	LeftOut int `json:"left_out"`
}

// A Shelf is a temporary folder for replays, which guests can read.
type Shelf string

// NewShelf makes the folder.
func NewShelf() (Shelf, error) {
	if err := os.MkdirAll(vmtest.CacheDir(), 0o755); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(vmtest.CacheDir(), "replays-")
	return Shelf(dir), err
}

// Remove deletes the folder.
func (s Shelf) Remove() { _ = os.RemoveAll(string(s)) }

// Add prepares a profiler trace, or for an empty path the built-in job.
func (s Shelf) Add(trace string) (Replay, error) {
	r, err := load(trace)
	if err != nil {
		return Replay{}, errors.New(terminal.Escape(err.Error()))
	}
	file, err := os.CreateTemp(string(s), "")
	if err != nil {
		return Replay{}, err
	}
	return Replay{file.Name(), r.Steps, r.Length, r.WaitShare, r.IsCUDA, r.LeftOut}, errors.Join(file.Close(), r.Save(file.Name()))
}

func load(trace string) (*recording.Recording, error) {
	if trace == "" {
		return recording.BuiltIn(), nil
	}
	return recording.Load(trace)
}

// Start starts the job, with a driver that waits in one way.
func (r Replay) Start(way sim.Way) (*sim.Job, error) {
	return sim.Start(sim.Waiting(sim.Replay(r.Rows), way))
}

// Speed turns steps a second into a share of the recording's own speed.
func (r Replay) Speed(rate float64) float64 { return rate * r.Length.Seconds() / float64(r.Steps) }

// enoughSteps stand for a recording that is too long to watch whole.
const enoughSteps = 20

// Window returns the whole number of loops that is nearest to a duration, so
// that wherever it starts, long and short steps count as they do in the recording.
func (r Replay) Window(warmUp, duration time.Duration) Window {
	// The job has made steps already, so one whole step beside the neighbours will do.
	w := Window{WarmUp: warmUp, WarmUpSteps: 2, Duration: max(r.Length, duration.Round(r.Length))}
	if sample := max(duration, enoughSteps*r.Length/time.Duration(r.Steps)); 2*sample < r.Length {
		w.Duration = sample
	}
	return w
}
