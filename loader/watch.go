package loader

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unsafe"

	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"stoker/internal/diag/timeline"
	"stoker/policy"
)

// Detail says what a Watch records.
type Detail int

// The levels of detail.
const (
	// Totals keeps ledgers and rivalries.
	Totals Detail = iota
	// SyncSpans sends a span for each sync, and hooks nothing else.
	SyncSpans
	// AllSpans sends one for each activity in a job, and for each stint on a CPU outside them.
	AllSpans
)

// spanBuffer holds about 260,000 spans.
const spanBuffer = 16 << 20

// Watch follows the threads of GPU jobs closely. It is not safe for concurrent use.
type Watch struct {
	objects watchObjects
	hooks   closers
	settle  *link.Iter
	ring    *ringbuf.Reader
}

// Now reads the clock of the spans.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Fails only for an unknown clock.
	return time.Duration(now.Nano())
}

// Watch loads and attaches a watch, which records from Start to Stop.
func (e *Engine) Watch(detail Detail, cpus []policy.CPU) (_ *Watch, err error) {
	spec, err := loadWatch()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(spec.Variables["cpu_nodes"].Set(nodesOf(cpus)), spec.Variables["wants_spans"].Set(detail != Totals)); err != nil {
		return nil, err
	}
	spec.Maps["spans"].MaxEntries = spanBuffer
	if detail == Totals {
		spec.Maps["spans"].MaxEntries = uint32(os.Getpagesize())
	}
	spec.Programs["watch_sync"].AttachTarget = e.sense.ProbeSyncReturn
	spec.Programs["watch_poll"].AttachTarget = e.sense.ProbeQuery

	w := &Watch{}
	if err := spec.LoadAndAssign(&w.objects, e.sharing(spec)); err != nil {
		return nil, loadError("the watch", err)
	}
	if err := w.attach(detail); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func nodesOf(cpus []policy.CPU) (nodes [policy.MaxCPUs]uint8) {
	for _, cpu := range cpus {
		nodes[cpu.ID] = uint8(cpu.Node)
	}
	return nodes
}

func (w *Watch) attach(detail Detail) (err error) {
	o := &w.objects
	if detail == SyncSpans {
		w.hooks, err = attachTracing(o.WatchSync, o.WatchPoll)
	} else if w.hooks, err = attachTracing(o.WatchSync, o.WatchPoll, o.WatchTimer, o.WatchWaking, o.WatchWakeup, o.WatchSwitch); err == nil {
		if w.settle, err = link.AttachIter(link.IterOptions{Program: o.WatchSettle}); err == nil {
			w.hooks = append(w.hooks, w.settle)
		}
	}
	if err != nil {
		return err
	}
	if w.ring, err = ringbuf.NewReader(o.Spans); err != nil {
		return fmt.Errorf("open the span buffer: %w", err)
	}
	w.hooks = append(w.hooks, w.ring)
	return nil
}

// Close removes all that the watch added to the kernel.
func (w *Watch) Close() error { return errors.Join(w.hooks.Close(), w.objects.Close()) }

// Start begins to record.
func (w *Watch) Start() error {
	return errors.Join(w.objects.StartedAt.Set(Now()), w.turn(true))
}

// Stop ends the recording, and with it what each thread is doing.
func (w *Watch) Stop() error { return w.turn(false) }

func (w *Watch) turn(on bool) error {
	if err := w.objects.IsOn.Set(on); err != nil || w.settle == nil {
		return err
	}
	walk, err := w.settle.Open()
	if err != nil {
		return fmt.Errorf("visit the threads: %w", err)
	}
	defer walk.Close()
	_, err = io.Copy(io.Discard, walk)
	return err
}

// Dropped counts the records that found no room.
func (w *Watch) Dropped() (n uint64, err error) {
	err = w.objects.NrDropped.Get(&n)
	return n, err
}

// bytesOf is for a value that has the C layout.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value)) //nolint:gosec // It covers the value and no more.
}

// drain visits the records that a ring holds now.
func drain[T any](ring *ringbuf.Reader, visit func(*T)) error {
	const headerSize = 8
	var (
		value  T
		record ringbuf.Record
	)
	raw := bytesOf(&value)
	ring.SetDeadline(time.Now())
	for left := ring.AvailableBytes() / (headerSize + len(raw)); left > 0; {
		if err := ring.ReadInto(&record); errors.Is(err, os.ErrDeadlineExceeded) {
			continue // the kernel is still writing the next one
		} else if err != nil {
			return fmt.Errorf("read a ring buffer: %w", err)
		}
		copy(raw, record.RawSample)
		visit(&value)
		left--
	}
	return nil
}

// Spans returns those that have ended since the last call.
func (w *Watch) Spans() (spans []timeline.Span, err error) {
	err = drain(w.ring, func(s *watchSpan) {
		spans = append(spans, timeline.Span{
			From: time.Duration(s.From), To: time.Duration(s.To), TID: s.Tid, PID: s.Pid, Job: s.Job, CPU: s.Cpu,
			Comm: unix.ByteSliceToString(s.Comm[:]), Activity: timeline.Activity(s.Activity),
			Role: policy.Role(s.Role), Phase: policy.Phase(s.Phase), IsSampled: s.IsSampled,
		})
	})
	return spans, err
}

// Ledgers returns one for each thread that was in a job, in no order. Call it after Stop.
func (w *Watch) Ledgers() ([]timeline.Ledger, error) {
	all, err := entries[uint32, watchLedger](w.objects.Ledgers)
	var ledgers []timeline.Ledger
	for tid, l := range all {
		ledger := timeline.Ledger{
			TID: tid, PID: l.Pid, UID: l.Uid, Job: l.Job, Role: policy.Role(l.Role),
			CPU: time.Duration(l.CpuNs), Remote: time.Duration(l.RemoteNs), Syncs: l.NrSyncs, UsesNCCL: l.UsesNccl,
			Work: time.Duration(l.WorkNs), IsSampled: l.IsSampled,
		}
		for activity, ns := range l.SpentNs {
			ledger.Spent[activity] = time.Duration(ns)
		}
		ledgers = append(ledgers, ledger)
	}
	return ledgers, err
}

// Rivalries returns who ran while the jobs waited, in no order. Call it after Stop.
func (w *Watch) Rivalries() ([]timeline.Rivalry, error) {
	all, err := entries[watchRivalry, watchRival](w.objects.Rivals)
	var rivalries []timeline.Rivalry
	for key, r := range all {
		rivalries = append(rivalries, timeline.Rivalry{
			Job: key.Job, Role: policy.Role(key.Role), PID: key.Pid, UID: r.Uid, RivalJob: r.Job,
			Comm: unix.ByteSliceToString(r.Comm[:]), Time: time.Duration(r.Ns),
		})
	}
	return rivalries, err
}
