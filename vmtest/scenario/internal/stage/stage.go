// Package stage is what the scheduler's scenarios share: a guest with a daemon that subtests
// reconfigure, workloads put in their places, and measurements of who got the CPU.
package stage

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"testing"

	"stoker/internal/api"
	"stoker/policy"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
	"stoker/vmtest/sim"
)

const configPath = "/etc/stoker/stoker.toml"

// Observers is the cgroup of the test and the daemon. It is heavy, so that they keep up beside
// workloads that saturate the guest.
const Observers = cgroupRoot + "/observers"

// ConfineObservers keeps the test and the daemon to some CPUs until t ends, and out of the way of what they watch.
func ConfineObservers(t *testing.T, cpus string) {
	t.Helper()
	vmtest.Cgroup(t, Observers, map[string]string{"cpuset.cpus": cpus})
	t.Cleanup(func() {
		vmtest.WriteFile(t, Observers+"/cpuset.cpus", vmtest.ReadFile(t, cgroupRoot+"/cpuset.cpus.effective"))
	})
}

// A Stage is a guest in which stoker runs.
type Stage struct {
	Daemon *vmtest.Process

	settings string
	nvml     *fakenvml.Library
}

// Run boots g, starts stoker without NVML, and runs body. The test fails if the scheduler has
// been ejected by then.
func Run(t *testing.T, g vmtest.Guest, body func(t *testing.T, s *Stage)) {
	t.Helper()
	RunWith(t, g, "", body)
}

// RunWith is Run for a daemon that starts with these settings.
func RunWith(t *testing.T, g vmtest.Guest, settings string, body func(t *testing.T, s *Stage)) {
	t.Helper()
	_, err := sim.Build()
	if err := errors.Join(err, fakenvml.Build()); err != nil {
		t.Fatal(err)
	}
	vmtest.Run(t, g, func(t *testing.T) {
		vmtest.WriteFile(t, cgroupRoot+"/cgroup.subtree_control", "+cpu")
		if err := os.Mkdir(Observers, 0o755); err != nil {
			t.Fatal(err)
		}
		vmtest.WriteFile(t, Observers+"/cpu.weight", "10000")
		vmtest.WriteFile(t, Observers+"/cgroup.procs", strconv.Itoa(os.Getpid()))

		s := &Stage{settings: settings}
		s.writeConfig(t)
		s.Daemon = vmtest.StartStoker(t)
		body(t, s)
		if status := Status(t); status.Ejections != 0 {
			t.Errorf("the scheduler was ejected %d times, last by %s", status.Ejections, status.LastExit)
		}
	})
}

// Configure replaces the daemon's settings, which are TOML, until t ends.
func (s *Stage) Configure(t *testing.T, settings string) {
	t.Helper()
	before := s.settings
	s.settings = settings
	s.reload(t)
	t.Cleanup(func() {
		s.settings = before
		s.reload(t)
	})
}

// Amend is Configure for tables that are added to the settings in force, such as the mode.
func (s *Stage) Amend(t *testing.T, tables string) {
	t.Helper()
	s.Configure(t, s.settings+"\n"+tables)
}

// NVML gives the daemon a stand-in for NVML until t ends. Two polls later it denies that a process
// which the state leaves out is a GPU job, so list a job before waiting for its roles.
func (s *Stage) NVML(t *testing.T, state fakenvml.State) *fakenvml.Library {
	t.Helper()
	s.nvml = fakenvml.Install(t, t.TempDir(), state)
	s.reload(t)
	t.Cleanup(func() {
		s.nvml = nil
		s.reload(t)
	})
	return s.nvml
}

func (s *Stage) writeConfig(t *testing.T) {
	t.Helper()
	nvml := "enabled = false"
	if s.nvml != nil {
		nvml = "poll_interval = \"100ms\"\nlibrary = " + strconv.Quote(s.nvml.Path)
	}
	vmtest.WriteFile(t, configPath, s.settings+"\n[nvml]\n"+nvml+"\n")
}

func (s *Stage) reload(t *testing.T) {
	t.Helper()
	before := Status(t).Reloads
	s.writeConfig(t)
	s.Daemon.Signal(syscall.SIGHUP)
	vmtest.Eventually(t, "the configuration to apply", func() bool {
		status := Status(t)
		if status.ConfigError != "" {
			t.Fatal(status.ConfigError)
		}
		return status.Reloads > before && status.Attached == (status.Mode == policy.ModeSchedule)
	})
}

// Status asks the daemon for its state.
func Status(t *testing.T) api.Status {
	t.Helper()
	return call(t, api.GetStatus, api.None{})
}
