package recording

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"time"
)

const (
	// A longer call, made while the GPU has work, is a wait.
	shortestWait = 100 * time.Microsecond
	// Queries that follow closely for this long are a polling loop. PyTorch's
	// allocator makes bursts of them too, but short ones.
	shortestPoll = time.Millisecond
)

// A timeline is one process's calls, with the GPU as a single queue.
type timeline struct {
	// calls are those of the threads that give the GPU work or wait for it, in order of their ends.
	calls []call
	// drained[i] is when the GPU had done all that was queued before calls[i].
	// It has one more element, for the end.
	drained []time.Duration
	// queries are the calls of all other threads.
	queries []call
	// steps touch each other.
	steps []span
}

func newTimeline(t *trace) (*timeline, error) {
	const profileGPU = "profile with ProfilerActivity.CUDA among the activities"
	switch {
	case len(t.calls) == 0 && len(t.ops) == 0:
		return nil, errors.New("it has no CUDA or HIP calls and no GPU operations, like a CPU-only profile; " + profileGPU)
	case len(t.calls) == 0:
		return nil, errors.New("it has GPU operations, but not the calls that launched them (category cuda_runtime)")
	case len(t.ops) == 0:
		return nil, errors.New("it has calls, but no GPU operations (kernel, gpu_memcpy, gpu_memset); " + profileGPU)
	}
	process := busiestProcess(t.calls)
	calls, ops, err := t.of(process)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(calls, func(a, b call) int {
		return cmp.Or(cmp.Compare(a.thread.id, b.thread.id), cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end))
	})
	calls, byCorrelation := unnest(calls)
	calls, leftOver, err := attach(calls, byCorrelation, ops)
	if err != nil {
		return nil, err
	}

	l := &timeline{steps: stepsOf(t.marks, process)}
	l.divide(calls)
	slices.SortStableFunc(l.calls, func(a, b call) int { return cmp.Compare(a.end, b.end) })
	drained := leftOver
	for _, c := range l.calls {
		l.drained = append(l.drained, drained)
		if c.kind.isQueued() {
			drained = max(drained, c.end)
		}
		if c.hasOp {
			drained = max(drained, c.op.end)
		}
	}
	l.drained = append(l.drained, drained)
	return l, nil
}

func busiestProcess(calls []call) int {
	counts, busiest := map[int]int{}, calls[0].thread.process
	for _, c := range calls {
		if counts[c.thread.process]++; counts[c.thread.process] > counts[busiest] {
			busiest = c.thread.process
		}
	}
	return busiest
}

// of returns the calls of one process, and the operations that no other has launched.
func (t *trace) of(process int) ([]call, []operation, error) {
	others := map[uint64]bool{}
	calls := slices.DeleteFunc(t.calls, func(c call) bool {
		if c.thread.process != process && c.correlation != 0 {
			others[c.correlation] = true
		}
		return c.thread.process != process
	})
	if slices.ContainsFunc(calls, func(c call) bool { return others[c.correlation] }) {
		return nil, nil, errors.New("it merges several processes whose GPU operations cannot be told apart; use the trace of one rank")
	}
	return calls, slices.DeleteFunc(t.ops, func(op operation) bool { return others[op.correlation] }), nil
}

// unnest folds each driver call into the runtime call that made it, and indexes
// the result by both correlations. The calls are in order within each thread.
func unnest(calls []call) ([]call, map[uint64]int) {
	outer, byCorrelation := calls[:0], map[uint64]int{}
	for _, c := range calls {
		if len(outer) == 0 || !outer[len(outer)-1].absorb(c) {
			outer = append(outer, c)
		}
		if c.correlation != 0 {
			byCorrelation[c.correlation] = len(outer) - 1
		}
	}
	return outer, byCorrelation
}

func (c *call) absorb(inner call) bool {
	if c.thread != inner.thread || c.isDriver == inner.isDriver || inner.start >= c.end || inner.end > c.end {
		return false
	}
	if c.kind == kindOther {
		c.kind, c.isBlocking = inner.kind, inner.isBlocking
	}
	return true
}

// attach gives each operation to its call, and returns when the work that was
// queued before the trace began was done.
func attach(calls []call, byCorrelation map[uint64]int, ops []operation) (_ []call, leftOver time.Duration, _ error) {
	known := make([]uint64, 0, len(byCorrelation))
	for correlation := range byCorrelation {
		known = append(known, correlation)
	}
	slices.Sort(known)
	leftOver = calls[0].start - longestLoop
	isMatched := false
	for _, op := range ops {
		i, ok := byCorrelation[op.correlation]
		isMatched = isMatched || ok
		if !ok {
			// Correlations count up, which places a launch that the profiler did not record.
			n, _ := slices.BinarySearch(known, op.correlation)
			if n == 0 {
				if op.correlation != 0 {
					leftOver = max(leftOver, op.end)
				}
				continue
			}
			before := calls[byCorrelation[known[n-1]]]
			i, byCorrelation[op.correlation] = len(calls), len(calls)
			calls = append(calls, call{span: span{before.end, before.end}, thread: before.thread})
		}
		calls[i].own(op)
	}
	if !isMatched {
		return nil, 0, errors.New("no GPU operation shares an args.correlation with a call, so nothing says what launched it")
	}
	return calls, leftOver, nil
}

func (c *call) own(op operation) {
	if c.hasOp {
		c.op.span = span{min(c.op.start, op.start), max(c.op.end, op.end)}
		return
	}
	c.hasOp, c.op = true, op
	// Only the operation tells which way cudaMemcpy went.
	if op.kind != kindLaunch && c.kind != kindGraph || !c.kind.isQueued() {
		c.kind = op.kind
	}
}

// divide parts the threads that drive the GPU from those that only ask after it.
func (l *timeline) divide(calls []call) {
	drives := map[thread]bool{}
	for _, c := range calls {
		drives[c.thread] = drives[c.thread] || c.kind != kindOther && !c.kind.isQuery()
	}
	byThread := map[thread][]call{}
	var threads []thread
	for _, c := range calls {
		if c.kind == kindOther && drives[c.thread] && c.length() > shortestWait {
			c.kind = c.blockedAs
		}
		if c.kind == kindOther {
			continue
		}
		if byThread[c.thread] == nil {
			threads = append(threads, c.thread)
		}
		byThread[c.thread] = append(byThread[c.thread], c)
	}
	for _, t := range threads {
		own := byThread[t]
		slices.SortStableFunc(own, func(a, b call) int { return cmp.Compare(a.start, b.start) })
		if drives[t] {
			l.calls = append(l.calls, joinPolls(own)...)
		} else {
			l.queries = append(l.queries, own...)
		}
	}
}

func joinPolls(calls []call) []call {
	var joined []call
	for len(calls) > 0 {
		n := 1
		for n < len(calls) && calls[0].kind.isQuery() && calls[n].kind.isQuery() && calls[n].start-calls[n-1].end < shortestWait/4 {
			n++
		}
		if loop := (span{calls[0].start, calls[n-1].end}); n > 1 && loop.length() >= shortestPoll {
			joined = append(joined, call{span: loop, thread: calls[0].thread, kind: kindPoll})
		} else {
			joined = append(joined, calls[:n]...)
		}
		calls = calls[n:]
	}
	return joined
}

func stepsOf(marks []mark, process int) []span {
	slices.SortStableFunc(marks, func(a, b mark) int { return cmp.Compare(a.start, b.start) })
	var steps []span
	seen := map[uint64]bool{}
	for _, m := range marks {
		if m.process != process || seen[m.number] {
			continue
		}
		seen[m.number] = true
		if len(steps) > 0 {
			steps[len(steps)-1].end = m.start
		}
		steps = append(steps, m.span)
	}
	return steps
}

// index returns how many calls had ended by a time.
func (l *timeline) index(t time.Duration) int {
	return sort.Search(len(l.calls), func(i int) bool { return l.calls[i].end > t })
}

// backlog returns how far the GPU was behind the host.
func (l *timeline) backlog(t time.Duration) time.Duration {
	return max(0, l.drained[l.index(t)]-t)
}

func (l *timeline) hasWork(s span) bool {
	return slices.ContainsFunc(l.calls[l.index(s.start):l.index(s.end)], func(c call) bool { return c.hasOp })
}
