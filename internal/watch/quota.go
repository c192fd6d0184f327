package watch

import (
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"stoker/internal/cgroups"
	"stoker/policy/diagnosis"
)

// limit is a cgroup that has a cpu.max.
type limit struct {
	path string
	cpus float64
}

// usage is a cgroup's totals.
type usage struct{ used, throttled time.Duration }

// field returns the rest of a kernel file's first line that has a prefix, or "".
func field(file, prefix string) string {
	text, _ := os.ReadFile(file) // What has gone has no fields.
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, prefix); ok {
			return value
		}
	}
	return ""
}

// limitsOf returns the limits that each process is under.
func limitsOf(pids []uint32) map[uint32][]limit {
	limits := map[uint32][]limit{}
	for _, pid := range pids {
		dir, _ := cgroups.OfProcess(pid) // "/" if it has gone
		for ; path.IsAbs(dir) && dir != "/"; dir = path.Dir(dir) {
			var quota, period float64
			if _, err := fmt.Sscan(field(cgroups.Root+dir+"/cpu.max", ""), &quota, &period); err == nil {
				limits[pid] = append(limits[pid], limit{dir, quota / period})
			}
		}
	}
	return limits
}

// readUsage adds stoker's throttling to the kernel's, since each counts only under its own scheduler.
func (w *Watcher) readUsage(limits map[uint32][]limit) (map[string]usage, error) {
	usages := map[string]usage{}
	for _, chain := range limits {
		for _, l := range chain {
			usages[l.path] = usage{microseconds(l.path, "usage_usec "), microseconds(l.path, "throttled_usec ")}
		}
	}
	throttling, err := w.Engine.Throttling()
	for _, t := range throttling {
		dir, _ := cgroups.PathOf(t.ID) // One that has gone matches nothing.
		if u, wanted := usages[dir]; wanted {
			usages[dir] = usage{u.used, u.throttled + t.Time}
		}
	}
	return usages, err
}

func microseconds(cgroup, key string) time.Duration {
	var n int64
	_, _ = fmt.Sscan(field(cgroups.Root+cgroup+"/cpu.stat", key), &n) // 0 if it has gone
	return time.Duration(n) * time.Microsecond
}

func (l limit) quota(before, after usage, window time.Duration) diagnosis.Quota {
	return diagnosis.Quota{
		Cgroup: l.path, Limit: l.cpus,
		Used: float64(after.used-before.used) / float64(window), Throttled: after.throttled - before.throttled,
	}
}
