package recording

import (
	"fmt"
	"slices"
	"sort"
	"time"
)

const (
	longestLoop = time.Hour
	// A longer copy is work for the host, once the GPU has got to it.
	smallCopy = 64 << 10
	// A thread that makes no call for this long, while another does, is taken to be asleep.
	shortestSleep = 2 * time.Millisecond
	// No wait reaches further back than this many operations, which bounds the player's memory.
	maxBack = 1 << 23
)

// arrange makes rows whose recorded timing repeats exactly, if the host is never late.
func arrange(t *trace) (*Recording, error) {
	l, err := newTimeline(t)
	if err != nil {
		return nil, err
	}
	steps := l.loop()
	loop := span{steps[0].start, steps[len(steps)-1].end}
	if loop.length() > longestLoop {
		return nil, fmt.Errorf("its calls span %v, over the limit of %v; are its times in microseconds?", loop.length(), longestLoop)
	}
	r := &Recording{Steps: len(steps), Length: loop.length(), IsCUDA: !t.isHIP, watchers: watchers(l.queries, loop)}
	r.LeftOut = max(0, len(l.steps)-len(steps))

	gpu := newQueue(l, loop)
	first := l.index(loop.start)
	threads := takeTurns(l.calls[first:l.index(loop.end)])
	at, queued := loop.start, 0
	var waited time.Duration
	var holder uint8
	for _, step := range steps {
		for i := l.index(step.start); i < l.index(step.end); i++ {
			c := l.calls[i]
			// Calls of two threads may overlap, and only one is played at a time.
			c.start = max(c.start, at)
			holder = threads[i-first]
			until := c.waitEnd(l.drained[i])
			next := row{Thread: holder, Kind: c.kind, Gap: c.start - at, Host: c.end - until, Bytes: c.op.bytes, IsPageable: c.copiesOnHost()}
			if until > c.start {
				next.Back, next.Beyond = gpu.anchor(queued, until)
				waited += until - c.start
			}
			if c.kind.isQueued() {
				next.GPU = gpu.end(queued) - max(gpu.end(queued-1), c.end)
				queued++
			}
			r.rows, at = append(r.rows, next), c.end
		}
		r.rows, at = append(r.rows, row{Thread: holder, Kind: kindStep, Gap: step.end - at}), step.end
	}
	r.WaitShare = float64(waited) / float64(r.Length)
	return r, nil
}

func (c *call) copiesOnHost() bool {
	return (c.kind == kindRead || c.kind == kindWrite) && (c.isBlocking || c.op.isPageable)
}

// waitEnd returns when the call stopped waiting and began its work, given when
// the GPU was done with all earlier calls.
func (c *call) waitEnd(drained time.Duration) time.Duration {
	isLarge := c.copiesOnHost() && (c.op.bytes > smallCopy || c.op.length() > shortestWait)
	until := min(c.end, drained)
	switch {
	case c.length() <= shortestWait || c.kind.isQuery():
		return c.start
	case isLarge:
		until = min(until, c.op.start)
		if until-c.start <= shortestWait {
			return c.start
		}
	case drained > c.start && (c.kind.isSync() || c.kind == kindRead), c.kind == kindStreamSync, c.kind == kindEventSync:
		return c.end
	}
	return max(until, c.start)
}

// A queue has the times at which a loop's operations end.
type queue struct {
	ends   []time.Duration
	period time.Duration
}

// newQueue shortens the work that outlasts the loop to the backlog with which
// the loop began, or each round would start further behind. A backlog that is
// too small needs no such care: the next round's first operation makes it up.
func newQueue(l *timeline, loop span) queue {
	q := queue{period: loop.length()}
	before, after := l.backlog(loop.start), l.backlog(loop.end)
	// The backlog may be longer than the loop, and what is in it already stays.
	from := max(loop.end, loop.start+before)
	has, allowed := loop.end+after-from, loop.end+before-from
	for i := l.index(loop.start); i < l.index(loop.end); i++ {
		if !l.calls[i].kind.isQueued() {
			continue
		}
		end := l.drained[i+1]
		if end > from && has > allowed {
			end = from + min(allowed, time.Duration(float64(end-from)*float64(allowed)/float64(has)))
		}
		q.ends = append(q.ends, end)
	}
	return q
}

// end takes negative indexes for the operations of earlier rounds.
func (q queue) end(i int) time.Duration {
	n := len(q.ends)
	within := (i%n + n) % n
	return q.ends[within] + time.Duration((i-within)/n)*q.period
}

// anchor expresses a time by the operation that the GPU was then doing, or else
// by the last, among those before the one at index next.
func (q queue) anchor(next int, t time.Duration) (back uint32, beyond time.Duration) {
	rounds := int((q.end(next-1)-t)/q.period) + 2
	reach := min(maxBack, min(max(rounds, 1), maxBack)*len(q.ends))
	unfinished := sort.Search(reach, func(n int) bool { return q.end(next-1-n) < t })
	back = uint32(max(unfinished, 1))
	return back, t - q.end(next-int(back))
}

// takeTurns returns the thread that plays each call. Waking a thread costs far
// more than a call, so one that cuts in on a busy thread has its calls played by that one.
func takeTurns(calls []call) []uint8 {
	// following[i] is when the thread of calls[i] next makes one.
	following, upcoming := make([]time.Duration, len(calls)), map[thread]time.Duration{}
	for i, c := range slices.Backward(calls) {
		next, ok := upcoming[c.thread]
		if !ok {
			next = c.end + longestLoop
		}
		following[i], upcoming[c.thread] = next, c.start
	}
	turns := make([]uint8, len(calls))
	threads := []thread{calls[0].thread}
	var holder int
	var resumes time.Duration
	for i, c := range calls {
		isBrief := following[i] > resumes && c.length() < shortestSleep && resumes < c.end+longestLoop/2
		if c.thread != threads[holder] && resumes-c.start >= shortestSleep && !isBrief {
			if n := slices.Index(threads, c.thread); n >= 0 {
				holder = n
			} else if len(threads) < maxThreads {
				holder, threads = len(threads), append(threads, c.thread)
			}
		}
		if c.thread == threads[holder] {
			resumes = following[i]
		}
		turns[i] = uint8(holder)
	}
	return turns
}

// watchers returns the rows of the threads that only query, such as NCCL's
// watchdog. Their calls come thread by thread.
func watchers(queries []call, loop span) [][]row {
	queries = slices.DeleteFunc(queries, func(c call) bool { return c.start < loop.start || c.end > loop.end })
	var all [][]row
	for len(queries) > 0 && len(all) < maxThreads {
		var rows []row
		at := loop.start
		for own := queries[0].thread; len(queries) > 0 && queries[0].thread == own; queries = queries[1:] {
			c := queries[0]
			rows = append(rows, row{Kind: c.kind, Gap: max(0, c.start-at), Host: c.length()})
			at = max(at, c.end)
		}
		rows[0].Gap += loop.end - at
		all = append(all, rows)
	}
	return all
}
