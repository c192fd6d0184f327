package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stoker/internal/control"
	"stoker/policy/comparison"
)

func compareCommand() *cobra.Command {
	var request control.CompareRequest
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Measure the running jobs with and without stoker's scheduler",
		Long: "Switch back and forth between observing and scheduling, and report each job's sync rate and p99,\n" +
			"and the neighbours' CPU, under both. The mode is then as it was, however this command ends. Root only.",
		Args: arguments(0, 0),
	}
	cmd.Flags().IntVar(&request.Rounds, "rounds", 6, "how often to measure each mode")
	cmd.Flags().DurationVar(&request.Window, "window", 3*time.Second, "how long each measurement is; it should hold many steps")
	cmd.Flags().DurationVar(&request.Settle, "settle", time.Second, "how long to wait before each measurement")
	return reading(cmd, func(cmd *cobra.Command, _ []string) (comparison.Result, error) {
		if err := request.Check(); err != nil {
			return comparison.Result{}, err
		}
		var samples []comparison.Sample
		err := control.Compare.Call(cmd.Context(), socketPath, request, func(s comparison.Sample) error {
			if samples = append(samples, s); len(samples)%2 == 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "round %d of %d\n", s.Round+1, request.Rounds)
			}
			return nil
		})
		if errors.Is(err, context.Canceled) {
			err = errors.New("interrupted; the daemon puts the mode back")
		}
		return comparison.Compare(samples), err
	}, comparisonRows)
}

func comparisonRows(r comparison.Result) [][]string {
	rows := [][]string{{"JOB", "MEASURE", "OBSERVE", "SCHEDULE", "CHANGE", "VERDICT"}}
	for _, job := range r.Jobs {
		rows = append(rows,
			figureRow(fmt.Sprint(job.PID, " ", job.Comm), "syncs/s", job.SyncsPerSecond, 1, "%.1f"),
			figureRow("", "p99 ms", job.P99Seconds, 1000, "%.1f"))
	}
	rows = append(rows, figureRow("neighbours", "CPUs", r.NeighbourCPUs, 1, "%.2f"),
		[]string{""}, []string{"± is the 95% confidence interval. p99 is of the time from one sync to the next."})
	if r.Dropped > 0 {
		rows = append(rows, []string{fmt.Sprintf("%d syncs went unrecorded, so the rates are too low.", r.Dropped)})
	}
	return rows
}

func figureRow(who, measure string, f *comparison.Figure, scale float64, format string) []string {
	if f == nil {
		return []string{who, measure, "-", "-", "-", "too few syncs"}
	}
	show := func(v float64) string { return fmt.Sprintf(format, v*scale) }
	change := show(f.Schedule - f.Observe)
	if f.Schedule >= f.Observe {
		change = "+" + change
	}
	return []string{who, measure, show(f.Observe), show(f.Schedule), change + " ± " + show(f.Margin), strings.ReplaceAll(string(f.Verdict), "-", " ")}
}
