package probes

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"stoker/internal/node/gpulib"
	"stoker/policy"
)

const inspectTimeout = 2 * time.Second

// table is who maps what, and what has probes. Only the manager's goroutine uses it, but for
// log, quota and the two callbacks.
type table struct {
	engine        Engine
	log           *rationedLog
	guard         guard
	quota         *quota
	list          func() ([]uint32, error)
	inspectLater  func(pid uint32)
	workLater     func()
	confirmations map[uint32]policy.Confirmation
	optsOut       func(pid, uid uint32) bool
	spared        map[uint32]uint8
	processes     map[uint32]*process
	libraries     map[inode]*library
}

func newTable(engine Engine, log *slog.Logger, inspectLater func(pid uint32), workLater func()) *table {
	return &table{
		engine: engine, log: &rationedLog{log: log}, list: allProcesses, quota: newQuota(),
		inspectLater: inspectLater, workLater: workLater,
		guard:     guard{freed: inspectLater, stuck: map[uint32]uint32{}},
		processes: map[uint32]*process{}, libraries: map[inode]*library{},
	}
}

func (t *table) inspectAll(ctx context.Context) {
	pids, err := t.list()
	if err != nil {
		t.log.say(slog.LevelError, "cannot list the processes", "cause", err)
	}
	for _, pid := range pids {
		t.inspect(ctx, pid)
	}
}

func (t *table) inspect(ctx context.Context, pid uint32) {
	if ctx.Err() != nil {
		return
	}
	p, err := guarded(ctx, &t.guard, pid, inspectTimeout, func() (*process, error) { return readProcess(pid) }, nil)
	switch {
	case errors.Is(err, errStuck):
		t.log.say(slog.LevelWarn, "cannot read a process's mappings yet", "pid", pid, "cause", err)
	case err != nil || p == nil:
		delete(t.processes, pid)
	default:
		t.noteProcess(pid, p)
	}
}

func (t *table) noteProcess(pid uint32, p *process) {
	if last := t.processes[pid]; last != nil {
		p.retries, p.activeAt = last.retries, last.activeAt
	}
	p.optedOut = t.optsOut != nil && t.optsOut(pid, p.uid)
	t.processes[pid] = p
	for _, m := range p.mappings {
		t.noteRewrite(m.file)
		if lib := t.libraries[m.file.inode]; lib != nil && t.callsForProbes(pid, m) {
			lib.wasUnused = false
		}
	}
}

// retryMoved inspects again the processes in which a mapping was gone by the time it was opened.
// The dynamic linker maps a library whole, which is the event, and then cuts it into segments.
func (t *table) retryMoved() {
	const maxRetries = 5
	for pid, p := range t.processes {
		if !slices.ContainsFunc(p.mappings, func(m mapping) bool { return errors.Is(m.refusal, os.ErrNotExist) }) {
			p.retries = 0
		} else if p.retries < maxRetries {
			p.retries++
			t.inspectLater(pid)
		}
	}
}

// noteRewrite drops the probes of a file that has changed in place, since their offsets or their
// trust are those of what it was.
func (t *table) noteRewrite(file identity) {
	lib := t.libraries[file.inode]
	if lib == nil || lib.file == file {
		return
	}
	t.release(lib)
	for _, p := range t.processes {
		for i := range p.mappings {
			if p.mappings[i].file.inode == file.inode {
				p.mappings[i].file = file
			}
		}
	}
}

func (m mapping) isTrustedDriver() bool { return m.kind.IsDriver() && m.file.rootOnly }

func (m mapping) library() gpulib.Library {
	return gpulib.Library{Path: m.path, Kind: m.kind, Trusted: m.isTrustedDriver()}
}

func (t *table) isJob(pid uint32) bool {
	confirmation, known := t.confirmations[pid]
	return known && confirmation != policy.Denied
}

func (t *table) callsForProbes(pid uint32, m mapping) bool {
	if t.processes[pid].optedOut {
		return false
	}
	if !m.kind.IsDriver() {
		return t.isJob(pid) || slices.ContainsFunc(t.processes[pid].mappings, mapping.isTrustedDriver)
	}
	// A driver that could not be identified may be the system's, so the log must say why.
	return m.isTrustedDriver() || t.confirmations[pid] == policy.Confirmed || m.refusal != nil
}

// wanted yields the mappings that call for probes, each with its process.
func (t *table) wanted() iter.Seq2[uint32, *mapping] {
	return func(yield func(uint32, *mapping) bool) {
		for pid, p := range t.processes {
			for i, m := range p.mappings {
				if t.callsForProbes(pid, m) && !yield(pid, &p.mappings[i]) {
					return
				}
			}
		}
	}
}

// sweep releases the libraries that no process has mapped since the last one, so that a loop of short
// jobs keeps its probes. A twin does not count, or probes would keep a dead container's overlay alive.
func (t *table) sweep(ctx context.Context) {
	for pid := range t.processes {
		if errors.Is(unix.Kill(int(pid), 0), unix.ESRCH) {
			delete(t.processes, pid)
		}
	}
	used := t.used(ctx)
	for _, lib := range t.libraries {
		if lib.wasUnused && !used[lib.file.inode] {
			// Children that inherited it came with no event.
			t.inspectAll(ctx)
			used = t.used(ctx)
			break
		}
	}
	for _, lib := range t.libraries {
		if lib.wasUnused && !used[lib.file.inode] {
			t.release(lib)
		}
		lib.wasUnused, lib.wasSwept = !used[lib.file.inode], true
	}
	for _, uid := range t.quota.sweep() {
		t.log.say(slog.LevelWarn, "a user's processes switch probes too often, so some wait for theirs", "uid", uid)
	}
}

// used looks for one process that still maps each library. The others may have called exec or
// dlclose unnoticed; that matters only when they are the last.
func (t *table) used(ctx context.Context) map[inode]bool {
	used := map[inode]bool{}
	for pid, m := range t.wanted() {
		if m.refusal != nil || used[m.file.inode] {
			continue
		}
		link := m.link(pid)
		_, err := guarded(ctx, &t.guard, pid, inspectTimeout, func() (os.FileInfo, error) { return os.Lstat(link) }, nil)
		if err == nil || errors.Is(err, errStuck) {
			used[m.file.inode] = true
		} else {
			t.inspectLater(pid)
		}
	}
	return used
}

func (t *table) ncclRanges() map[uint32]Range {
	ranges := map[uint32]Range{}
	for pid, p := range t.processes {
		if code := p.ncclRange(); code != (Range{}) {
			ranges[pid] = code
		}
	}
	return ranges
}
