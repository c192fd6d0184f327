package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"time"

	"stoker/internal/node/gpulib"
)

const (
	attachTimeout = 30 * time.Second

	maxLibraries = 256
	// trustedReserve of those are kept for trusted copies of a driver.
	trustedReserve = 64
	// maxLibrariesPerUser does not apply to root, who runs most containers.
	maxLibrariesPerUser = 16
)

// library is a file that was given to the engine.
type library struct {
	gpulib.Library
	file identity
	// uid is the user whose process brought it in.
	uid uint32
	// probes is nil if the engine refused the file, which is then not tried again until it changes.
	// Only [table.patch] may call it.
	probes *links
	// patched is closed once the last call on probes has returned.
	patched chan struct{}
	// wasUnused is whether the last sweep found no user, and none has come since.
	wasUnused bool
	// wasSwept is whether a sweep has come since the probes were last aimed.
	wasSwept bool
}

// rejection is an error that is about the file itself, whichever process maps it.
type rejection struct{ error }

func (t *table) attachWanted(ctx context.Context) {
	for pid, m := range t.wanted() {
		err := m.refusal
		if t.libraries[m.file.inode] != nil || t.hasTwin(m.file) {
			continue
		}
		if err == nil && ctx.Err() == nil {
			err = t.add(ctx, pid, m)
		}
		if err != nil && !m.reported && !errors.Is(err, fs.ErrNotExist) {
			m.reported = true
			t.log.say(slog.LevelWarn, "not probing a library", "path", m.path, "pid", pid, "cause", err)
		}
	}
}

// hasTwin reports whether the file has probes by way of another overlay. A second set would see
// each call again. Those go with that overlay's last user, and the file then gets its own.
func (t *table) hasTwin(file identity) bool {
	for _, lib := range t.libraries {
		if lib.probes != nil && file.isTwinOf(lib.file) {
			return true
		}
	}
	return false
}

func (t *table) add(ctx context.Context, pid uint32, m *mapping) error {
	lib := &library{Library: m.library(), file: m.file, uid: t.processes[pid].uid}
	if err := t.checkRoom(lib); err != nil {
		return err
	}
	link, isSelect := m.link(pid), t.optsOut != nil
	probes, err := guarded(ctx, &t.guard, pid, attachTimeout, func() (*links, error) {
		file, err := open(link, lib.file)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		sites, err := t.engine.FindSites(file, lib.Kind, lib.Trusted)
		if err != nil {
			return nil, rejection{err}
		}
		if isSelect {
			return newLinks(sites), nil
		}
		probes, err := attachAll(sites)
		if err != nil {
			return nil, rejection{err}
		}
		return probes, nil
	}, func(late *links) { _ = late.Close() })

	if _, rejected := errors.AsType[rejection](err); err != nil && !rejected {
		m.refusal = err
		return err
	}
	lib.probes, t.libraries[lib.file.inode] = probes, lib
	if err == nil {
		t.log.say(slog.LevelInfo, "probing a library", "path", lib.Path, "trusted", lib.Trusted)
	}
	return err
}

func (t *table) checkRoom(next *library) error {
	all, users := 0, 0
	for _, lib := range t.libraries {
		if lib.probes != nil {
			all++
			if lib.uid == next.uid {
				users++
			}
		}
	}
	switch {
	case next.uid != 0 && users >= maxLibrariesPerUser:
		return fmt.Errorf("user %d has reached the limit of %d probed libraries", next.uid, maxLibrariesPerUser)
	case all >= maxLibraries, !next.Trusted && all >= maxLibraries-trustedReserve:
		return fmt.Errorf("%d libraries have probes already, which is the limit", all)
	}
	return nil
}

func (t *table) release(lib *library) {
	delete(t.libraries, lib.file.inode)
	if lib.probes == nil {
		return
	}
	t.patch(lib, "cannot remove the probes of a library", func() error {
		err := lib.probes.Close()
		if err == nil {
			t.log.say(slog.LevelInfo, "released a library", "path", lib.Path)
		}
		return err
	})
}

func (t *table) probed() []gpulib.Library {
	var list []gpulib.Library
	for _, lib := range t.libraries {
		if lib.probes != nil {
			list = append(list, lib.Library)
		}
	}
	slices.SortFunc(list, func(a, b gpulib.Library) int { return cmp.Compare(a.Path, b.Path) })
	return list
}

// rationedLog keeps a user who maps libraries in a loop from filling the log.
type rationedLog struct {
	log *slog.Logger

	mu    sync.Mutex
	since time.Time
	lines int
}

func (r *rationedLog) say(level slog.Level, message string, args ...any) {
	const linesPerMinute = 60
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > time.Minute {
		r.since, r.lines = time.Now(), 0
	}
	switch r.lines++; {
	case r.lines <= linesPerMinute:
		r.log.Log(context.Background(), level, message, args...)
	case r.lines == linesPerMinute+1:
		r.log.Warn("leaving out messages about libraries for up to a minute")
	}
}
