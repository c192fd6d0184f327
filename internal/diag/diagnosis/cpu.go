package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"stoker/internal/diag/timeline"
	"stoker/policy"
)

const (
	// minDelay is the part of its time that a thread must wait for a CPU for that to be a cause.
	minDelay = 0.1
	// minHelperDelay is the same for loaders and support, of the time in which they want one.
	minHelperDelay = 0.2
	maxRivals      = 5

	weightAdvice = "Raise that weight or lower theirs: cpu.weight, a unit's CPUWeight=, or a pod's CPU request. Stoker keeps to weights that are set, so its scheduling changes nothing here."
)

// delay is the wait for a CPU of a role that the GPU depends on.
type delay struct {
	role policy.Role
	// part is of the threads' time, held is as much of that as stoker held them for a quota, and
	// threshold is the least part that matters.
	part, held, threshold float64
}

func (d delay) String() string {
	if d.role == policy.RoleLauncher {
		return fmt.Sprintf("The launcher waits for a CPU %s of the time", percent(d.part))
	}
	if d.role == policy.RoleCollective {
		return fmt.Sprintf("NCCL's threads wait for a CPU %s of the time", percent(d.part))
	}
	if d.role == policy.RoleLoader {
		return fmt.Sprintf("The launcher waits for its loader threads, which have no CPU %s of the time that they want one", percent(d.part))
	}
	return fmt.Sprintf("The launcher sleeps or yields, and its support threads have no CPU %s of the time that they want one", percent(d.part))
}

// delays returns those that matter, the launcher's first.
func (p *patient) delays() []delay {
	of := func(role policy.Role, spent timeline.Times, threshold float64) delay {
		return delay{role, spent.Share(timeline.Queued, timeline.Throttled), spent.Share(timeline.Throttled), threshold}
	}
	all := []delay{of(policy.RoleLauncher, p.launcher, minDelay), of(policy.RoleCollective, p.roles[policy.RoleCollective].spent, minDelay)}
	helper := func(role policy.Role, launcherWaits bool) {
		spent := p.roles[role].spent
		// Threads that hardly run, such as the driver's, wait long for the little that they want.
		if launcherWaits && p.threads(spent[timeline.Queued]+spent[timeline.Throttled]) >= minDelay {
			wanted := timeline.Times{timeline.Running: spent[timeline.Running], timeline.Queued: spent[timeline.Queued], timeline.Throttled: spent[timeline.Throttled]}
			all = append(all, of(role, wanted, minHelperDelay))
		}
	}
	helper(policy.RoleLoader, p.launcher.Share(timeline.Loaders) >= minStarved)
	helper(policy.RoleSupport, p.launcher.Share(timeline.Asleep, timeline.Lent) >= minDelay)
	return slices.DeleteFunc(all, func(d delay) bool { return d.part < d.threshold })
}

func (p *patient) cpuFindings() []Finding {
	delays := p.delays()
	if len(delays) == 0 {
		return nil
	}
	// At its quota a job could not use another CPU, whoever has it.
	if found := p.quota(delays); found != nil {
		return found
	}
	narrow := p.narrowAffinity(delays)
	return slices.Concat(narrow, p.contention(delays), p.oversubscribed(narrow != nil))
}

// blame splits a wait by who had the CPU: the job itself, its rivals, or nobody.
type blame struct {
	own, others, idle float64
	rivals            []timeline.Rivalry
}

func (p *patient) blame(role policy.Role) blame {
	var own, others, idle time.Duration
	var rivals []timeline.Rivalry
	for _, r := range p.Rivalries {
		// The kernel side knew new loaders as support.
		isOfNewLoaders := p.hasNewLoaders && role == policy.RoleLoader && r.Role == policy.RoleSupport
		switch {
		case r.Role != role && !isOfNewLoaders:
		case r.RivalJob == p.PID:
			own += r.Time
		case r.PID == 0:
			idle += r.Time
		default:
			others, rivals = others+r.Time, append(rivals, r)
		}
	}
	all := float64(max(own+others+idle, 1))
	return blame{float64(own) / all, float64(others) / all, float64(idle) / all, rivals}
}

func (p *patient) contention(delays []delay) []Finding {
	for _, d := range delays {
		b := p.blame(d.role)
		if d.part*b.others < d.threshold {
			continue
		}
		rivals := p.rank(b.rivals)
		var names []string
		for _, r := range rivals {
			if r.PID == 0 {
				names = append(names, "other users' processes "+percent(r.Share*b.others))
			} else {
				names = append(names, fmt.Sprintf("%s (pid %d) %s", r.Comm, r.PID, percent(r.Share*b.others)))
			}
		}
		f := Finding{
			Cause: CPUContention, Rivals: rivals, Advice: p.againstRivals(b),
			Evidence: fmt.Sprintf("%v. It went to %s.", d, strings.Join(names, ", ")),
		}
		if c, found := p.outweighed(b.rivals); found {
			f.Cause = CPUWeight
			f.Evidence += " " + c.words()
			f.Advice = weightAdvice
		}
		return []Finding{f}
	}
	return nil
}

func (c Contest) words() string {
	return fmt.Sprintf("Cgroup %s has a cpu.weight of %d against their %d.", c.Cgroup, c.Own, c.Theirs)
}

func (p *patient) isOutweighedBy(pid uint32) bool {
	_, found := p.outweighed(slices.DeleteFunc(slices.Clone(p.Rivalries), func(r timeline.Rivalry) bool { return r.PID != pid }))
	return found
}

// outweighed returns the contest with the greatest rival that a job loses to, if those took most of its wait.
func (p *patient) outweighed(rivals []timeline.Rivalry) (Contest, bool) {
	var all, heavier time.Duration
	var lost []timeline.Rivalry
	for _, r := range rivals {
		all += r.Time
		if c := p.Contests[r.PID]; 3*c.Own < 2*c.Theirs && !r.IsRealTime {
			heavier, lost = heavier+r.Time, append(lost, r)
		}
	}
	if 2*heavier <= all {
		return Contest{}, false
	}
	return p.Contests[slices.MaxFunc(lost, func(a, b timeline.Rivalry) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.PID, b.PID))
	}).PID], true
}

// againstRivals is the advice for the kind of rival that took the most.
func (p *patient) againstRivals(b blame) string {
	var realTime, jobs, ordinary time.Duration
	for _, r := range b.rivals {
		switch {
		case r.IsRealTime:
			realTime += r.Time
		case r.RivalJob != 0:
			jobs += r.Time
		default:
			ordinary += r.Time
		}
	}
	// Raised from the default, a cpu.weight costs the job a boost that was worth more.
	const favour = "give that work a class with a lower share_percent. A cpu.weight holds too, but setting one ends this job's boost across cgroups"
	part := func(d time.Duration) string { return percent(b.others * float64(d) / float64(realTime+jobs+ordinary)) }
	switch {
	case realTime > max(jobs, ordinary):
		return fmt.Sprintf("Processes with real-time threads took %s of it, and those run first in either mode. Move them to other CPUs, or give them a normal policy with chrt.", part(realTime))
	case jobs > ordinary:
		return fmt.Sprintf("Other GPU jobs took %s of it, and stoker favours them too. Run fewer jobs on these CPUs, or %s.", part(jobs), favour)
	case p.machine.Scheduling:
		return "Stoker is scheduling, and still leaves other work a share, which cgroup weights, the fairness setting, classes and other_floor_percent decide. Move that work, or " + favour + "."
	}
	return `Let stoker schedule, which runs these threads first: as root, "stoker compare" measures the gain and "stoker mode schedule" keeps it. ` +
		`If that was the mode already, "stoker status" says why the scheduler left.`
}

// rank returns the greatest rivals, with those that the viewer may not see as one.
func (p *patient) rank(rivalries []timeline.Rivalry) []Rival {
	var all time.Duration
	times := map[Rival]time.Duration{}
	for _, r := range rivalries {
		var who Rival
		if p.machine.maySee(r.UID) {
			who = Rival{PID: r.PID, Comm: r.Comm}
		}
		times[who] += r.Time
		all += r.Time
	}
	var rivals []Rival
	for who, d := range times {
		who.Share = float64(d) / float64(all)
		rivals = append(rivals, who)
	}
	slices.SortFunc(rivals, func(a, b Rival) int { return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.PID, b.PID)) })
	// Whatever woke for a moment is no rival worth naming, unless there is no greater one.
	named := 1
	for named < min(len(rivals), maxRivals) && rivals[named].Share >= rivals[0].Share/10 {
		named++
	}
	return rivals[:named]
}
