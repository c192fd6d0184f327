// Package chrometrace writes spans in the JSON trace format of Chrome, which Perfetto opens.
package chrometrace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"stoker/internal/diag/timeline"
	"stoker/internal/terminal"
)

// Tracks that are no thread get ids above the kernel's greatest, 2²².
const (
	syncTracks = 1 << 23
	cpuTracks  = 1 << 24
)

type event struct {
	Name     string `json:"name"`
	Category string `json:"cat,omitempty"`
	// Type is X for a slice, and M for a track's name.
	Type string `json:"ph"`
	// Start and Length are in microseconds.
	Start  float64 `json:"ts"`
	Length float64 `json:"dur"`
	PID    uint32  `json:"pid"`
	TID    uint32  `json:"tid"`
	Args   args    `json:"args"`
}

type args struct {
	Name  string  `json:"name,omitempty"`
	Job   uint32  `json:"job,omitempty"`
	TID   uint32  `json:"tid,omitempty"`
	CPU   *uint32 `json:"cpu,omitempty"`
	Phase string  `json:"phase,omitempty"`
}

type track struct{ pid, tid uint32 }

// Writer streams one trace. It holds nothing in memory but the tracks' names and ends.
type Writer struct {
	out       *bufio.Writer
	encoder   *json.Encoder
	threads   map[track]string
	processes map[uint32]string
	ends      map[track]float64
	separator string
	// Spans counts those written.
	Spans int
}

// NewWriter begins a trace, which Close completes.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 1<<16), threads: map[track]string{}, processes: map[uint32]string{cpuTracks: "CPUs"}}
	w.encoder, w.ends = json.NewEncoder(w.out), map[track]float64{}
	_, _ = w.out.WriteString(`{"traceEvents":[` + "\n") // The buffer keeps an error for the next write.
	return w
}

func (w *Writer) write(e event) error {
	_, _ = w.out.WriteString(w.separator)
	w.separator = ","
	return w.encoder.Encode(e)
}

// writeSlice starts it no earlier than its track's last one ended. Threads go on switching while a
// watch closes their last spans, so two can claim a CPU, and viewers drop slices that overlap.
func (w *Writer) writeSlice(e event) error {
	on := track{e.PID, e.TID}
	start, end := max(e.Start, w.ends[on]), max(e.Start+e.Length, w.ends[on])
	e.Start, e.Length, w.ends[on] = start, end-start, end
	return w.write(e)
}

// microseconds rounds down to an eighth, which a float holds exactly. Otherwise a reader's rounding
// could make slices that touch overlap.
func microseconds(d time.Duration) float64 { return float64(d/(time.Microsecond/8)) / 8 }

// Add puts a stint on its CPU's track, and whatever a job does on its thread's.
func (w *Writer) Add(s timeline.Span) error {
	w.Spans++
	comm := terminal.Escape(s.Comm)
	slice := event{Category: s.Role.String(), Type: "X", Start: microseconds(s.From), Length: microseconds(s.To) - microseconds(s.From)}
	if s.Activity == timeline.Running {
		stint := slice
		stint.Name, stint.PID, stint.TID, stint.Args = comm, cpuTracks, cpuTracks+1+s.CPU, args{Job: s.Job, TID: s.TID}
		w.threads[track{stint.PID, stint.TID}] = fmt.Sprint("CPU ", s.CPU)
		if err := w.writeSlice(stint); err != nil {
			return err
		}
		slice.Args.CPU = &s.CPU
	}
	if s.Job == 0 {
		return nil
	}
	slice.Name, slice.PID, slice.TID = s.Activity.String(), s.PID, s.TID
	slice.Args.Job, slice.Args.Phase = s.Job, s.Phase.String()
	name := fmt.Sprintf("%s (%s)", comm, s.Role)
	// Slices on one track must nest, and a sync begins and ends in the middle of a stint.
	if s.Activity == timeline.Sync {
		slice.TID, name = syncTracks+s.TID, fmt.Sprintf("%s %d syncs", comm, s.TID)
	}
	// An estimate has a name of its own, so that a count of "sync" slices is a count of calls.
	if s.Activity == timeline.Sync && s.IsSampled {
		slice.Name = "gpu-wait"
	}
	w.threads[track{slice.PID, slice.TID}] = name
	if s.TID == s.PID || w.processes[s.PID] == "" {
		w.processes[s.PID] = fmt.Sprintf("%s (job %d)", comm, s.Job)
	}
	return w.writeSlice(slice)
}

// Close names the tracks, records how many spans were dropped, and flushes.
func (w *Writer) Close(dropped uint64) error {
	for pid, name := range w.processes {
		if err := w.write(event{Name: "process_name", Type: "M", PID: pid, TID: pid, Args: args{Name: name}}); err != nil {
			return err
		}
	}
	for t, name := range w.threads {
		if err := w.write(event{Name: "thread_name", Type: "M", PID: t.pid, TID: t.tid, Args: args{Name: name}}); err != nil {
			return err
		}
	}
	fmt.Fprintf(w.out, `],"displayTimeUnit":"ms","otherData":{"clock":"CLOCK_MONOTONIC","dropped_events":%d}}`+"\n", dropped)
	return w.out.Flush()
}
