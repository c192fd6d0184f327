package loader

import (
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// fakeProbes holds the window that is attached, or 0.
type fakeProbes struct {
	window  atomic.Uint32
	refuses atomic.Bool
}

func (p *fakeProbes) attach(window uint32) (io.Closer, error) {
	if p.refuses.Load() {
		return nil, errors.New("refused")
	}
	p.window.Store(window)
	return p, nil
}

func (p *fakeProbes) Close() error {
	p.window.Store(0)
	return nil
}

func TestSampler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			all    windows
			probes fakeProbes
		)
		expect := func(after time.Duration, window uint32, why string) {
			t.Helper()
			time.Sleep(after)
			if synctest.Wait(); probes.window.Load() != window {
				t.Errorf("%s: window %d is attached, want %d", why, probes.window.Load(), window)
			}
		}
		s, err := all.sample(probes.attach)
		if err != nil {
			t.Fatal(err)
		}
		expect(time.Hour, 1, "an idle library keeps its probes")
		all.close(1)
		all.want()
		expect(launchRest-1, 0, "a full window is followed by a rest")
		expect(1, 2, "and then by the window that was asked for")
		all.close(1)
		expect(0, 2, "late news of the old window leaves the new one open")

		probes.refuses.Store(true)
		all.close(2)
		expect(longestRest, 0, "the kernel refuses")
		probes.refuses.Store(false)
		expect(longestRest-1, 0, "nobody asks")
		expect(1, 4, "a refusal is not the end, nor is silence")

		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		expect(time.Hour, 0, "closed")
		for id := range all.open.Range {
			t.Errorf("window %d is left open", id)
		}
	})
}
