package recording

import (
	"slices"
	"time"
)

const (
	// Steps may differ in a cycle of up to this many, as when gradients accumulate.
	longestCycle = 64
	// The first cycle may follow this many steps that warm up.
	maxOddSteps = 3
	// In a steady cycle the GPU's backlog changes by no more than this part of its length,
	maxBacklogChange = 0.1
	// and each step's length is this close to the median of those at its place.
	maxDeviation = 0.25
	// Among so many periods one would fit by chance, so a cycle of several steps has to fit better.
	maxDeviationInCycle = 0.1
)

// loop returns the steps to play: the longest run of steady cycles, or else the whole trace.
func (l *timeline) loop() []span {
	longest := l.steadyRun(l.steps, 1, maxDeviation)
	for period := 2; period <= min(longestCycle, len(l.steps)/2); period++ {
		for odd := range min(period, maxOddSteps+1) {
			steps := l.steps[odd : len(l.steps)-(len(l.steps)-odd)%period]
			// It takes two cycles to show one.
			if run := l.steadyRun(steps, period, maxDeviationInCycle); len(run) > max(len(longest), period) {
				longest = run
			}
		}
	}
	if len(longest) == 0 {
		return l.whole()
	}
	return longest
}

// steadyRun returns the longest run of steady cycles among steps, which are whole cycles.
func (l *timeline) steadyRun(steps []span, period int, deviation float64) (longest []span) {
	isLevel := func(cycle []span) bool {
		s := span{cycle[0].start, cycle[period-1].end}
		change := (l.backlog(s.end) - l.backlog(s.start)).Abs()
		return float64(change) <= maxBacklogChange*float64(s.length()) &&
			!slices.ContainsFunc(cycle, func(step span) bool { return !l.hasWork(step) })
	}
	lengths := make([][]time.Duration, period)
	for cycle := range slices.Chunk(steps, period) {
		if isLevel(cycle) {
			for place, s := range cycle {
				lengths[place] = append(lengths[place], s.length())
			}
		}
	}
	for _, at := range lengths {
		slices.Sort(at)
	}
	isUsual := func(s span, at []time.Duration) bool {
		// Of two, the shorter: warming up and the profiler's own work only add time.
		median := at[(len(at)-1)/2]
		return float64((s.length() - median).Abs()) <= deviation*float64(median)
	}

	for from, end := 0, period; end <= len(steps); end += period {
		if cycle := steps[end-period : end]; !isLevel(cycle) || !slices.EqualFunc(cycle, lengths, isUsual) {
			from = end
		} else if end-from >= len(longest) {
			longest = steps[from:end]
		}
	}
	return longest
}

// whole returns the span of all calls, cut where steps begin. The profiler's
// closing sync stays if it waited, since it pays for a backlog that the job
// would have had to wait for.
func (l *timeline) whole() []span {
	calls := l.calls
	if last := calls[len(calls)-1]; last.kind == kindContextSync && l.backlog(last.start) == 0 {
		calls = calls[:len(calls)-1]
	}
	all := span{calls[0].start, calls[len(calls)-1].end}
	for _, c := range calls {
		// A call belongs to the step in which it ends, which must have begun before then.
		all.start = min(all.start, c.start, c.end-1)
	}
	marked := slices.DeleteFunc(slices.Clone(l.steps), func(s span) bool { return !l.hasWork(s) })
	if len(marked) == 0 {
		return []span{all}
	}
	marked[0].start = min(marked[0].start, all.start)
	for i := range marked[1:] {
		marked[i].end = marked[i+1].start
	}
	marked[len(marked)-1].end = all.end
	return marked
}
