// Command vminit is the harness's agent. It has three parts to play:
//
//	vminit export DIR CMD...  on the host: mount a read-only view of / on DIR and become CMD
//	vminit boot DIR           PID 1 of a guest: mount its file systems and start the job in DIR
//	vminit run                in a guest: run the job, report to the host and stop the machine
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"stoker/vmtest/internal/wire"
)

const (
	stateDir = "/run/vmtest"
	hostRoot = stateDir + "/host" // the host's files with nothing mounted over them
	bootDir  = stateDir + "/boot" // this program and the job
	self     = bootDir + "/vminit"
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) > 2 && args[0] == "export":
		err = export(args[1], args[2:])
	case len(args) == 2 && args[0] == "boot" && os.Getpid() == 1:
		err = boot(args[1])
	case len(args) == 1 && args[0] == "run":
		err = run()
	default:
		err = errors.New("only the harness starts this program; use vmrun")
	}
	fmt.Fprintln(os.Stderr, "vminit:", err)
	os.Exit(1)
}

func readJob(dir string) (wire.Job, error) {
	var job wire.Job
	data, err := os.ReadFile(filepath.Join(dir, wire.JobFile))
	if err != nil {
		return job, err
	}
	err = json.Unmarshal(data, &job)
	return job, err
}

func boot(dir string) error {
	job, err := readJob(dir)
	if err != nil {
		return err
	}
	if err := errors.Join(mountAll(dir, job.Keep), loopbackUp(), unix.Sethostname([]byte("guest"))); err != nil {
		return err
	}
	// The boot itself is quiet, for speed; from here on the host judges every kernel message.
	if err := os.WriteFile("/proc/sys/kernel/printk", []byte("7"), 0); err != nil {
		return err
	}
	if job.Systemd {
		return becomeSystemd()
	}
	runner, err := os.StartProcess(self, []string{self, "run"}, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return err
	}
	for { // reap orphans
		if pid, _ := unix.Wait4(-1, nil, 0, nil); pid == runner.Pid {
			return errors.New("the job's runner died")
		}
	}
}

func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
