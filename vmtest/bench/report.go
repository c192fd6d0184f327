package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// report renders every section that has results, as Markdown that also reads well in a terminal.
func report(all results) string {
	var parts []string
	for _, s := range sections {
		if r, ok := all[s.name]; ok {
			parts = append(parts, "### "+s.title+"\n\n"+sectionReport(s.name, r))
		}
	}
	return strings.Join(parts, "\n")
}

func sectionReport(section string, r record) string {
	parts := []string{r.caption(), figures(r), syncCost(r), verdicts(section, r)}
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), "\n")
}

func (r record) caption() string {
	rounds := 0
	for _, one := range r.Runs {
		rounds = max(rounds, one.Round)
	}
	return fmt.Sprintf("%s Rounds: %d.\n", r.Setup, rounds)
}

func figures(r record) string {
	rows := [][]string{{"workload", "contender"}}
	for _, m := range allMetrics {
		rows[0] = append(rows[0], metricTitles[m])
	}
	rows[0] = append(rows[0], "steps/s ÷ nice")

	for _, workload := range r.workloads() {
		for _, contender := range []string{alone, eevdf, nice, weight, pinned, stoker} {
			row := []string{workload, contender}
			for _, m := range allMetrics {
				row = append(row, r.series(workload, contender, m).String())
			}
			if strings.Join(row[2:], "") != "" {
				ratio := r.series(workload, contender, rate).over(r.series(workload, nice, rate))
				rows = append(rows, append(row, number(ratio.median())))
			}
		}
	}
	return table(rows)
}

// syncsPerStep is the length of a step of the synccost workload.
const syncsPerStep = 2000

func syncCost(r record) string {
	added := pair(r.series("synccost", stoker, rate), r.series("synccost", eevdf, rate), func(with, without float64) float64 {
		return (1e6/with - 1e6/without) / syncsPerStep
	})
	if len(added) == 0 {
		return ""
	}
	return fmt.Sprintf("Stoker adds %s µs to each sync of `synccost`.\n", added)
}

func verdicts(section string, r record) string {
	rows := [][]string{{"workload", "stoker's figure", "measured", "target", "verdict"}}
	for _, workload := range r.workloads() {
		for _, t := range targetsOf(section, workload) {
			if len(t.measured(r)) == 0 {
				continue
			}
			rows = append(rows, append(t.cells(r), string(t.judge(r))))
			if t.or != nil {
				row := append(t.or.cells(r), "")
				row[0], row[1] = "", "or "+row[1]
				rows = append(rows, row)
			}
		}
	}
	return table(rows)
}

func (t target) cells(r record) []string {
	figure := metricTitles[t.metric]
	if t.base != "" {
		figure, _, _ = strings.Cut(figure, ",") // A ratio has no unit.
		figure += " ÷ " + t.base
	}
	return []string{t.workload, figure, t.measured(r).String(), fmt.Sprintf("%s %g", t.relation, t.bound)}
}

func headline(r record) string {
	rows := [][]string{{
		"workload", "steps/s alone", "default scheduler", "nice -20", "stoker",
		"neighbours' CPUs, nice → stoker", "p99 ms, nice → stoker",
	}}
	for _, workload := range r.workloads() {
		median := func(contender string, m metric) string { return number(r.series(workload, contender, m).median()) }
		rows = append(rows, []string{
			workload, median(alone, rate), median(eevdf, rate), median(nice, rate), median(stoker, rate),
			median(nice, neighbourCPUs) + " → " + median(stoker, neighbourCPUs),
			median(nice, p99) + " → " + median(stoker, p99),
		})
	}
	return table(rows) + "\nMedians, beside six busy loops. " + r.caption()
}

// table lays out a heading and rows, leaving out the columns that no row fills.
func table(rows [][]string) string {
	if len(rows) < 2 {
		return ""
	}
	lines := make([]string, len(rows))
	var rule strings.Builder
	for column := range rows[0] {
		width, filled := 0, false
		for i, row := range rows {
			width = max(width, utf8.RuneCountInString(row[column]))
			filled = filled || i > 0 && row[column] != ""
		}
		if !filled {
			continue
		}
		for i, row := range rows {
			lines[i] += fmt.Sprintf("| %-*s ", width, row[column])
		}
		rule.WriteString("|" + strings.Repeat("-", width+2))
	}
	return strings.Join(slices.Insert(lines, 1, rule.String()), "|\n") + "|\n"
}
