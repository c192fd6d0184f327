package daemon

import (
	"errors"
	"fmt"

	"stoker/policy"
)

const sourceCompare = "compare"

// trial stands in for the saved mode while "stoker compare" runs. It never writes the mode file,
// so a daemon that dies meanwhile starts again as before.
type trial struct {
	scheduler *scheduler
	// original is the saved mode as it was, and current what the trial has put in its place.
	original, current *savedMode
	// exits is how often the scheduler had left when the trial began.
	exits uint64
}

func (s *scheduler) beginTrial() (*trial, error) {
	defer s.lock()()
	if s.choice.observeFlag {
		return nil, errors.New(`the daemon was started with --observe, so it never schedules; to compare, run it with mode = "observe" in the configuration instead`)
	}
	return &trial{scheduler: s, original: s.choice.saved, current: s.choice.saved, exits: s.state.ejections + s.state.hotplugs}, nil
}

func (t *trial) Enter(mode policy.Mode) error {
	s := t.scheduler
	defer s.lock()()
	s.noteExit()
	if err := t.check(); err != nil {
		return err
	}
	next := s.choice
	next.saved = &savedMode{Mode: mode, Source: sourceCompare}
	if err := s.enter(next); err != nil {
		return err
	}
	t.current = next.saved
	return nil
}

func (t *trial) Check() error {
	defer t.scheduler.lock()()
	return t.check()
}

func (t *trial) check() error {
	switch s := t.scheduler; {
	case t.hasSchedulerLeft():
		return fmt.Errorf("the scheduler left during the comparison (%s); see the daemon's log", s.state.lastExit)
	case s.choice.saved != t.current:
		return errors.New(`"stoker mode" was run during the comparison, and its choice stands`)
	}
	return nil
}

func (t *trial) hasSchedulerLeft() bool {
	return t.scheduler.state.ejections+t.scheduler.state.hotplugs != t.exits
}

// end puts the mode back, unless something else has chosen one since.
func (t *trial) end() error {
	s := t.scheduler
	defer s.lock()()
	if s.choice.saved != t.current || t.current == t.original {
		return nil
	}
	s.noteExit()
	if s.choice.saved == t.current { // a third ejection chooses for itself
		s.choice.saved = t.original
	}
	if mode, _ := s.choice.effective(); mode == policy.ModeSchedule && t.hasSchedulerLeft() {
		return nil // The recovery attaches it, after its back-off.
	}
	err := s.enter(s.choice)
	if err != nil {
		s.retryIn(policy.BackOff(1))
	}
	return err
}
