package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"stoker/internal/api"
	"stoker/internal/diag/code"
	"stoker/internal/diag/diagnosis"
	"stoker/internal/wake"
)

const (
	// maxSampled jobs are sampled at once. Each takes a py-spy.
	maxSampled = 16
	// maxStallWait is the longest that it waits for a stall to recur, unless --duration is longer.
	maxStallWait = 30 * time.Second
	// recordLag is how far the record can be behind.
	recordLag = 2 * time.Second
)

// ofCode returns the first finding that a place in the launcher's code explains.
func ofCode(job diagnosis.Report) (diagnosis.Finding, bool) {
	causes := []diagnosis.Cause{diagnosis.LaunchBound, diagnosis.PeriodicStall, diagnosis.Stall, diagnosis.Hung}
	at := slices.IndexFunc(job.Findings, func(f diagnosis.Finding) bool { return slices.Contains(causes, f.Cause) })
	if at < 0 {
		return diagnosis.Finding{}, false
	}
	return job.Findings[at], true
}

// addCode comes after the watch, so that sampling disturbs none of its figures.
func addCode(cmd *cobra.Command, jobs []diagnosis.Report, watched time.Duration) {
	var group sync.WaitGroup
	sampled := 0
	for i, job := range jobs {
		if f, found := ofCode(job); found && sampled < maxSampled {
			sampled++
			group.Go(func() { jobs[i].Code = findCode(cmd.Context(), job, f, watched) })
		}
	}
	group.Wait()
}

func findCode(ctx context.Context, job diagnosis.Report, f diagnosis.Finding, watched time.Duration) *code.Found {
	launchers := job.Launchers
	if len(launchers) == 0 {
		launchers = []uint32{job.PID}
	}
	if f.Cause != diagnosis.PeriodicStall {
		return new(code.Take(ctx, job.PID, launchers, watched).During(nil))
	}
	// A whole stall falls in a period and a half. py-spy is slow to start and can miss one, so a second is awaited if there is time.
	period, limit, began := time.Duration(f.Period*float64(time.Second)), max(watched, maxStallWait), time.Now()
	if period*3/2 > limit {
		return &code.Found{Notes: []string{"its stalls are too far apart to wait for; a --duration of one and a half periods does, up to 1m"}}
	}
	profile := code.Take(ctx, job.PID, launchers, max(min(period*5/2, limit), watched))
	wake.Sleep(ctx, recordLag)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	past, err := api.Past.Call(ctx, socketPath, api.PastRequest{Since: began, Until: time.Now(), PID: job.PID})
	if err != nil {
		return &code.Found{Notes: []string{err.Error()}}
	}
	// Sampling can disturb their rhythm, and so their name.
	var stalls []code.Span
	for _, j := range past.Jobs {
		for _, s := range j.Stalls {
			if j.PID == job.PID && (s.Cause == string(diagnosis.PeriodicStall) || s.Cause == string(diagnosis.Stall)) {
				stalls = append(stalls, code.Span{From: s.At, To: s.At.Add(time.Duration(s.Seconds * float64(time.Second)))})
			}
		}
	}
	if len(stalls) == 0 {
		return &code.Found{Notes: []string{"it did not stall while its code was sampled"}}
	}
	return new(profile.During(stalls))
}

func codeRows(found *code.Found) (rows [][]string) {
	if found == nil {
		return nil
	}
	rows = slices.Concat(placeRows("  Python:    ", found.Python), placeRows("  Native:    ", found.Native))
	for _, note := range found.Notes {
		rows = append(rows, paragraph("  Code:      ", note)...)
	}
	return rows
}

// placeRows leaves a path on one line, for an editor to open.
func placeRows[T fmt.Stringer](label string, places []code.Place[T]) (rows [][]string) {
	for _, p := range places {
		rows, label = append(rows, []string{fmt.Sprintf("%s%3.0f%%  %v", label, 100*p.Share, p.At)}), fmt.Sprintf("%*s", len(label), "")
	}
	return rows
}
