//go:build all

package fleet_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"stoker/vmtest"
	"stoker/vmtest/sim"
)

func TestSlurm(t *testing.T) {
	root := vmtest.DebianPackages(t, "bookworm", "slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "libhwloc15")
	_, err := sim.Build()
	must(t, err)
	vmtest.Run(t, vmtest.Guest{Systemd: true}, func(t *testing.T) {
		startSlurm(t, root)
		submit := func(args ...string) vmtest.Command {
			return vmtest.Command{Argv: append([]string{vmtest.Binary(), "submit"}, args...), User: nobody}
		}

		t.Run("without the daemon", func(t *testing.T) {
			awkward := []string{"a  b", "$HOME", "it's\r\n#SBATCH --mem=1T", "", ":", "::1", "\xff"}
			out, code := submit(append([]string{"--location", "remote", "--wait", "--", "sh", "-c", `id -u; printf '<%s>' "$@"; exit 7`, "sh"}, awkward...)...).Try(t)
			if expectAll(t, out, "65534\n<"+strings.Join(awkward, "><")+">"); code != 7 {
				t.Errorf("exit code %d", code)
			}
		})
		t.Run("refusals", func(t *testing.T) {
			for flags, want := range map[string]string{"--location node9": "node name", "--location remote --avoid-nodes node1": "not available"} {
				out, code := submit(append(strings.Fields(flags), "true")...).Try(t)
				if expectAll(t, out, want); code == 0 {
					t.Errorf("%s succeeds", flags)
				}
			}
		})
		t.Run("a GPU job", func(t *testing.T) {
			vmtest.WriteFile(t, configPath, "[[rules]]\nslurm_job = \"*\"\nclass = \"training\"\n")
			vmtest.StartStoker(t)
			id := strings.TrimSpace(submit("--location", "remote", "--prefer-nodes", "node7,node1", "--name", "my job", "--cpus", "2",
				"--memory", "512M", "--gpus", "1", "--disk", "10M", "--time", "10m", "--", installSim(t), "blocking").Output(t))
			defer vmtest.Output(t, "scancel", "--user=nobody")
			awaitLauncher(t, "training")
			awaitSyncs(t, "slurm", id)
			expectAll(t, vmtest.Output(t, "scontrol", "show", "job", id), "JobName=my job", "UserId=nobody", "JobState=RUNNING",
				"ReqNodeList=node1", "CPUs/Task=2", "MinMemoryNode=512M", "gpu:1", "MinTmpDiskNode=10M", "TimeLimit=00:10:00")

			// The node is busy now, so it is no longer asked for.
			next := strings.TrimSpace(submit("--location", "remote", "--prefer-nodes", "node1", "--after", id, "--", "true").Output(t))
			expectAll(t, vmtest.Output(t, "scontrol", "show", "job", next), "ReqNodeList=(null)", "Dependency=afterok:"+id)
			named := strings.TrimSpace(submit("--location", "node1", "--", "true").Output(t))
			expectAll(t, vmtest.Output(t, "scontrol", "show", "job", named), "ReqNodeList=node1")
		})
	})
}

// startSlurm runs Debian's Slurm from where it was unpacked, and moves to a directory that users can write to.
func startSlurm(t *testing.T, unpacked string) {
	t.Helper()
	const dir, root = "/run/slurm", "/run/slurm/root"
	// Slurm resolves names with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count as having IPv4.
	vmtest.Output(t, "ip", "address", "add", "127.0.0.2/8", "dev", "lo")
	makeWritable(t, "/usr/sbin")
	must(t, errors.Join(os.MkdirAll(dir+"/state", 0o755), os.Mkdir(dir+"/spool", 0o755), os.Symlink(unpacked, root)))
	// Slurm's plugins tell from a program's name which daemon they are in.
	for _, daemon := range []string{"/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/sbin/slurmstepd"} {
		must(t, errors.Join(os.RemoveAll(daemon), os.Symlink(root+daemon+"-wlm", daemon)))
	}
	vmtest.WriteFile(t, dir+"/slurm.conf", vmtest.ReadFile(t, "testdata/slurm.conf")+"\n")
	vmtest.WriteFile(t, dir+"/cgroup.conf", "CgroupPlugin=cgroup/v2\n")
	vmtest.WriteFile(t, dir+"/gres.conf", "Name=gpu File=/dev/full\n")
	t.Setenv("SLURM_CONF", dir+"/slurm.conf")
	t.Setenv("PATH", root+"/usr/bin:"+os.Getenv("PATH"))
	t.Setenv("LD_LIBRARY_PATH", root+"/usr/lib/x86_64-linux-gnu:"+root+"/usr/lib/x86_64-linux-gnu/slurm-wlm")
	t.Chdir("/var/tmp")

	t.Cleanup(func() {
		if log, _ := os.ReadFile(dir + "/slurmd.log"); t.Failed() { // only there do a job's steps log
			t.Logf("slurmd.log:\n%s", log)
		}
	})
	controller := vmtest.Start(t, "/usr/sbin/slurmctld", "-D")
	// With its controllers delegated, as under Debian's unit.
	node := vmtest.Start(t, "systemd-run", "--scope", "--unit=slurmd", "--property=Delegate=yes", "/usr/sbin/slurmd", "-D", "-N", "node1")
	vmtest.Eventually(t, "the node to be idle", func() bool {
		if controller.Exited() || node.Exited() {
			t.Fatal("Slurm did not start")
		}
		state, _ := vmtest.Command{Argv: []string{"sinfo", "--noheader", "--format=%t"}}.Try(t)
		return state == "idle\n"
	})
}
