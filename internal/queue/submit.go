package queue

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"stoker/internal/api"
	"stoker/internal/queue/jobinfo"
	"stoker/internal/queue/jobstore"
	"stoker/internal/queue/placement"
	"stoker/internal/queue/request"
	"stoker/policy"
)

const (
	defaultProfile = "default"
	maxName        = 200
	maxAfter       = 64
	maxTimeLimit   = 366 * 24 * time.Hour
	// shownText is how much of a command line, or of any other text, is kept for listings.
	shownText = 200
)

// Submit queues a job or an array for the caller. It is on disk before its id is returned.
func (q *Queue) Submit(ctx context.Context, s api.Submission) (none api.JobRequest, err error) {
	var array request.Array
	if s.Array != "" {
		if array, err = request.ParseArray(s.Array); err != nil {
			return none, err
		}
	}
	caller := api.CallerOf(ctx)
	id, err := q.enqueue(caller, s, array, jobinfo.Process{Command: s.Command, UID: caller.UID, GID: caller.GID, Groups: caller.Groups})
	return api.JobRequest{ID: id}, err
}

func (q *Queue) enqueue(caller api.Caller, s api.Submission, array request.Array, process jobinfo.Process) (uint64, error) {
	command, err := jobstore.Encode(process)
	if err = cmp.Or(q.broken, q.Units.Available(), validate(s), validateHandling(s, len(array.Indexes) > 0), err); err != nil {
		return 0, err
	}
	j := newJob(s, array, process.UID)
	if s.Requirements.DiskSpace > 0 {
		if j.Mount, err = q.Machine.MountOf(string(s.Command.Dir)); err != nil {
			return 0, err
		}
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if j.Mount != "" {
		if err := q.measureDisk(j.Mount); err != nil {
			return 0, err
		}
	}
	count := max(1, len(array.Indexes))
	if err := cmp.Or(q.permit(j, count, caller), q.resolve(j)); err != nil {
		return 0, err
	}
	if err := q.makeRoomForCommand(j.UID, len(command)); err != nil {
		return 0, err
	}
	j.ID, j.Submitted = q.lastID+1, q.Now()
	j.key = j.copyKey()
	q.copies[j.key] += count // as they will be counted once they are in
	q.reserver()(j)
	q.copies[j.key] -= count

	jobs := expand(j, array)
	if err := checkRecords(jobs[len(jobs)-1], count); err != nil {
		return 0, err
	}
	records := make([]*jobstore.Job, len(jobs))
	for i, j := range jobs {
		j.Output, records[i] = shorten(j.outputFile(j.Output)), &j.Job
	}
	if err := q.store.Add(command, records...); err != nil {
		return 0, fmt.Errorf("the job was not queued: %w", q.writeFailed(err))
	}
	q.lastID, q.commands.sizes[j.ID] = jobs[len(jobs)-1].ID, len(command)
	for _, j := range jobs {
		q.add(j)
	}
	q.outlook = outlook{}
	q.Due.Ring()
	q.submitted.Ring()
	return j.ID, nil
}

func validate(s api.Submission) error {
	c := s.Command
	holdsNUL := func(part []byte) bool { return bytes.IndexByte(part, 0) >= 0 }
	switch {
	case len(c.Args) == 0 || len(c.Args[0]) == 0:
		return errors.New("there is no command; put one after --")
	case !path.IsAbs(string(c.Dir)):
		return errors.New("the job's directory must be an absolute path")
	case slices.ContainsFunc(slices.Concat(c.Args, c.Env, [][]byte{c.Dir, c.Output, c.Notify}), holdsNUL):
		return errors.New("an argument, a variable or a path holds a NUL byte, which no program can be given")
	case len(s.Name) > maxName || len(s.Profile) > maxName:
		return fmt.Errorf("a name or a profile has at most %d bytes; shorten it", maxName)
	case len(s.After)+len(s.AfterAny) > maxAfter:
		return fmt.Errorf("a job can follow at most %d others; gather them in a job that runs true", maxAfter)
	case s.TimeLimit != 0 && (s.TimeLimit < 1 || s.TimeLimit > maxTimeLimit.Seconds()):
		return errors.New("a time limit is from a second to a year; leave it out for none")
	}
	return s.Requirements.Validate()
}

// validateHandling checks the options that say when and how often the job runs.
func validateHandling(s api.Submission, isArray bool) error {
	switch output := s.Command.Output; {
	case s.Retries < 0 || s.Retries > maxRetries:
		return fmt.Errorf("--retries is from 0 to %d", maxRetries)
	case s.Interactive && (isArray || s.Preemptible || s.Requeue || s.Retries > 0 || len(output) > 0):
		return errors.New("an interactive job runs once, and writes to its terminal")
	case isArray && len(output) > 0 && string(output) != os.DevNull && !namesEachMember.Match(output):
		return errors.New("the array's members would overwrite one another's --output; put %a in its name for the index")
	}
	return checkPriority(s.Priority)
}

func newJob(s api.Submission, array request.Array, uid uint32) *job {
	j := &job{Job: jobstore.Job{
		Job: jobinfo.Job{
			JobOptions: s.JobOptions, UID: uid, State: jobinfo.Queued, Requirements: s.Requirements,
			Command: shorten(string(bytes.Join(s.Command.Args, []byte(" ")))),
			Output:  shorten(string(s.Command.Output)),
		},
		Unnamed: s.Name == "" && s.Profile == "",
	}}
	j.Name, j.Profile = cmp.Or(s.Name, shorten(path.Base(string(s.Command.Args[0])))), cmp.Or(s.Profile, defaultProfile)
	if len(array.Indexes) > 0 {
		j.Array = &jobinfo.Array{Size: len(array.Indexes), AtOnce: array.AtOnce}
	}
	if s.Hold {
		j.HeldBy = jobinfo.ByOwner
	}
	if uid == 0 {
		j.RootPriority = s.Priority
	}
	if len(s.Command.Notify) > 0 {
		j.Notice = jobstore.NoticeWanted
	}
	return j
}

func shorten(text string) string {
	if len(text) > shownText {
		text = text[:shownText-3] + "..."
	}
	return strings.Clone(strings.ToValidUTF8(text, "?"))
}

// permit checks so many of the job against the queue's limits and the jobs that it follows.
func (q *Queue) permit(j *job, count int, caller api.Caller) error {
	c, active := q.config, len(q.jobs)-len(q.ended)
	advice := "submit again when some have ended"
	if count > 1 {
		advice = fmt.Sprintf("each of the array's %d members counts", count)
	}
	switch {
	case active+count > c.MaxJobs:
		return fmt.Errorf("the queue is full: %d jobs are queued or running, and queue.max_jobs is %d; %s", active, c.MaxJobs, advice)
	case q.perUser[j.UID]+count > c.MaxJobsPerUser:
		return fmt.Errorf("your part of the queue is full: you have %d jobs queued or running, and queue.max_jobs_per_user is %d; %s",
			q.perUser[j.UID], c.MaxJobsPerUser, advice)
	case j.Class != policy.ClassDefault && !caller.IsRoot() && !slices.Contains(c.Classes, j.Class):
		return fmt.Errorf("class %v is not open to users here; queue.classes allows %v", j.Class, c.Classes)
	}
	for _, id := range j.AfterAny {
		if _, err := q.find(jobinfo.Ref{ID: id}); err != nil {
			return fmt.Errorf("--after-any: %w", err)
		}
	}
	for _, id := range j.After {
		earlier, err := q.find(jobinfo.Ref{ID: id})
		if err != nil {
			return fmt.Errorf("--after: %w", err)
		}
		if earlier.State.Ended() && earlier.State != jobinfo.Succeeded {
			return fmt.Errorf("it is to follow job %d, which ended as %s and so can never succeed", id, earlier.State)
		}
	}
	return nil
}

// resolve fills in the job's defaults and its Need, or says why it can never run here.
func (q *Queue) resolve(j *job) (err error) {
	r := &j.Requirements
	if err := r.RunsOn(q.shape.Name); err != nil {
		return err
	}
	_ = q.measureMemory() // if it fails, the last sample serves
	if q.readGPUs(); r.GPUCount() > 0 && len(q.gpus.all) == 0 && q.gpus.unknown != "" {
		return fmt.Errorf(`it needs %s and stoker knows of none: %s; see "stoker status"`, request.GPUs(r.GPUCount()), q.gpus.unknown)
	}
	node := q.node()
	if j.Preemptible {
		node.GPUsPerUser = 0
	}
	r.Memory = cmp.Or(r.Memory, q.config.Profiles[j.Profile])
	if j.Need, err = node.Resolve(*r, q.disks[j.Mount].Device); err != nil {
		return fmt.Errorf("the job can never fit: %w", err)
	}
	if r.CPUCores == 0 && j.Need.GPUs == 0 {
		j.Need.MilliCPUs = defaultCPUs(q.config.DefaultCPUs, node, j.Need)
	}
	if r.Memory == 0 {
		part := j.Need
		part.MilliCPUs = cmp.Or(part.MilliCPUs, 1000*uint64(1-min(1, part.GPUs)))
		j.DefaultMemory = node.DefaultMemory(part)
	}
	return nil
}

// defaultCPUs is never more than could fit.
func defaultCPUs(configured int, node *placement.Node, need placement.Need) uint64 {
	return min(1000*uint64(min(configured, cmp.Or(len(need.CPUList), configured))), node.MilliCPUs)
}
