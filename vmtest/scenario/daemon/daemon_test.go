package daemon_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/vmtest"
)

// A boot and an attachment are most of a test's time, so these share one daemon.
func TestDaemon(t *testing.T) {
	buildSim(t)
	nvidia := debianDriver(t)
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		system := copySim(t, "system", 0)
		early := startContainer(t, system, "early")
		daemon := vmtest.StartStoker(t)

		t.Run("containers", func(t *testing.T) {
			if !statusOf(t).probes("/opt/early/libcuda") {
				t.Error("start-up ended without probes on the library of a running job")
			}
			startContainer(t, system, "late")
			for _, name := range []string{"early", "late"} {
				if launcher := awaitLauncher(t, name); launcher.PID == 1 {
					t.Errorf("%s is listed by its id inside the container", name)
				}
			}
			must(t, syscall.Kill(-early.Pid, syscall.SIGKILL))
		})
		t.Run("no NVML is said once", func(t *testing.T) {
			if s, n := statusOf(t), strings.Count(daemon.Log(), "probes alone"); s.NVML != "absent" || n != 1 {
				t.Errorf("NVML is %s, and the log says so %d times", s.NVML, n)
			}
		})
		t.Run("second daemon", func(t *testing.T) { expectRefusal(t, 0, "already running", "stoker status") })
		t.Run("users", func(t *testing.T) { testUsers(t, system) })
		t.Run("SIGHUP", func(t *testing.T) { testReload(t, daemon) })
		t.Run("imitations earn nothing", func(t *testing.T) { testImitations(t, system) })
		t.Run("damaged libraries", func(t *testing.T) { testDamagedLibraries(t, daemon, system) })
		t.Run("NVIDIA's libcuda", func(t *testing.T) { testRealCUDA(t, nvidia+"/libcuda.so.1") })
		t.Run("NVIDIA's NVML", func(t *testing.T) { testRealNVML(t, nvidia+"/libnvidia-ml.so.1") })
		t.Run("hotplug", func(t *testing.T) { testHotplug(t, system) })
		t.Run("probes go with their last user", func(t *testing.T) { testRelease(t, daemon) })
		t.Run("SIGTERM", func(t *testing.T) { testTerminate(t, daemon) })
		t.Run("refusals", testRefusals)
	})
}

func startContainer(t *testing.T, system, name string) *vmtest.Process {
	t.Helper()
	p := vmtest.Start(t, "unshare", "--mount", "--pid", "--kill-child", "testdata/container.sh", system, name)
	awaitLog(t, p, "ready")
	return p
}

// descriptors returns what a process has open: a path, or for a BPF link its type.
func descriptors(t *testing.T, pid int) (targets []string) {
	t.Helper()
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	must(t, err)
	for _, link := range links {
		target, _ := os.Readlink(link) // it may have been closed since
		info, _ := os.ReadFile(strings.Replace(link, "/fd/", "/fdinfo/", 1))
		if _, rest, isLink := strings.Cut(string(info), "link_type:"); isLink {
			target = strings.Fields(rest)[0]
		}
		targets = append(targets, target)
	}
	return targets
}

func testUsers(t *testing.T, system string) {
	own, others := runJob(t, system, alice), runJob(t, system, bob)
	awaitRole(t, own.PID, "launcher")
	awaitRole(t, others.PID, "launcher")
	asAlice := func(args ...string) vmtest.Command {
		return vmtest.Command{Argv: append([]string{vmtest.Binary()}, args...), User: alice}
	}

	var pids []int
	for _, task := range decode[[]vmtest.Task](t, asAlice("tasks", "--all", "--json").Output(t)) {
		if task.Comm != "stoker" { // the command that asks
			pids = append(pids, task.PID)
		}
	}
	if !slices.Equal(slices.Compact(pids), []int{own.PID}) {
		t.Errorf("a user sees the processes %v, want only %d", pids, own.PID)
	}
	for _, args := range [][]string{{"update", fmt.Sprint(own.PID), `{"nccl_active":true}`}, {"mode", "observe"}, {"gpus", "release"}, {"config", "reload"}} {
		if out, code := asAlice(args...).Try(t); code != 1 || !strings.Contains(out, "only root may") {
			t.Errorf("%q as a user: exit status %d, %s", args, code, out)
		}
	}
	t.Run("metrics", func(t *testing.T) { testUsersMetrics(t, own.PID, others.PID) })
}

func testUsersMetrics(t *testing.T, alicesJob, bobsJob int) {
	for name, pid := range map[string]int{"/alices": alicesJob, "/bobs": bobsJob} {
		vmtest.WriteFile(t, vmtest.Cgroup(t, name, nil)+"/cgroup.procs", fmt.Sprint(pid))
	}
	launches := func(m vmtest.Scrape, workload string) bool {
		launchers, _ := m.Lookup("stoker_workload_launchers", "workload", workload)
		return launchers > 0
	}
	vmtest.Eventually(t, "root to see both workloads", func() bool {
		m := vmtest.Metrics(t)
		return launches(m, "/alices") && launches(m, "/bobs")
	})
	if m := vmtest.MetricsAs(t, alice); !launches(m, "/alices") || !launches(m, "others") || strings.Contains(m.String(), "bobs") {
		t.Errorf("a user must see their own workload by name, and another's only in a sum:\n%s", m)
	}
	reload(t, fmt.Sprintf("metrics_readers = [%d]\n", alice))
	if m := vmtest.MetricsAs(t, alice); !launches(m, "/bobs") {
		t.Errorf("one of metrics_readers sees only:\n%s", m)
	}
}

func testReload(t *testing.T, daemon *vmtest.Process) {
	vmtest.Command{Argv: []string{"sleep", "infinity"}, User: bob}.Start(t)
	reload(t, fmt.Sprintf("max_boost = 42\n[[rules]]\nuser = %d\nclass = \"background\"\n", bob))
	expectInForce := func() {
		t.Helper()
		if boost := pinnedPolicy(t)["max_boost"]; boost != 42.0 {
			t.Errorf("max_boost is %v in the policy map, want 42", boost)
		}
		if names := namesInClass(t, "background"); !slices.Equal(names, []string{"sleep"}) {
			t.Errorf("the rule applies to %q", names)
		}
	}
	expectInForce()

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	for text, cause := range map[string]string{
		"max_boost = 7\nmax_bost = 7\n": configPath + ":2: max_bost: unknown key",
		// A missing file that it names is not a missing configuration.
		"max_boost = 7\n[gpu_sharing]\nfile = '/etc/stoker/absent.json'\n": "absent.json",
		// This one is valid, and fails only as it is applied.
		fmt.Sprintf("max_boost = 7\nlisten = %q\n", taken.Addr()): "serve the metrics",
	} {
		vmtest.WriteFile(t, configPath, text)
		daemon.Signal(syscall.SIGHUP)
		awaitStatus(t, "the refusal", func(s status) bool { return strings.Contains(s.ConfigError, cause) })
		awaitLog(t, daemon, cause)
		expectInForce()
		if vmtest.Metrics(t).Value("stoker_config_last_reload_successful") != 0 {
			t.Error("the metrics do not show the refusal")
		}
	}
	reload(t, "")
	if s := statusOf(t); s.ConfigError != "" || !s.Attached {
		t.Errorf("after a good file: %+v", s)
	}
}

func testHotplug(t *testing.T, system string) {
	job := runJob(t, system, alice)
	awaitRole(t, job.PID, "launcher")
	vmtest.Stoker(t, "update", fmt.Sprint(job.PID), `{"gpu_id":7}`)
	// The second change comes while stoker waits to return from the first.
	vmtest.WriteFile(t, "/sys/devices/system/cpu/cpu1/online", "0")
	awaitStatus(t, "the scheduler to leave", func(s status) bool { return s.Hotplugs > 0 })
	vmtest.WriteFile(t, "/sys/devices/system/cpu/cpu1/online", "1")
	vmtest.Eventually(t, "the scheduler to return", func() bool { return vmtest.Scheduler(t) == "stoker" && statusOf(t).Attached })
	expectUnharmed(t, job.PID)
	awaitSteps(t, job)
	vmtest.Command{Argv: []string{"true"}, CPUs: []int{1}}.Output(t)
	if m := vmtest.Metrics(t); m.Value("stoker_hotplugs_total") == 0 || m.Value("stoker_ejections_total") != 0 {
		t.Errorf("hotplug is miscounted: %+v", statusOf(t))
	}
}

// expectUnharmed checks a launcher that was given gpu_id 7 before the scheduler left.
func expectUnharmed(t *testing.T, tid int) {
	t.Helper()
	if task := taskOf(t, tid); task.Role != "launcher" || task.GPUID == nil || *task.GPUID != 7 {
		t.Errorf("stoker has forgotten the job: %+v", task)
	}
}

func testRelease(t *testing.T, daemon *vmtest.Process) {
	awaitStatus(t, "no library to have probes", func(s status) bool { return len(s.Libraries) == 0 })
	// The status does not wait for a link that is slow to close. Given long, a finalizer would close a leaked one.
	var held []string
	deadline := time.Now().Add(5 * time.Second)
	vmtest.Eventually(t, "the links to close", func() bool {
		held = slices.DeleteFunc(descriptors(t, daemon.Pid), func(target string) bool {
			return !strings.Contains(target, "libcuda") && !strings.Contains(target, "libnccl") && !strings.HasSuffix(target, "probe_multi")
		})
		return len(held) == 0 || time.Now().After(deadline)
	})
	if len(held) > 0 {
		t.Errorf("the daemon still holds %q", held)
	}
}

func testTerminate(t *testing.T, daemon *vmtest.Process) {
	if code := daemon.Stop(); code != 0 || vmtest.Scheduler(t) != "" {
		t.Errorf("exit status %d, and the scheduler is %q", code, vmtest.Scheduler(t))
	}
	for _, path := range []string{pinDir, "/run/stoker/stoker.sock"} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left behind", path)
		}
	}
}
