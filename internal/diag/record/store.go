package record

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	hourFormat = "2006-01-02T15"
	// blockSize is the least that a file takes of a disk.
	blockSize = 4096
	// maxBatch entries make a batch, which is read whole or not at all.
	maxBatch = 64
	// maxExpired is how many of a user's hours one Expire removes.
	maxExpired = 3
)

// file is DIR/UID/HOUR.SERIAL.vVERSION.gz: batches of JSON lines, each a gzip member. An entry is
// in the file of the hour, in UTC, in which it begins.
type file struct {
	path            string
	hour            time.Time
	serial, version int
	size            int64
	// isOpen says that this daemon began it, and that its last write was whole. So a torn batch is
	// always the last of its file.
	isOpen bool
}

func (f *file) cost() int64 { return (f.size/blockSize + 1) * blockSize }

func byAge(a, b *file) int { return cmp.Or(a.hour.Compare(b.hour), cmp.Compare(a.serial, b.serial)) }

// Store keeps entries, apart for each user. It is not safe for concurrent use, but a View is.
type Store struct {
	dir string
	// files are oldest first.
	files map[uint32][]*file
	// zip is kept, since a new one takes most of a megabyte.
	zip *gzip.Writer
}

// Open lists what is in a folder, which need not exist. It leaves alone whatever it did not name.
func Open(dir string) *Store {
	s := &Store{dir: dir, files: map[uint32][]*file{}, zip: gzip.NewWriter(nil)}
	paths, _ := fs.Glob(os.DirFS(dir), "*/*.gz") // The pattern is sound.
	for _, path := range paths {
		f := &file{path: filepath.Join(dir, path)}
		uid, uidErr := strconv.ParseUint(filepath.Dir(path), 10, 32)
		hour, rest, _ := strings.Cut(filepath.Base(path), ".")
		_, nameErr := fmt.Sscanf(rest, "%d.v%d.gz", &f.serial, &f.version)
		info, statErr := os.Lstat(f.path)
		var hourErr error
		if f.hour, hourErr = time.Parse(hourFormat, hour); errors.Join(uidErr, nameErr, statErr, hourErr) == nil && info.Mode().IsRegular() {
			f.size = info.Size()
			s.files[uint32(uid)] = append(s.files[uint32(uid)], f)
		}
	}
	for _, files := range s.files {
		slices.SortFunc(files, byAge)
	}
	return s
}

// Append returns the entries that it could not write.
func (s *Store) Append(entries []Entry) (unwritten []Entry, err error) {
	type place struct {
		uid  uint32
		hour time.Time
	}
	groups := map[place][]Entry{}
	for _, e := range entries {
		at := place{e.Job.UID, time.UnixMilli(e.Segments[0].At).UTC().Truncate(time.Hour)}
		groups[at] = append(groups[at], e)
	}
	var packed bytes.Buffer
	for at, group := range groups {
		for batch := range slices.Chunk(group, maxBatch) {
			packed.Reset()
			s.zip.Reset(&packed)
			for _, e := range batch {
				_ = json.NewEncoder(s.zip).Encode(e) // It has only plain values, and the buffer takes anything.
			}
			_ = s.zip.Close()
			if writeErr := s.write(at.uid, at.hour, packed.Bytes()); writeErr != nil {
				unwritten, err = append(unwritten, batch...), writeErr
			}
		}
	}
	return unwritten, err
}

func (s *Store) write(uid uint32, hour time.Time, batch []byte) error {
	files := s.files[uid]
	f := &file{hour: hour, version: Version}
	for _, old := range files {
		if old.hour.Equal(hour) && !f.isOpen {
			if f.serial = old.serial + 1; old.isOpen {
				f = old
			}
		}
	}
	flags := os.O_WRONLY | os.O_APPEND
	if !f.isOpen {
		f.path = filepath.Join(s.dir, fmt.Sprint(uid), fmt.Sprintf("%s.%d.v%d.gz", hour.Format(hourFormat), f.serial, Version))
		flags |= os.O_CREATE | os.O_EXCL
		if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
			return err
		}
	}
	isNew := !f.isOpen
	f.isOpen = false
	out, err := os.OpenFile(f.path, flags, 0o600)
	if !isNew && errors.Is(err, fs.ErrNotExist) { // Somebody has deleted it.
		if s.files[uid] = slices.DeleteFunc(files, func(old *file) bool { return old == f }); len(s.files[uid]) == 0 {
			delete(s.files, uid)
		}
		return s.write(uid, hour, batch)
	}
	add := func() {
		at, _ := slices.BinarySearchFunc(files, f, byAge)
		s.files[uid] = slices.Insert(files, at, f)
	}
	if errors.Is(err, fs.ErrExist) { // Somebody has restored one of this name.
		if info, err := os.Stat(f.path); err == nil {
			f.size = info.Size()
		}
		add()
		return s.write(uid, hour, batch)
	} else if err != nil {
		return err
	}
	_, err = out.Write(batch)
	if err = errors.Join(err, out.Close()); err != nil {
		if isNew {
			return errors.Join(err, os.Remove(f.path))
		}
		return errors.Join(err, os.Truncate(f.path, f.size))
	}
	f.size, f.isOpen = f.size+int64(len(batch)), true
	if isNew {
		add()
	}
	return nil
}

// Expire removes the oldest few hours of each user that ended before a time. Called every hour, it
// keeps up, and a clock that has jumped ahead cannot wipe the record at once.
func (s *Store) Expire(before time.Time) (err error) {
	for uid := range s.files {
		hours := map[time.Time]bool{}
		for len(s.files[uid]) > 0 {
			hour := s.files[uid][0].hour
			if hours[hour] = true; len(hours) > maxExpired || hour.Add(time.Hour).After(before) {
				break
			}
			err = errors.Join(err, s.removeOldest(uid))
		}
	}
	return err
}

// Shrink removes the oldest files of whoever has most, until all take no more than a size.
func (s *Store) Shrink(size int64) (err error) {
	var total int64
	costs := map[uint32]int64{}
	for uid, files := range s.files {
		for _, f := range files {
			total, costs[uid] = total+f.cost(), costs[uid]+f.cost()
		}
	}
	for total > size {
		uid := slices.MaxFunc(slices.Collect(maps.Keys(costs)), func(a, b uint32) int { return cmp.Compare(costs[a], costs[b]) })
		freed := s.files[uid][0].cost()
		total, costs[uid] = total-freed, costs[uid]-freed
		err = errors.Join(err, s.removeOldest(uid))
	}
	return err
}

func (s *Store) removeOldest(uid uint32) error {
	path := s.files[uid][0].path
	err := os.Remove(path)
	if s.files[uid] = s.files[uid][1:]; len(s.files[uid]) == 0 {
		delete(s.files, uid)
		_ = os.Remove(filepath.Dir(path)) // It stays if it holds something else.
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
