package main

import (
	"strings"
	"testing"
	"time"

	"stoker/internal/control"
	"stoker/policy/deviceload"
)

func TestJobsTableKeepsActiveAndRecentJobsAndEscapesNames(t *testing.T) {
	now := time.Now()
	jobs := []control.Job{{
		ID: 1, State: control.Running, Started: now.Add(-time.Minute), GPUs: []string{"GPU-a"}, JobOptions: control.JobOptions{Name: "a\x1b[2J\nb"},
	}}
	for id := range uint64(recentJobs + 5) {
		jobs = append(jobs, control.Job{ID: id + 2, State: control.Succeeded})
	}
	gpus := []control.GPU{{Index: 3, Info: deviceload.Info{DeviceID: "GPU-a"}}}
	var out strings.Builder
	if err := printRows(&out, jobRows(jobs, gpus, false, now)); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	first := strings.Join(strings.Fields(lines[1]), " ")
	if len(lines) != 2+recentJobs || !strings.HasPrefix(first, `1 root a\x1b[2J\nb running - 1m0s 3 `) || !strings.HasPrefix(lines[2], "7 ") {
		t.Errorf("got\n%s", &out)
	}
	if all := jobRows(jobs, gpus, true, now); len(all) != 1+len(jobs) {
		t.Errorf("--all shows %d rows", len(all))
	}
}

func TestJobsTableShowsALongJobThatHasJustEnded(t *testing.T) {
	now := time.Now()
	jobs := []control.Job{{ID: 1, State: control.OOM, Finished: now}}
	for id := range uint64(recentJobs) {
		jobs = append(jobs, control.Job{ID: id + 2, State: control.Succeeded, Finished: now.Add(-time.Hour)})
	}
	if rows := jobRows(jobs, nil, false, now); len(rows) != 1+recentJobs || rows[1][0] != "1" || rows[2][0] != "3" {
		t.Errorf("got %q", rows)
	}
}
