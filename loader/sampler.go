package loader

import (
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// launchRest is how long launch probes stay off between windows. It must stay below the
// classifier's LAUNCH_REST_NS, and keeps a thread that only launches found within a second.
const launchRest = 800 * time.Millisecond

// windows tracks the periods in which launch probes are attached. A probe costs about a
// microsecond, which at 100,000 launches a second would be a tenth of the launcher. So a window
// stays open only until some thread has made a few dozen launches: for ever on an idle library.
type windows struct {
	last atomic.Uint32
	open sync.Map // window id to chan struct{}
}

// close asks for a window's probes to come off.
func (w *windows) close(id uint32) {
	if full, ok := w.open.LoadAndDelete(id); ok {
		close(full.(chan struct{}))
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
	stop, done chan struct{}
}

func (w *windows) sample(attach func(window uint32) (io.Closer, error)) (*sampler, error) {
	s := &sampler{windows: w, attach: attach, stop: make(chan struct{}), done: make(chan struct{})}
	first, err := s.openWindow()
	if err != nil {
		return nil, err
	}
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
		select {
		case <-time.After(launchRest):
		case <-s.stop:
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

func (s *sampler) Close() error {
	close(s.stop)
	<-s.done
	return nil
}
