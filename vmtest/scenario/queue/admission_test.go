package queue_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"stoker/internal/queue/admission"
	"stoker/internal/queue/jobinfo"
	"stoker/internal/queue/request"
	"stoker/vmtest"
)

// allocate submits a job that holds some memory until it is let go.
func (n *node) allocate(t *testing.T, user int, flags string, mib int) (id uint64, letGo func()) {
	t.Helper()
	gate, open := n.gate(t)
	return submit(t, user, flags, "sh", "-c", fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 | cat %s", mib, gate)), open
}

// isConnected reports whether a process holds a connected Unix socket.
func isConnected(t *testing.T, pid int) bool {
	const connected = 3
	proc, err := procfs.NewProc(pid)
	must(t, err)
	targets, _ := proc.FileDescriptorTargets() // It may be closing some.
	system, _ := procfs.NewDefaultFS()         // NewProc fails if this does.
	sockets, err := system.NetUNIX()
	must(t, err)
	return slices.ContainsFunc(sockets.Rows, func(s *procfs.NetUNIXLine) bool {
		return s.State == connected && slices.Contains(targets, fmt.Sprintf("socket:[%d]", s.Inode))
	})
}

func awaitPeak(t *testing.T, id uint64, mib int) {
	t.Helper()
	vmtest.Eventually(t, fmt.Sprintf("a sample of %d MiB", mib), func() bool { return jobOf(t, id).Peak >= request.Size(mib)<<20 })
}

// One job goes from its cap to a prediction, overruns it, and runs out of memory. In between the
// daemon is away while a run ends.
func testAdmission(t *testing.T, n *node) {
	const flags = "--name eval --profile small --memory 400M"
	start := func(mib int, reservedMiB request.Size, kind admission.Kind) (uint64, func()) {
		t.Helper()
		id, letGo := n.allocate(t, alice, flags, mib)
		if got := jobOf(t, id).Reservation; got.Reserved != reservedMiB<<20 || got.Basis.Kind != kind {
			t.Fatalf("job %d reserves %v, want %d MiB by %s", id, got, reservedMiB, kind)
		}
		return id, letGo
	}
	for range 2 {
		id, letGo := start(20, 400, admission.KindCap)
		awaitPeak(t, id, 20)
		letGo()
		await(t, id, jobinfo.Succeeded, "")
	}

	id, letGo := start(270, 256, admission.KindJob)
	if listing := as(alice, "jobs").Output(t); !strings.Contains(listing, "256 MiB: p95 of 2 runs, plus 15%") {
		t.Errorf("the basis is not in\n%s", listing)
	}
	awaitPeak(t, id, 270)
	waiter := as(alice, "wait", fmt.Sprint(id)).Start(t)
	vmtest.Eventually(t, "the waiter to connect", func() bool { return isConnected(t, waiter.Pid) })
	vmtest.Output(t, "systemctl", "kill", "--signal=KILL", "stoker")
	letGo()
	vmtest.Output(t, "systemctl", "restart", "stoker")
	if job := await(t, id, jobinfo.Succeeded, ""); *job.ExitCode != 0 || waiter.Wait() != 0 {
		t.Errorf("after the restart: %+v; wait printed %q", job, waiter.Log())
	}

	id, _ = start(450, 400, admission.KindOverran)
	await(t, id, jobinfo.OOM, "its cap was 400 MiB")
	refused(t, as(alice, "wait", fmt.Sprint(id)), "ended as oom")
	id, _ = start(20, 400, admission.KindUnpredictable)
	await(t, id, jobinfo.Running, "")

	scrape := vmtest.Metrics(t)
	if scrape.Value("stoker_queue_reservations_total", "basis", "overran") != 1 || scrape.Value("stoker_queue_overruns_total") < 1 {
		t.Error("the metrics lack the overrun, or the reservation that followed it")
	}
	predicted := vmtest.Command{User: alice, Argv: []string{
		"sh", "-c", `"$0" history --json | "$0" predict --history - --profile small --cap 400M eval`, vmtest.Binary(),
	}}.Output(t)
	until := jobOf(t, id).Reservation.Basis.Until
	if want := fmt.Sprintf(`{"policy":"measured","reserved":%d,"basis":{"kind":"unpredictable","until":%d}}`+"\n", 400<<20, until); predicted != want {
		t.Errorf("predict printed %s, want %s", predicted, want)
	}
}
