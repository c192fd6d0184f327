package policy

import (
	"cmp"
	"path"
	"regexp"
	"strings"
)

// WorkloadKind says what gave a workload its name.
type WorkloadKind string

// The kinds of workload.
const (
	WorkloadPod    WorkloadKind = "pod"    // NAMESPACE/NAME, or the pod's UID while those are unknown
	WorkloadSlurm  WorkloadKind = "slurm"  // the job's id
	WorkloadUnit   WorkloadKind = "unit"   // a unit of the system's service manager
	WorkloadCgroup WorkloadKind = "cgroup" // the path of a cgroup that none of those made
)

// Workload is the name under which an operator knows the processes of a cgroup.
type Workload struct {
	Kind WorkloadKind
	Name string
}

// Both start at the root and pass only through cgroups that root names. Further down, a user
// could make one that looks like any pod's or job's.
var (
	// The kubelet's two cgroup drivers: systemd, then cgroupfs.
	podCgroup = regexp.MustCompile(`^(?:/[^/]+\.slice)*/[^/]*kubepods[^/]*-pod([0-9a-f_]+)\.slice(?:/|$)|` +
		`^(?:/kubelet)?/kubepods(?:/burstable|/besteffort)?/pod([0-9a-f-]+)(?:/|$)`)
	// From 26.05 Slurm names a job's cgroup by its SLUID, unless CgroupJobIdPaths is set.
	slurmCgroup = regexp.MustCompile(`^(?:/[^/]+\.slice)+/(?:[^/]+_)?slurmstepd\.scope/(?:job_(\d+)|(s[0-9A-Z]{13}))(?:/|$)`)
)

// WorkloadOf names the cgroup at a path. podName returns NAMESPACE/NAME for a pod's UID, or "".
func WorkloadOf(cgroup string, podName func(uid string) string) Workload {
	if strings.Contains(cgroup, "kubepods") {
		if match := podCgroup.FindStringSubmatch(cgroup); match != nil {
			uid := strings.ReplaceAll(match[1]+match[2], "_", "-")
			return Workload{WorkloadPod, cmp.Or(podName(uid), uid)}
		}
	}
	if match := slurmCgroup.FindStringSubmatch(cgroup); match != nil {
		return Workload{WorkloadSlurm, match[1] + match[2]}
	}
	top := "/"
	for name := range strings.SplitSeq(strings.TrimPrefix(cgroup, "/"), "/") {
		switch top = path.Join(top, name); path.Ext(name) {
		case ".slice":
		case ".service", ".scope", ".socket", ".mount", ".swap":
			return Workload{WorkloadUnit, name}
		default:
			return Workload{WorkloadCgroup, top}
		}
	}
	return Workload{WorkloadCgroup, top}
}

func (w Workload) matches(kind WorkloadKind, pattern string) bool {
	if w.Kind != kind || pattern == "" {
		return false
	}
	ok, _ := MatchGlob(pattern, w.Name)
	return ok
}
