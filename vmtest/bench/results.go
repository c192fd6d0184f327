package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

type metric string

const (
	rate          metric = "steps_per_second"
	p99           metric = "p99_ms"
	neighbourCPUs metric = "neighbour_cpus"
	daemonCPU     metric = "daemon_cpu_percent"
	daemonRSS     metric = "daemon_rss_mib"
)

var allMetrics = []metric{rate, p99, neighbourCPUs, daemonCPU, daemonRSS}

var metricTitles = map[metric]string{
	rate: "steps/s", p99: "p99 step, ms", neighbourCPUs: "neighbours' CPUs",
	daemonCPU: "CPU, % of one", daemonRSS: "RSS, MiB",
}

// A run is a finished trial.
type run struct {
	trial
	Values map[metric]float64 `json:"values"`
	// Counters holds the growth of stoker's counters, warm-up included, under -v.
	Counters map[string]float64 `json:"counters,omitempty"`
}

// A record is one section's runs, all from one invocation.
type record struct {
	Setup string `json:"setup"`
	Runs  []run  `json:"runs"`
}

// results are records by section name.
type results map[string]record

// loadResults merges files. Where two have a section, the later replaces it whole.
func loadResults(paths []string) (results, error) {
	merged := results{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var r results
		if err := json.Unmarshal(text, &r); err != nil {
			return nil, fmt.Errorf("%s is not a results file that the benchmark saved: %w", path, err)
		}
		maps.Copy(merged, r)
	}
	return merged, nil
}

// with returns r with the sections of runs replaced.
func (r results) with(runs []run, setup string) results {
	fresh := results{}
	for _, one := range runs {
		fresh[one.Section] = record{setup, append(fresh[one.Section].Runs, one)}
	}
	merged := maps.Clone(r)
	maps.Copy(merged, fresh)
	return merged
}

func saveJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// series returns one metric's values, by round.
func (r record) series(workload, contender string, m metric) series {
	s := series{}
	for _, one := range r.Runs {
		if value, ok := one.Values[m]; ok && one.Workload == workload && one.Contender == contender {
			s[one.Round] = value
		}
	}
	return s
}

func (r record) workloads() []string {
	var names []string
	for _, one := range r.Runs {
		if !slices.Contains(names, one.Workload) {
			names = append(names, one.Workload)
		}
	}
	return names
}
