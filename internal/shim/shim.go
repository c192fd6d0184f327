package shim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"stoker/internal/cgroups"
	"stoker/internal/control"
	"stoker/internal/joblog"
	"stoker/loader"
)

// The exit codes for a command that never ran, as env(1) and the shells have them.
const (
	codeSetUpFailed = 125
	codeCannotRun   = 126
	codeNotFound    = 127
	codeSignalled   = 128
)

const (
	announcePatience = 30 * time.Second
	// drainPatience is how long processes that the command left behind may go on writing.
	drainPatience = time.Second
)

// Run runs the job in a launch file and returns its exit code. The error is what could not go in
// the job's log. If ctx ends first, the command is not started.
func Run(ctx context.Context, launchFile string) (int, error) {
	// A signal to stop goes to the whole unit. The shim stays, to keep what the command says last.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	launch, err := take(launchFile)
	if err != nil {
		return codeSetUpFailed, err
	}
	log, err := joblog.Create(launch.Log, launch.LogLimit)
	if err != nil {
		return codeSetUpFailed, err
	}
	defer log.Close()
	code := codeSetUpFailed
	if err = launch.prepare(ctx); err == nil {
		code, err = launch.execute(ctx, log)
	}
	if err != nil {
		_, err = fmt.Fprintln(log, "stoker:", err)
	}
	return code, err
}

func (l Launch) prepare(ctx context.Context) error {
	if !slices.ContainsFunc(l.Minors, func(minor int) bool { return minor < 0 }) {
		cgroup, err := cgroups.OfProcess(uint32(os.Getpid()))
		if err != nil {
			return err
		}
		if err := loader.FenceGPUs(filepath.Join(cgroups.Root, cgroup), l.Minors); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, announcePatience)
	defer cancel()
	_, _ = control.AnnounceJob.Call(ctx, control.SocketPath, control.JobRequest{ID: l.ID}) // a daemon that is away finds the job on its return

	groups := make([]int, len(l.Groups))
	for i, group := range l.Groups {
		groups[i] = int(group)
	}
	if err := errors.Join(syscall.Setgroups(groups), syscall.Setgid(int(l.GID)), syscall.Setuid(int(l.UID))); err != nil {
		return fmt.Errorf("become user %d: %w", l.UID, err)
	}
	syscall.Umask(l.Umask)
	if err := os.Chdir(string(l.Dir)); err != nil {
		return fmt.Errorf("enter the job's directory: %w", err)
	}
	return nil
}

func (p Process) execute(ctx context.Context, log io.Writer) (int, error) {
	args, env := texts(p.Args), texts(p.Env)
	for _, variable := range env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			_ = os.Setenv("PATH", path) // it holds no NUL
		}
	}
	path, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // as in the shell, PATH may hold the working directory
		return startFailure(err), err
	}
	if ctx.Err() != nil {
		return codeSignalled + int(syscall.SIGTERM), errors.New("stopped before the command began")
	}
	cmd := &exec.Cmd{
		Path: path, Args: args, Env: env, Stdout: log, Stderr: log, WaitDelay: drainPatience,
		// In a session of its own, a script's "kill 0" does not reach the shim.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return startFailure(err), err
	}
	_ = cmd.Wait() // its state says how it ended
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return codeSignalled + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

func startFailure(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return codeNotFound
	}
	return codeCannotRun
}

func texts(parts [][]byte) []string {
	all := make([]string, len(parts))
	for i, part := range parts {
		all[i] = string(part)
	}
	return all
}
