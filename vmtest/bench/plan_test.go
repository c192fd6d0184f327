package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func mustPlan(t *testing.T, sel selection) []trial {
	t.Helper()
	trials, err := plan(sel)
	if err != nil {
		t.Fatal(err)
	}
	return trials
}

var decodeTwice = selection{workloads: []string{"decode"}, contenders: []string{stoker, nice}, rounds: 2}

func TestRoundsAlternateAndOtherSectionsAreLeftOut(t *testing.T) {
	want := []trial{
		{contendedSection, "decode", nice, 1},
		{contendedSection, "decode", stoker, 1},
		{contendedSection, "decode", stoker, 2},
		{contendedSection, "decode", nice, 2},
	}
	if diff := cmp.Diff(want, mustPlan(t, decodeTwice)); diff != "" {
		t.Error(diff)
	}
}

func TestFullPlanMeasuresEveryTarget(t *testing.T) {
	var runs []run
	for _, one := range mustPlan(t, selection{rounds: 1}) {
		runs = append(runs, run{trial: one, Values: values{rate: 1, p99: 1, neighbourCPUs: 1, daemonCPU: 1, daemonRSS: 1}})
	}
	all := results{}.with(runs, "")
	for _, s := range sections {
		for _, workload := range s.workloads {
			targets := targetsOf(s.name, workload)
			unmeasured := slices.ContainsFunc(targets, func(g target) bool { return g.judge(all[s.name]) == notRun })
			if unmeasured || len(targets) == 0 && workload != "synccost" {
				t.Errorf("%s/%s lacks a target, or the runs to judge one", s.name, workload)
			}
		}
	}
}

func TestSelectionThatMatchesNothingIsRefused(t *testing.T) {
	for name, sel := range map[string]selection{
		"decoed":   {workloads: []string{"train", "decoed"}},
		"cfs":      {contenders: []string{"cfs"}},
		"pingpong": {workloads: []string{"decode", "pingpong"}, contenders: []string{nice}},
	} {
		sel.rounds = 1
		if _, err := plan(sel); err == nil || !strings.Contains(err.Error(), `"`+name+`"`) {
			t.Errorf("got %v, want an error that names %s", err, name)
		}
	}
}
