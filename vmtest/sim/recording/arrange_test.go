package recording

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const ms = time.Millisecond

var first, second = thread{id: 1}, thread{id: 2}

func mustArrange(t rapid.TB, job *trace) *Recording {
	t.Helper()
	r, err := arrange(job)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// play returns the time of each round on a perfect host, whose work takes slowness times as long.
func play(r *Recording, rounds, slowness int) (lengths []time.Duration) {
	var now, drained time.Duration
	var ends []time.Duration
	for range rounds {
		start := now
		for _, row := range r.rows {
			now += row.Gap * time.Duration(slowness)
			if back := int(row.Back); back > 0 && back <= len(ends) {
				now = max(now, ends[len(ends)-back]+row.Beyond)
			}
			now += row.Host * time.Duration(slowness)
			if row.Kind.isQueued() {
				drained = max(drained, now) + row.GPU
				ends = append(ends, drained)
			}
		}
		lengths = append(lengths, now-start)
	}
	return lengths
}

func anyJob(t *rapid.T) *trace {
	var h host
	length := func(most int) time.Duration { return time.Duration(rapid.IntRange(0, most).Draw(t, "µs")) * us }
	h.launch(first, length(50_000))
	for range rapid.IntRange(1, 6).Draw(t, "steps") {
		h.step(func() {
			for range rapid.IntRange(0, 12).Draw(t, "actions") {
				by := thread{id: rapid.IntRange(1, 3).Draw(t, "thread")}
				switch h.work(length(3000)); rapid.IntRange(0, 5).Draw(t, "action") {
				case 0:
					h.read(by, 1<<rapid.IntRange(0, 24).Draw(t, "size"))
				case 1:
					h.call(by, kindEventSync, h.endOf(rapid.IntRange(1, 4).Draw(t, "back")), 3*us)
				case 2:
					h.layers(by, rapid.IntRange(1, 700).Draw(t, "launches"))
				case 3: // on another stream, overlapping the last call
					h.launch(by, 0)
					h.calls[len(h.calls)-1].start -= length(500)
					h.ops[len(h.ops)-1].span = span{h.now, h.now + length(500)}
				default:
					h.launch(by, length(20_000))
				}
			}
		})
	}
	if rapid.Bool().Draw(t, "unmarked") {
		h.marks = nil
	}
	return &h.trace
}

func TestAPerfectHostPlaysAnyJobAtItsRecordedSpeed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := mustArrange(t, anyJob(t))
		steps := 0
		for _, row := range r.rows {
			if min(row.Gap, row.Host, row.GPU) < 0 {
				t.Fatalf("negative time in %+v", row)
			}
			if row.Kind == kindStep {
				steps++
			}
		}
		if steps != r.Steps || r.WaitShare < 0 || r.WaitShare > 1 {
			t.Fatalf("%d steps of %d, and a share of %v", steps, r.Steps, r.WaitShare)
		}
		var total time.Duration
		const rounds = 400
		for _, length := range play(r, rounds, 1)[rounds/2:] {
			total += length
		}
		if speed := float64(r.Length) * rounds / 2 / float64(total); math.Abs(speed-1) > 0.01 {
			t.Fatalf("the speed is %.3f", speed)
		}
	})
}

func TestLoopsAndWaits(t *testing.T) {
	steps := func(h *host, n int, body func()) {
		for range n {
			h.step(body)
		}
	}
	for _, c := range []struct {
		name  string
		job   func(h *host)
		steps int
		share float64
	}{
		{"most steps only fill the queue", func(h *host) {
			steps(h, 16, func() {
				for range 100 {
					h.work(45 * us)
					h.launch(first, 200*us)
				}
			})
			h.call(first, kindContextSync, h.endOf(1), 0)
		}, 2, 0.75},
		{"a slow step parts two runs", func(h *host) {
			for _, work := range []time.Duration{30 * ms, 10 * ms, 10 * ms, 10 * ms, 20 * ms, 10 * ms} {
				h.step(func() { h.layers(first, 5); h.work(work) })
			}
		}, 3, 0},
		{"two slow steps make no cycle", func(h *host) {
			for _, work := range []time.Duration{18 * ms, 12 * ms, 13 * ms, 13 * ms, 16500 * us, 12 * ms} {
				h.step(func() { h.layers(first, 5); h.work(work) })
			}
		}, 3, 0},
		{"gradients accumulate over four steps, between slow ones", func(h *host) {
			h.step(func() { h.layers(first, 5); h.work(90 * ms) })
			for i := range 12 {
				h.step(func() {
					h.work(10 * ms)
					if h.launch(first, 0); i%4 == 3 {
						h.launch(first, 40*ms)
						h.read(first, 4)
					}
				})
			}
			h.step(func() { h.layers(first, 5); h.work(90 * ms) })
		}, 12, 0.5},
		{"a graph of many kernels, then a read", func(h *host) {
			steps(h, 2, func() {
				h.work(5 * ms)
				h.call(first, kindGraph, 0, 20*us)
				for range 15 {
					h.queue(operation{}, ms)
				}
				h.read(first, 8)
			})
		}, 2, 0.75},
		{"a large copy waits and then works", func(h *host) {
			h.launch(first, 2*ms)
			h.call(first, kindCopy, h.endOf(1), 6*ms)
			h.ops = append(h.ops, operation{span{h.endOf(1), h.now}, 2, 1 << 25, kindWrite, true})
		}, 1, 0.25},
		{"work from before the trace", func(h *host) {
			h.launch(first, 10*ms)
			h.calls[0].correlation = 9
			h.call(first, kindStreamSync, h.endOf(1), 0)
			h.work(10 * ms)
			h.launch(first, us)
		}, 1, 0.5},
		{"work that outlasts the trace", func(h *host) {
			h.launch(first, 9*ms)
			h.read(first, 4)
			h.work(ms)
			h.launch(first, time.Second)
		}, 1, 0.9},
		{"a late closing sync with nothing to wait for", func(h *host) {
			h.launch(first, 10*ms)
			h.read(first, 4)
			h.work(time.Second)
			h.call(first, kindContextSync, 0, 9*us)
		}, 1, 1},
		{"a polling loop", func(h *host) {
			h.launch(first, 8*ms)
			for h.now < h.endOf(1) {
				h.call(first, kindEventQuery, 0, 2*us)
			}
			h.work(2 * ms)
			h.launch(first, 0)
		}, 1, 0.8},
	} {
		var h host
		c.job(&h)
		r := mustArrange(t, &h.trace)
		if r.Steps != c.steps || math.Abs(r.WaitShare-c.share) > 0.03 {
			t.Errorf("%s: %d steps that wait %.2f, want %d and %.2f", c.name, r.Steps, r.WaitShare, c.steps, c.share)
		}
		if got := play(r, 40, 1)[39]; got != r.Length {
			t.Errorf("%s: a round takes %v, want %v", c.name, got, r.Length)
		}
	}
}

func TestAnyCallThatBlocksForTheGPUIsAWait(t *testing.T) {
	for _, name := range []string{"cudaStreamSynchronize", "cudaEventRecord", "cudaStreamWaitEvent", "cudaFreeHost", "cuMemFree_v2", "hipHostFree"} {
		var h host
		h.launch(first, 9*ms)
		h.call(first, kindOfCall(name), h.endOf(1), 0)
		h.calls[1].blockedAs = kindOfBlocked(name)
		h.work(ms)
		h.launch(first, 0)
		if r := mustArrange(t, &h.trace); math.Abs(r.WaitShare-0.9) > 0.03 {
			t.Errorf("%s: it waits %.2f, want 0.9", name, r.WaitShare)
		}
	}
}

func TestAnotherProcessAddsNoGPUWork(t *testing.T) {
	job := func(otherWork time.Duration) *Recording {
		var h host
		h.layers(first, 20)
		h.launch(thread{process: 1, id: 2}, otherWork)
		h.launch(first, 0)
		h.ops[len(h.ops)-1].span = span{h.now, h.now}
		h.work(20 * ms)
		h.call(first, kindEventQuery, 0, us)
		return mustArrange(t, &h.trace)
	}
	if alone, beside := job(0), job(10*ms); !slices.Equal(alone.rows, beside.rows) {
		t.Errorf("got %+v, want %+v", beside.rows, alone.rows)
	}
}

func TestASlowHostCostsNothingWhileTheQueueIsFull(t *testing.T) {
	var h host
	for range 6 {
		h.step(func() {
			for range 500 {
				h.work(20 * us)
				h.launch(first, 200*us)
			}
		})
	}
	r := mustArrange(t, &h.trace)
	if got := play(r, 9, 3)[8]; got != r.Length {
		t.Errorf("at a third of the speed a round takes %v, want %v", got, r.Length)
	}
	if got := play(r, 9, 20)[8]; got != 2*r.Length {
		t.Errorf("with twice the GPU's work a round takes %v, want %v", got, 2*r.Length)
	}
}

func TestThreads(t *testing.T) {
	watchdog, pinner := thread{id: 3}, thread{id: 4}
	var h host
	h.step(func() {
		h.layers(first, 100)
		h.launch(pinner, us)
		h.call(watchdog, kindEventQuery, 0, us)
		h.layers(first, 100)
		h.layers(second, 300)
		h.read(first, 4)
	})
	r := mustArrange(t, &h.trace)
	var turns []uint8
	for _, row := range r.rows {
		turns = append(turns, row.Thread)
	}
	if turns = slices.Compact(turns); !slices.Equal(turns, []uint8{0, 1, 0}) {
		t.Errorf("the threads take turns as %v", turns)
	}
	if len(r.watchers) != 1 || len(r.watchers[0]) != 1 || r.watchers[0][0].Gap != r.Length-us {
		t.Errorf("the watchers are %+v, want one that queries once in %v", r.watchers, r.Length)
	}
}

func TestBuiltInHasEachKindOfWait(t *testing.T) {
	r := BuiltIn()
	var launches, blocked, reads int
	for _, row := range r.rows {
		switch {
		case row.Kind == kindLaunch && row.Thread == 1 && row.Back > 1000:
			blocked++
		case row.Kind == kindLaunch:
			launches++
		case row.Kind == kindRead && row.Back > 0:
			reads++
		}
	}
	if launches < 2000*r.Steps || blocked == 0 || reads == 0 {
		t.Errorf("%d launches, %d that block the backward thread and %d reads that wait", launches, blocked, reads)
	}
}
