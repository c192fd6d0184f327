package loader

import (
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// launchRest is the least time that launch probes stay off between windows. It must stay below
	// the classifier's LAUNCH_REST_NS, and keeps a thread that only launches found within a second.
	launchRest = 800 * time.Millisecond
	// longestRest finds the threads that cannot ask for a window, as those of a process that
	// mapped libcuda before stoker started.
	longestRest = 30 * time.Second
)

// windows tracks the periods in which launch probes are attached. A probe costs about a
// microsecond, which at 100,000 launches a second would be a tenth of the launcher. So a window
// stays open only until some thread has made a few dozen launches: for ever on an idle library.
// The next one opens when a thread that might be a launcher asks for it.
type windows struct {
	samplers sync.Map // *sampler to nothing
	last     atomic.Uint32
	open     sync.Map // window id to chan struct{}
}

// close asks for a window's probes to come off.
func (w *windows) close(id uint32) {
	if full, ok := w.open.LoadAndDelete(id); ok {
		close(full.(chan struct{}))
	}
}

// want asks for a window on every library.
func (w *windows) want() {
	for s := range w.samplers.Range {
		select {
		case s.(*sampler).wanted <- struct{}{}:
		default:
		}
	}
}

type window struct {
	id     uint32
	full   chan struct{}
	probes io.Closer
}

// sampler opens one window after another on one library.
type sampler struct {
	windows    *windows
	attach     func(window uint32) (io.Closer, error)
	wanted     chan struct{}
	stop, done chan struct{}
}

func (w *windows) sample(attach func(window uint32) (io.Closer, error)) (*sampler, error) {
	s := &sampler{windows: w, attach: attach, wanted: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	first, err := s.openWindow()
	if err != nil {
		return nil, err
	}
	w.samplers.Store(s, nil)
	go s.run(first)
	return s, nil
}

func (s *sampler) openWindow() (w window, err error) {
	w = window{id: s.windows.last.Add(1), full: make(chan struct{})}
	s.windows.open.Store(w.id, w.full)
	if w.probes, err = s.attach(w.id); err != nil {
		s.windows.close(w.id)
		w.probes = &closers{}
	}
	return w, err
}

func (s *sampler) run(w window) {
	defer close(s.done)
	for {
		select {
		case <-w.full:
		case <-s.stop:
			s.windows.close(w.id)
		}
		err := w.probes.Close()
		if !s.rest() {
			return
		}
		if err == nil {
			w, err = s.openWindow()
		}
		if err != nil {
			slog.Debug("sampling launches", "error", err)
		}
	}
}

// rest waits until the next window is due, and returns false if the sampler is closed first.
func (s *sampler) rest() bool {
	select {
	case <-time.After(launchRest):
	case <-s.stop:
		return false
	}
	select {
	case <-s.wanted:
	case <-time.After(longestRest - launchRest):
	case <-s.stop:
		return false
	}
	return true
}

func (s *sampler) Close() error {
	s.windows.samplers.Delete(s)
	close(s.stop)
	<-s.done
	return nil
}
