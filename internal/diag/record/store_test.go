package record

import (
	"bytes"
	"compress/gzip"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

var dawn = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

func entry(uid, pid uint32, after time.Duration) Entry {
	return Entry{Job: Job{PID: pid, UID: uid, Comm: "a\n\"b"}, Segments: []Segment{{At: dawn.Add(after).UnixMilli(), Length: 1000}}}
}

func mustAppend(t *testing.T, s *Store, entries ...Entry) {
	t.Helper()
	if left, err := s.Append(entries); err != nil || left != nil {
		t.Fatal(left, err)
	}
}

func read(t *testing.T, dir string) (entries []Entry, unreadable int) {
	t.Helper()
	view := Open(dir).View(func(uint32) bool { return true }, dawn, dawn.AddDate(1, 0, 0), nil)
	unreadable, err := view.Each(t.Context(), func(e *Entry) { entries = append(entries, *e) })
	if err != nil {
		t.Fatal(err)
	}
	return entries, unreadable
}

func pids(entries []Entry) (pids []uint32) {
	for _, e := range entries {
		pids = append(pids, e.Job.PID)
	}
	slices.Sort(pids)
	return pids
}

// The file was not written by this package, and stands for those of every release that has it.
func TestFormat1Opens(t *testing.T) {
	got, unreadable := read(t, "testdata/format1")
	want := []Entry{{
		Job:      Job{PID: 41, Born: 5, Parent: 40, UID: 1000, Comm: "python", Workload: "stoker-job-7.service", Submitted: 7, Name: "train", GPUs: []int{2}},
		Segments: []Segment{{At: 1796083200000, Length: 10000, Spent: [8]int64{1, 2, 3, 4, 5, 6, 7, 8}, Lost: map[string]int64{"stall": 200}, Stalls: 1}},
		Stalls:   []Stall{{At: 1796083201000, Length: 230, Lost: 200, Cause: "stall", Activity: "asleep", SleptIn: "futex", Rival: &Rival{9, 0, "make"}, Ranks: []uint32{42}, IsOngoing: true}},
		Findings: []Finding{{At: 1796083210000, Cause: "stall", Weight: 200, Evidence: "a", ForRoot: "b", Advice: "c"}},
	}}
	if diff := cmp.Diff(want, got); diff != "" || unreadable != 0 {
		t.Error(diff, unreadable)
	}
}

func TestDamageCostsOnlyTheRestOfItsFile(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir)
	var ends []int64
	for pid := range uint32(4) {
		mustAppend(t, s, entry(1, pid, time.Minute))
		ends = append(ends, s.files[1][0].size)
	}
	mustAppend(t, Open(dir), entry(1, 10, time.Minute)) // after a restart
	path := s.files[1][0].path
	whole, _ := os.ReadFile(path)
	rapid.Check(t, func(r *rapid.T) {
		at, damaged := rapid.IntRange(0, len(whole)-1).Draw(r, "at"), slices.Clone(whole)
		if damaged[at] ^= rapid.ByteRange(1, 255).Draw(r, "bits"); rapid.Bool().Draw(r, "is cut") {
			damaged = whole[:at]
		}
		_ = os.WriteFile(path, damaged, 0o600)
		got, unreadable := read(t, dir)
		sound, _ := slices.BinarySearch(ends, int64(at)+1)
		// Some of a header's bytes mean nothing, and a cut between batches leaves no trace.
		if n := len(got) - 1; n < sound || n < 4 && unreadable != 1 && len(damaged) > 0 && !slices.Contains(ends, int64(len(damaged))) {
			r.Fatalf("got %v and %d unreadable; want the first %d", pids(got), unreadable, sound)
		}
		for _, e := range got {
			if diff := cmp.Diff(entry(1, e.Job.PID, time.Minute), e); diff != "" {
				r.Fatal(diff)
			}
		}
	})
}

func TestARepackedFileMayHaveEmptyLines(t *testing.T) {
	dir := t.TempDir()
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = zip.Write([]byte("{\"job\":{\"pid\":1}}\r\n\r\n{\"job\":{\"pid\":2}}\n\n"))
	_ = zip.Close()
	if err := Open(dir).write(1, dawn, packed.Bytes()); err != nil {
		t.Fatal(err)
	}
	if got, unreadable := read(t, dir); !slices.Equal(pids(got), []uint32{1, 2}) || unreadable != 0 {
		t.Errorf("got %v and %d unreadable", pids(got), unreadable)
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	mustAppend(t, Open(dir), entry(1, 1, 0))
	later, notes := filepath.Join(dir, "1", "2026-12-01T00.1.v2.gz"), filepath.Join(dir, "1", "notes.gz")
	for _, path := range []string{later, notes} {
		_ = os.WriteFile(path, []byte("x"), 0o600)
	}
	mustAppend(t, Open(dir), entry(1, 2, 0))
	if got, unreadable := read(t, dir); !slices.Equal(pids(got), []uint32{1, 2}) || unreadable != 1 {
		t.Errorf("got %v and %d unreadable", pids(got), unreadable)
	}
	if err := Open(dir).Shrink(0); err != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(dir + "/*/*"); !slices.Equal(left, []string{notes}) {
		t.Errorf("%q are left", left)
	}
}

func TestAWriteThatIsCutShortIsTakenBack(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir)
	mustAppend(t, s, entry(1, 1, 0))
	var usual unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_FSIZE, &usual)
	signal.Ignore(unix.SIGXFSZ)
	_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(s.files[1][0].size + 20), Max: usual.Max})
	left, err := s.Append([]Entry{entry(1, 2, 0)})
	_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &usual)
	if err == nil || len(left) != 1 {
		t.Fatal(left, err)
	}
	mustAppend(t, s, left...)
	if got, unreadable := read(t, dir); !slices.Equal(pids(got), []uint32{1, 2}) || unreadable != 0 {
		t.Errorf("got %v and %d unreadable", pids(got), unreadable)
	}
}

func TestTheOpenFileMayBeDeleted(t *testing.T) {
	for _, deleted := range []string{"1/2026-12-01T00.0.v1.gz", "1", "."} {
		dir := t.TempDir()
		s := Open(dir)
		mustAppend(t, s, entry(1, 1, 0))
		if err := os.RemoveAll(filepath.Join(dir, deleted)); err != nil {
			t.Fatal(err)
		}
		mustAppend(t, s, entry(1, 2, 0))
		mustAppend(t, s, entry(1, 3, 0))
		if got, unreadable := read(t, dir); !slices.Equal(pids(got), []uint32{2, 3}) || unreadable != 0 || len(s.files[1]) != 1 {
			t.Errorf("without %s: got %v and %d unreadable, in %d files", deleted, pids(got), unreadable, len(s.files[1]))
		}
	}
}

func TestAFileMayBeRestoredUnderAnOpenStore(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir)
	mustAppend(t, Open(dir), entry(1, 1, 0))
	mustAppend(t, s, entry(1, 2, 0))
	if got, unreadable := read(t, dir); !slices.Equal(pids(got), []uint32{1, 2}) || unreadable != 0 {
		t.Errorf("got %v and %d unreadable", pids(got), unreadable)
	}
}

func TestLimits(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir)
	mustAppend(t, s, entry(2, 100, 0))
	for hour := range 10 {
		mustAppend(t, s, entry(1, uint32(hour), time.Duration(hour)*time.Hour))
	}
	expect := func(what string, err error, want ...uint32) {
		t.Helper()
		if got, _ := read(t, dir); err != nil || !slices.Equal(pids(got), want) {
			t.Errorf("%s: got %v, %v; want %v", what, pids(got), err, want)
		}
	}
	expect("whoever has most gives way", s.Shrink(9*blockSize), 2, 3, 4, 5, 6, 7, 8, 9, 100)
	expect("an hour goes when all of it is old", s.Expire(dawn.Add(3*time.Hour+time.Minute)), 3, 4, 5, 6, 7, 8, 9)
	expect("a jump of the clock takes a few", s.Expire(dawn.AddDate(10, 0, 0)), 6, 7, 8, 9)
}
