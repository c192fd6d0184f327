package sim

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stoker/vmtest/sim/recording"
)

// startLimit allows for importing torch in an emulated guest on a busy host.
const startLimit = 10 * time.Minute

// Command returns the command for a workload, to adjust and pass to [Start].
// The names "pytorch" and "feeders" are Python scripts, which take flags such
// as --start-method; any other goes to the workload program, or for
// "pingpong", "forks" and "cpu" to a build of it that maps no GPU library.
func Command(name string, args ...string) *exec.Cmd {
	dir, err := Build()
	argv := []string{filepath.Join(dir, "workload"), name}
	switch name {
	case "pytorch", "feeders":
		argv = []string{"/usr/bin/python3", "-B", filepath.Join(dir, name+".py")}
	case "pingpong", "forks", "cpu":
		argv[0] = filepath.Join(dir, "plain")
	}
	return command(append(argv, args...), err)
}

// Script returns the command for a workload that is spelled out in words, such as
//
//	fork=2 [ ready=support pause ] gpu ready=launcher repeat [ burn=500 launch=4000 sync step ]
//
// Times are in microseconds.
//
//	fork=N [ ], thread=N [ ]   run the block in N children or threads; N defaults to 1
//	repeat=N [ ]               run the block N times, by default for ever
//	until [ ]                  run the block until SIGUSR1 comes
//	ready=ROLE                 announce this thread, and wait until all that exist have done so;
//	                           ROLE defaults to other
//	gpu, launch=TIME, sync     cuInit, a kernel of that length, a spinning wait for the GPU
//	read=BYTES, write=BYTES    copy from the GPU, which first waits for it, or to the GPU
//	poll, query                call cuEventQuery until the GPU is done, or once
//	busy=TIME                  spin on the wall clock, with no system call: for very short gaps
//	allreduce                  a collective of one rank, which its proxy completes
//	burn=TIME, spin            use CPU time: that much, or for ever
//	sleep=TIME, pause          sleep: that long, or for ever
//	io=TIME, futex=TIME        sleep in iowait, or on a futex
//	await, reap, yield         wait for SIGUSR1, wait for all children, call sched_yield
//	step                       end a step
//	kworkers                   wait for a kworker to run on each CPU
//	name=TEXT, nice=N          set the thread's name, or its nice level
//	idle, realtime             set its policy to SCHED_IDLE, or SCHED_FIFO
//	cpus=MASK                  set its affinity
func Script(words string) *exec.Cmd {
	dir, err := Build()
	return command(append([]string{filepath.Join(dir, "script")}, strings.Fields(words)...), err)
}

// HIPScript is [Script] on the simulated libamdhip64 and librccl, where a write waits as a read does.
func HIPScript(words string) *exec.Cmd {
	dir, err := Build()
	return command(append([]string{filepath.Join(dir, "script-hip")}, strings.Fields(words)...), err)
}

// Replay returns the command that plays a recording for ever, from the file
// that its Save method wrote, through the library that the job used.
func Replay(rowsPath string) *exec.Cmd {
	dir, err := Build()
	program := "replay"
	if rows, _ := os.ReadFile(rowsPath); bytes.HasPrefix(rows, []byte(recording.HIPMagic)) { // The program reports a bad file.
		program = "replay-hip"
	}
	return command([]string{filepath.Join(dir, program), rowsPath}, err)
}

// A Way is how the driver waits for the GPU: in a sync, in a read, and in a
// launch that finds 1,024 operations unfinished.
type Way string

// The real driver is reported to spin in each of the first three ways.
const (
	Memory Way = "memory" // in a loop that calls nothing; the default
	Clock  Way = "clock"  // calling clock_gettime on each turn
	Yield  Way = "yield"  // calling sched_yield on each turn
	Sleep  Way = "sleep"  // asleep
)

// Waiting makes a workload's driver wait in that way, and returns cmd. The
// workload "blocking" sleeps regardless, and "yielding" yields unless w is Sleep.
func Waiting(cmd *exec.Cmd, w Way) *exec.Cmd {
	cmd.Env = append(cmd.Environ(), "SIM_WAIT="+string(w))
	return cmd
}

func command(argv []string, err error) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Err = errors.Join(err, cmd.Err)
	cmd.Env = os.Environ()
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	return cmd
}

// A Thread is one that a workload announced, with the role that stoker should give it.
type Thread struct {
	Role     string
	PID, TID int
}

// A Job is a running workload, in a process group of its own.
type Job struct {
	// PID is the first process, and the id of the group.
	PID int
	// Threads lists every busy thread of a C workload, and the main thread
	// of each rank and worker of a Python one.
	Threads []Thread

	cmd   *exec.Cmd
	steps *stepLog
}

// Start starts a workload and waits until it has made its first steps.
func Start(cmd *exec.Cmd) (*Job, error) {
	file, steps, err := newStepLog()
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	job := &Job{cmd: cmd, steps: steps}

	cmd.Env = append(cmd.Environ(), "SIM_STEPS_FD="+strconv.Itoa(3+len(cmd.ExtraFiles)))
	cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		steps.close()
		return nil, fmt.Errorf("start %s: %w", cmd, err)
	}
	job.PID = cmd.Process.Pid

	timer := time.AfterFunc(startLimit, func() { job.signal(syscall.SIGKILL) })
	defer timer.Stop()
	if job.Threads, err = readThreads(stdout); err != nil {
		job.Stop()
		return nil, fmt.Errorf("start %s: %w (%s)", cmd, err, cmd.ProcessState)
	}
	return job, nil
}

// Run is [Start] for a test: it fails the test on an error, and stops the job when the test ends.
func Run(t testing.TB, cmd *exec.Cmd) *Job {
	t.Helper()
	job, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(job.Stop)
	return job
}

func readThreads(stdout io.Reader) ([]Thread, error) {
	var threads []Thread
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if lines.Text() == "ready" {
			return threads, nil
		}
		var t Thread
		if _, err := fmt.Sscan(lines.Text(), &t.Role, &t.PID, &t.TID); err != nil {
			return nil, fmt.Errorf("it printed %q, not ROLE PID TID", lines.Text())
		}
		threads = append(threads, t)
	}
	return nil, errors.New("it ended before it was ready")
}

// TIDs returns the ids of the threads that should have a role.
func (j *Job) TIDs(role string) []int {
	var tids []int
	for _, t := range j.Threads {
		if t.Role == role {
			tids = append(tids, t.TID)
		}
	}
	return tids
}

// PIDs returns the processes of the announced threads.
func (j *Job) PIDs() []int {
	var pids []int
	for _, t := range j.Threads {
		if !slices.Contains(pids, t.PID) {
			pids = append(pids, t.PID)
		}
	}
	return pids
}

// Pause stops the job's processes, so that one slow start can serve several measurements.
func (j *Job) Pause() { j.signal(syscall.SIGSTOP) }

// Resume undoes [Job.Pause].
func (j *Job) Resume() { j.signal(syscall.SIGCONT) }

// Stop kills the job and waits for its first process. A second call does nothing.
func (j *Job) Stop() {
	if j.steps == nil {
		return
	}
	j.signal(syscall.SIGKILL)
	_ = j.cmd.Wait() // It reports the signal just sent.
	j.steps.close()
	j.steps = nil
}

// signal ignores failure, which can only mean that the job has ended.
func (j *Job) signal(s syscall.Signal) { _ = syscall.Kill(-j.PID, s) }
