package daemon_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"stoker/vmtest"
)

// hasReturnProbes asks the kernel for the flags of the daemon's links, since 6.12 gives both kinds of probe one name.
func hasReturnProbes(t *testing.T) bool {
	t.Helper()
	held := vmtest.Output(t, "sh", "-c", fmt.Sprintf("cat /proc/%d/fdinfo/* 2>/dev/null; true", statusOf(t).PID))
	probes := regexp.MustCompile(`probe_multi\nlink_id:\t(\d+)`).FindAllStringSubmatch(held, -1)
	if len(probes) == 0 {
		t.Fatal("the daemon holds no probe at all")
	}
	return slices.ContainsFunc(probes, func(match []string) bool {
		id, _ := strconv.ParseUint(match[1], 10, 32) // It is digits.
		l, err := link.NewFromID(link.ID(id))
		if errors.Is(err, os.ErrNotExist) { // The daemon has just taken it off.
			return false
		}
		if err != nil {
			t.Fatal(err)
		}
		info, err := l.Info()
		if err := errors.Join(err, l.Close()); err != nil {
			t.Fatal(err)
		}
		return info.UprobeMulti().Flags&unix.BPF_F_UPROBE_MULTI_RETURN != 0
	})
}

func TestReturnProbesNeedProofOfSafety(t *testing.T) {
	buildSim(t)
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		system := copySim(t, "system", 0)
		for name, proven := range map[string]bool{"the kernel passes the test": true, "the test is prevented": false} {
			t.Run(name, func(t *testing.T) {
				if !proven {
					vmtest.WithoutReturnProbes(t)
				}
				kernelLog := vmtest.Output(t, "dmesg")
				job := runJob(t, system, alice)
				daemon := vmtest.StartStoker(t, "--observe")
				awaitRole(t, job.PID, "launcher")
				if got := hasReturnProbes(t); got != proven {
					t.Errorf("return probes are attached: %v", got)
				}
				doctor, _ := vmtest.Command{Argv: []string{vmtest.Binary(), "doctor"}, User: alice}.Try(t)
				for _, text := range []string{daemon.Log(), doctor} {
					if strings.Contains(text, "return probe") == proven {
						t.Errorf("with the proof %v, stoker says:\n%s", proven, text)
					}
				}
				if news := strings.TrimPrefix(vmtest.Output(t, "dmesg"), kernelLog); strings.Contains(news, "stoker") || strings.Contains(news, "audit") {
					t.Errorf("the kernel logged:\n%s", news)
				}
			})
		}
	})
}
