package queue

import (
	"cmp"
	"context"
	"fmt"
	"syscall"
	"time"

	"stoker/internal/node/units"
	"stoker/internal/queue/jobinfo"
	"stoker/internal/queue/jobstore"
)

// stopping is how far the end of a job has got.
type stopping struct {
	// leftProcesses says that its command has ended, and others of its processes have not.
	leftProcesses bool
	// leavingMPS and leftMPS follow the end of its GPU work, which comes before any signal.
	leavingMPS, leftMPS bool
	signalled           time.Time
}

// stop decides that a running job ends. The first decision stands.
func (q *Queue) stop(j *job, state jobinfo.State, reason string) {
	if j.Stop == nil {
		j.Stop = &jobstore.Stop{State: state, Reason: reason, At: q.Now()}
		q.changed(j)
		q.Log.Info("stopping a job", "job", j.ID, "cause", reason)
	}
}

func (j *job) timeLimit() time.Duration { return time.Duration(j.TimeLimit * float64(time.Second)) }
func (j *job) timeLimitReason() string {
	return fmt.Sprintf("it reached its time limit of %v", j.timeLimit())
}

// overdue is how long after its SIGKILL was due a job is taken to be stuck, as in a driver that hangs.
const overdue = time.Minute

// timeLeft is the longest that a running job may yet hold anything; 0 if nobody can say.
func (q *Queue) timeLeft(j *job, now time.Time) time.Duration {
	var told time.Time
	switch {
	case j.Stop != nil:
		told = j.Stop.At
	case j.leftProcesses:
		told = cmp.Or(j.signalled, now)
	case j.TimeLimit > 0:
		told = j.Started.Add(j.timeLimit())
	default:
		return 0
	}
	if left := told.Add(q.grace(j)).Sub(now); left > -overdue {
		return max(1, left)
	}
	return 0
}

// enforce finds the jobs that have passed a limit which the kernel does not hold them to.
func (q *Queue) enforce() {
	now := q.Now()
	for j := range q.each(jobinfo.Running) {
		switch capped := j.Need.GPUCap > 0 || j.underMPS(); {
		case j.TimeLimit > 0 && now.Sub(j.Started) > j.timeLimit():
			q.stop(j, jobinfo.Failed, j.timeLimitReason())
		case capped && j.gpuUsed > j.GPUAllowance:
			// Under MPS too, whose limit is for each process.
			q.stop(j, jobinfo.OOM, fmt.Sprintf("it used %v of a GPU's memory, over its cap of %v", j.gpuUsed, j.GPUAllowance))
		}
	}
}

// signal takes each job that is to end one step further: out of MPS, SIGTERM, then SIGKILL.
func (q *Queue) signal(ctx context.Context) {
	for j := range q.each(jobinfo.Running) {
		state := q.states[j.unit()]
		if (j.Stop == nil && !j.leftProcesses) || j.leavingMPS || (state != units.Running && state != units.Ended) {
			continue
		}
		signal := syscall.SIGKILL
		switch {
		case j.underMPS() && !j.leftMPS:
			q.leaveMPS(ctx, j)
			continue
		case j.Stop != nil && j.Stop.State == jobinfo.OOM: // the others cannot wait for its memory
		case j.signalled.IsZero():
			signal, j.signalled = syscall.SIGTERM, q.Now()
		case q.Now().Sub(j.signalled) < q.grace(j):
			continue
		}
		// With the decision on disk first, a daemon that dies here does not take the result for the job's own failure.
		_ = q.save()
		_ = q.unlocked(func() error { return q.Units.Signal(ctx, j.unit(), signal) }) // a job that stays is killed in a later step
	}
}
