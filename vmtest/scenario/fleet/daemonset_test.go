package fleet_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/sim"
)

const (
	podUID    = "0f3c9a52-7d1e-4b66-9c08-5e2a41d7b3f0"
	podName   = "research/train-0"
	podCgroup = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0f3c9a52_7d1e_4b66_9c08_5e2a41d7b3f0.slice"
	podRule   = "[[rules]]\nnamespace = \"research\"\nclass = \"training\"\n"
)

// daemonSet is what the manifest gives the container.
type daemonSet struct {
	config       string
	command      []string
	capabilities []string
	mounts       []string
	hostPID      bool
}

// readDaemonSet also makes the volumes, as the kubelet would.
func readDaemonSet(t *testing.T) (d daemonSet) {
	t.Helper()
	// Each document of the file adds its fields to this one value.
	var manifest struct {
		Data map[string]string
		Spec struct{ Template struct{ Spec podSpec } }
	}
	for documents := yaml.NewDecoder(strings.NewReader(vmtest.ReadFile(t, manifestPath))); ; {
		err := documents.Decode(&manifest)
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
	}
	pod := manifest.Spec.Template.Spec
	container, sources := pod.Containers[0], map[string]string{}
	for _, volume := range pod.Volumes {
		sources[volume.Name] = cmp.Or(volume.HostPath.Path, filepath.Dir(configPath))
		must(t, os.MkdirAll(sources[volume.Name], 0o755))
	}
	for _, mount := range container.VolumeMounts {
		mode := map[bool]string{true: "ro", false: "rw"}[mount.ReadOnly]
		d.mounts = append(d.mounts, fmt.Sprintf("%s:%s:%s", sources[mount.Name], mount.MountPath, mode))
	}
	d.config, d.command = manifest.Data["stoker.toml"], container.Command
	d.capabilities, d.hostPID = container.SecurityContext.Capabilities.Add, pod.HostPID
	return d
}

type podSpec struct {
	HostPID    bool `yaml:"hostPID"`
	Containers []struct {
		Command         []string
		SecurityContext struct{ Capabilities struct{ Add []string } } `yaml:"securityContext"`
		VolumeMounts    []struct {
			Name      string
			MountPath string `yaml:"mountPath"`
			ReadOnly  bool   `yaml:"readOnly"`
		} `yaml:"volumeMounts"`
	}
	Volumes []struct {
		Name     string
		HostPath struct{ Path string } `yaml:"hostPath"`
	}
}

// container returns the command that stands in for a runtime. It keeps the guest's network, so
// that the test can scrape.
func (d daemonSet) container(t *testing.T) vmtest.Command {
	t.Helper()
	argv := []string{"unshare", "--mount", "--cgroup", "--ipc", "--uts"}
	if !d.hostPID {
		argv = append(argv, "--pid", "--fork")
	}
	var capabilities strings.Builder
	for _, name := range d.capabilities {
		capabilities.WriteString(",+" + strings.ToLower(name))
	}
	argv = append(argv, "sh", "testdata/container.sh", strings.Join(d.mounts, " "), capabilities.String())
	return vmtest.Command{Argv: append(argv, d.command...), Cgroup: vmtest.Cgroup(t, "/kubepods.slice/kubepods-podaa.slice/cri-containerd-1.scope", nil)}
}

// startPod runs a GPU job as a user, in the cgroup and with the log directory of a pod with a CPU limit.
func startPod(t *testing.T, workload string) *vmtest.Process {
	t.Helper()
	vmtest.Cgroup(t, podCgroup, map[string]string{"cpu.max": "10000 100000"})
	must(t, os.MkdirAll("/var/log/pods/"+strings.Replace(podName, "/", "_", 1)+"_"+podUID, 0o755))
	return vmtest.Command{
		Argv: []string{workload, "decode"}, User: nobody, Cgroup: vmtest.Cgroup(t, podCgroup+"/cri-containerd-2.scope", nil),
	}.Start(t)
}

func TestDaemonSet(t *testing.T) {
	_, err := sim.Build()
	must(t, errors.Join(err, fakenvml.Build()))
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		must(t, syscall.Mount("bpf", "/sys/fs/bpf", "bpf", 0, "")) // as systemd does on a node
		d := readDaemonSet(t)
		prometheus := startPrometheus(t)
		gpus := fakenvml.GPUs(2)
		nvml := fakenvml.Install(t, "/run/nvml", gpus)
		d.mounts = append(d.mounts, "/run/nvml:/run/nvml:ro") // as NVIDIA's runtime would bring its library
		vmtest.WriteFile(t, configPath, fmt.Sprintf("%snvml.library = %q\n%s", d.config, nvml.Path, podRule))
		daemon := d.container(t).StartStoker(t)
		if name := vmtest.Scheduler(t); name != "" {
			t.Errorf("applying the manifest attached the scheduler %q", name)
		}

		gpus.Devices[1].Processes = []fakenvml.Process{{PID: startPod(t, installSim(t)).Pid, Memory: 1 << 30, Utilization: 64}}
		nvml.Set(gpus)
		t.Run("observes a pod by its name", func(t *testing.T) {
			awaitLauncher(t, "training")
			awaitSyncs(t, "pod", podName)
		})
		t.Run("schedules", func(t *testing.T) {
			vmtest.Stoker(t, "mode", "schedule")
			if name := vmtest.Scheduler(t); name != "stoker" {
				t.Fatalf("the scheduler is %q", name)
			}
			vmtest.Eventually(t, "the pod's limit and its GPU in the metrics", func() bool {
				m := vmtest.Metrics(t)
				_, throttled := m.Lookup("stoker_cgroup_throttles_total", "cgroup", podCgroup, "workload", podName)
				_, placed := m.Lookup("stoker_workload_gpu_info", "workload", podName, "gpu", "1")
				return throttled && placed
			})
			expectAll(t, vmtest.Output(t, "ls", "/sys/fs/bpf/stoker"), "task_updates")
		})
		t.Run("dashboard", prometheus.testDashboard)
		t.Run("alerts name real metrics", prometheus.testAlertMetrics)
		t.Run("a stranger learns no name", func(t *testing.T) {
			// A scrape that times out empties the present, so this asks of all scrapes.
			ever := func(selector string) bool { return prometheus.hasData(t, "last_over_time("+selector+"[1h])") }
			if !ever(`{workload="others"}`) || ever(`{workload=~".+",workload!="others"}`) || ever(`{cgroup=~".+"}`) {
				t.Errorf("want sums without names in:\n%s", vmtest.MetricsAs(t, 9090))
			}
		})
		code := daemon.Stop()
		if code != 0 || strings.Contains(daemon.Log(), "level=WARN") {
			t.Errorf("the daemon exited with %d, and said:\n%s", code, daemon.Log())
		}
	})
}
