package probes

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stoker/internal/node/gpulib"
	"stoker/policy"
)

func TestWhatCallsForProbes(t *testing.T) {
	const noJob = policy.Confirmation(255)
	system := mapping{kind: gpulib.CUDA, path: "system", file: identity{rootOnly: true}}
	own, nccl := mapping{kind: gpulib.CUDA, path: "own"}, mapping{kind: gpulib.NCCL, path: "nccl", file: identity{rootOnly: true}}
	for _, test := range []struct {
		confirmation policy.Confirmation
		mappings     []mapping
		want         []string
	}{
		{noJob, []mapping{system, own, nccl}, []string{"system", "nccl"}},
		{noJob, []mapping{own, nccl}, nil},
		{noJob, []mapping{{kind: gpulib.CUDA, path: "refused", refusal: errUserFileSystem}, nccl}, []string{"refused"}},
		{policy.Denied, []mapping{own, nccl}, nil},
		{policy.Unchecked, []mapping{own, nccl}, []string{"nccl"}},
		{policy.Confirmed, []mapping{own, nccl}, []string{"own", "nccl"}},
	} {
		table := table{processes: map[uint32]*process{1: {mappings: test.mappings}}}
		if test.confirmation != noJob {
			table.confirmations = map[uint32]policy.Confirmation{1: test.confirmation}
		}
		var got []string
		for _, m := range table.wanted() {
			got = append(got, m.path)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("confirmation %d: got %q, want %q", test.confirmation, got, test.want)
		}
	}
}

type countedProbes struct {
	Sites
	closed int
}

func (p *countedProbes) Close() error {
	p.closed++
	return nil
}

func emptyTable() *table {
	t := newTable(nil, slog.New(slog.DiscardHandler), func(uint32) {}, func() {})
	t.list = func() ([]uint32, error) { return nil, nil }
	return t
}

func TestUsersCannotCrowdOutTrustedLibraries(t *testing.T) {
	table := emptyTable()
	fill := func(uid uint32, trusted bool) (added int) {
		for lib := (&library{Library: gpulib.Library{Trusted: trusted}, uid: uid, probes: &links{sites: &countedProbes{}}}); table.checkRoom(lib) == nil; added++ {
			table.libraries[inode{number: uint64(len(table.libraries))}] = lib
		}
		return added
	}
	if first := fill(1000, false); first != maxLibrariesPerUser {
		t.Errorf("one user has %d libraries", first)
	}
	for uid := range uint32(100) {
		fill(uid, false)
	}
	if left := fill(0, true); left != trustedReserve {
		t.Errorf("there is room for %d trusted libraries", left)
	}
}

func TestReleases(t *testing.T) {
	file := identity{inode: inode{number: 1}, rootOnly: true}
	probed := func() (*table, *countedProbes) {
		table, probes := emptyTable(), &countedProbes{}
		table.libraries[file.inode] = &library{file: file, probes: &links{sites: probes}}
		table.processes[1<<30] = &process{mappings: []mapping{{kind: gpulib.CUDA, file: file}}}
		return table, probes
	}

	table, probes := probed()
	for sweeps, want := range []int{0, 1, 1} {
		if table.sweep(t.Context()); probes.closed != want {
			t.Errorf("%d sweeps after its process ended, closed %d times", sweeps+1, probes.closed)
		}
	}

	table, probes = probed()
	for range 3 {
		table.noteProcess(1<<30, &process{mappings: []mapping{{kind: gpulib.CUDA, file: file}}})
		if table.sweep(t.Context()); probes.closed != 0 {
			t.Fatal("released a library whose users come and go between the sweeps")
		}
	}

	table, probes = probed()
	if table.noteRewrite(file); probes.closed != 0 {
		t.Error("released a file that has not changed")
	}
	table.noteRewrite(identity{inode: file.inode})
	if probes.closed != 1 || table.processes[1<<30].mappings[0].isTrustedDriver() {
		t.Error("a file that others can now write keeps its probes or its trust")
	}
}

func TestContainersOfOneImageShareProbes(t *testing.T) {
	first := identity{inode: inode{device: 1, number: 7}, size: 100, rootOnly: true, born: unix.StatxTimestamp{Sec: 1, Nsec: 2}}
	for name, test := range map[string]struct {
		change func(first, second *identity)
		shared bool
	}{
		"one file through two overlays": {func(_, _ *identity) {}, true},
		"a copy in the upper layer":     {func(_, second *identity) { second.born.Nsec++ }, false},
		"another file":                  {func(_, second *identity) { second.number++ }, false},
		"snapshots, not overlays":       {func(first, second *identity) { first.born, second.born = unix.StatxTimestamp{}, unix.StatxTimestamp{} }, false},
	} {
		first, second := first, first
		second.device++
		test.change(&first, &second)
		table := emptyTable()
		lib := &library{file: first, probes: &links{sites: &countedProbes{}}}
		table.libraries[first.inode] = lib
		// The process does not exist, so an attempt to attach leaves a refusal.
		p := &process{mappings: []mapping{{kind: gpulib.CUDA, file: second}}}
		table.processes[1<<30] = p
		if table.attachWanted(t.Context()); (p.mappings[0].refusal == nil) != test.shared {
			t.Errorf("%s: the attempt to attach ended in %v", name, p.mappings[0].refusal)
		}
		table.release(lib)
		if table.attachWanted(t.Context()); p.mappings[0].refusal == nil {
			t.Errorf("%s: no attempt to attach once the first has gone", name)
		}
	}
}

func TestLogIsRationed(t *testing.T) {
	var out strings.Builder
	log := rationedLog{log: slog.New(slog.NewTextHandler(&out, nil))}
	for range 1000 {
		log.say(slog.LevelWarn, "again")
	}
	if text := out.String(); strings.Count(text, "\n") != 61 || !strings.Contains(text, "leaving out") {
		t.Errorf("log:\n%s", text)
	}
}
