package main

import (
	"fmt"
	"slices"
	"strings"
)

// The contenders. Every one but stoker runs under the kernel's scheduler.
const (
	alone  = "alone"
	eevdf  = "eevdf"
	nice   = "nice"
	weight = "weight"
	pinned = "pinned"
	stoker = "stoker"
)

// The sections, in the order that they run.
const (
	contendedSection = "contended"
	mixesSection     = "mixes"
	aloneSection     = "alone"
	plainSection     = "plain"
	daemonSection    = "daemon"
)

type section struct {
	name, title string
	workloads   []string
	// optional workloads run only when -workloads names them.
	optional []string
	// contenders end with stoker, and before it the one that it is judged by.
	contenders []string
	oneRound   bool
}

var sections = []section{{
	name: contendedSection, title: "GPU jobs beside six busy loops",
	workloads:  []string{"decode", "jitter", "blocking", "train", "allreduce", "pytorch"},
	contenders: []string{pinned, weight, eevdf, alone, nice, stoker},
}, {
	name: mixesSection, title: "Harder GPU jobs beside six busy loops",
	workloads:  []string{"sites", "shift", "serving", "openmp", "lock", "launchers"},
	optional:   []string{"short", "yielding", "starved", "feeders"},
	contenders: []string{eevdf, nice, stoker},
}, {
	name: aloneSection, title: "GPU jobs with nothing to gain",
	workloads:  []string{"decode", "train", "launch", "cpuset", "synccost"},
	contenders: []string{eevdf, stoker},
}, {
	name: plainSection, title: "Work with no GPU in it",
	workloads:  []string{"pingpong", "hackbench", "forks", "cpu"},
	contenders: []string{eevdf, stoker},
}, {
	name: daemonSection, title: "The daemon's own cost", oneRound: true,
	workloads:  []string{fewThreads, manyThreads},
	contenders: []string{stoker},
}}

const (
	fewThreads  = "5000-threads"
	manyThreads = "50000-threads"
)

// A selection narrows the benchmark. An empty list leaves out nothing.
type selection struct {
	sections, workloads, contenders []string
	rounds                          int
}

// A trial is one workload under one contender, once.
type trial struct {
	Section   string `json:"section"`
	Workload  string `json:"workload"`
	Contender string `json:"contender"`
	Round     int    `json:"round"`
}

// plan lists the trials in order. Every other round takes its contenders in
// reverse: steady drift in the host's speed then cancels, and one attach of
// stoker serves two rounds.
func plan(sel selection) ([]trial, error) {
	var trials []trial
	reverse := false
	for _, s := range sections {
		workloads, contenders := s.choose(sel)
		rounds := sel.rounds
		if s.oneRound {
			rounds = 1
		}
		for round := 1; round <= rounds && len(workloads) > 0; round++ {
			order := slices.Clone(contenders)
			if reverse {
				slices.Reverse(order)
			}
			reverse = !reverse
			for _, contender := range order {
				for _, workload := range workloads {
					trials = append(trials, trial{s.name, workload, contender, round})
				}
			}
		}
	}
	return trials, checkCovered(sel, trials)
}

// choose returns no workloads unless the section has every contender asked for.
func (s section) choose(sel selection) (workloads, contenders []string) {
	contenders = only(s.contenders, sel.contenders)
	if len(only([]string{s.name}, sel.sections)) == 0 || len(contenders) < len(sel.contenders) {
		return nil, nil
	}
	if len(sel.workloads) == 0 {
		return s.workloads, contenders
	}
	return only(slices.Concat(s.workloads, s.optional), sel.workloads), contenders
}

func only(all, wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		return len(wanted) > 0 && !slices.Contains(wanted, name)
	})
}

func checkCovered(sel selection, trials []trial) error {
	for _, name := range slices.Concat(sel.contenders, sel.sections, sel.workloads) {
		if !slices.ContainsFunc(trials, func(t trial) bool { return name == t.Section || name == t.Workload || name == t.Contender }) {
			return fmt.Errorf("the selection leaves nothing to run for %q; choose from:\n%s", name, catalogue())
		}
	}
	if len(trials) == 0 {
		return fmt.Errorf("the selection leaves nothing to run; choose from:\n%s", catalogue())
	}
	return nil
}

func catalogue() string {
	var lines []string
	for _, s := range sections {
		lines = append(lines, fmt.Sprintf("  %s: %s under %s", s.name,
			strings.Join(slices.Concat(s.workloads, s.optional), ","), strings.Join(s.contenders, ",")))
	}
	return strings.Join(lines, "\n")
}

// roundStart returns the index of the first trial in the round of trials[i].
func roundStart(trials []trial, i int) int {
	return slices.IndexFunc(trials, func(t trial) bool { return t.Section == trials[i].Section && t.Round == trials[i].Round })
}
