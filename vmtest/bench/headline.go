package main

import (
	"fmt"
	"math"
	"strings"
)

// headlined are the contenders of the README's table and of the chart.
var headlined = []struct{ contender, label, colour string }{
	{eevdf, "default scheduler", "#a8adb5"},
	{observe, "stoker, observing", "#d9bfa8"},
	{nice, "nice -20", "#4c86c0"},
	{blocking, "nice, waits asleep", "#a5c4e4"},
	{stoker, "stoker", "#e0601c"},
}

// headline gives the recorded section's medians under its first way of waiting.
func headline(r record) string {
	rows := [][]string{{"recording", "waits"}}
	for _, h := range headlined {
		rows[0] = append(rows[0], h.label)
	}
	rows[0] = append(rows[0], "stoker, worst way", "nice, best way")

	ways := r.ways()
	first := r.under(ways[0])
	for _, workload := range r.workloads() {
		replay := r.recording(workload)
		row := []string{workload, fmt.Sprintf("%.0f%%", 100*replay.WaitShare)}
		if !replay.IsCUDA {
			row[0] += " (HIP)"
		}
		for _, h := range headlined {
			row = append(row, speedCell(first.series(workload, h.contender, speed).median(),
				first.series(workload, h.contender, neighbourCPUs).median()))
		}
		rows = append(rows, append(row,
			speedCell(r.extreme(workload, stoker, speed, math.Min), r.extreme(workload, stoker, neighbourCPUs, math.Min)),
			speedCell(r.extreme(workload, nice, speed, math.Max), r.extreme(workload, nice, neighbourCPUs, math.Max))))
	}
	return table(rows) + fmt.Sprintf("\nSpeed against the recording, and in brackets the CPUs left to six busy loops. "+
		"Medians of the rounds, with a driver that waits by `%s`; the last two columns have each figure's extreme among the medians under `%s`. "+
		"Sleeping in every wait is an upper bound, which no driver is known to offer. %s",
		ways[0], strings.Join(ways, "`, `"), r.caption())
}

func speedCell(speed, cpus float64) string {
	if math.IsNaN(speed) {
		return ""
	}
	return number(speed) + " (" + number(cpus) + ")"
}

// extreme picks among a contender's medians under the ways of waiting.
func (r record) extreme(workload, contender string, m metric, pick func(a, b float64) float64) float64 {
	picked := math.NaN()
	for _, way := range r.ways() {
		switch x := r.under(way).series(workload, contender, m).median(); {
		case math.IsNaN(picked):
			picked = x
		case !math.IsNaN(x):
			picked = pick(picked, x)
		}
	}
	return picked
}
