package placement

import (
	"slices"

	"stoker/internal/queue/request"
)

// Start is a job to start now.
type Start struct {
	// Queued is its index among the queued jobs.
	Queued int
	// GPUs holds the UUIDs of its GPUs.
	GPUs []string
}

// Plan is one decision over the whole queue.
type Plan struct {
	Starts []Start
	// Evict lists the preemptible jobs that must give way.
	Evict []uint64
	// Waits has an entry for each queued job; it is zero for those that start.
	Waits []Wait
	// Turns is to be passed to the next Decide.
	Turns Turns
	// Waiting counts, for each of the node's GPUs, the jobs left that could use it. Backlog is the
	// same with each job divided among the GPUs that it could use.
	Waiting []int
	Backlog []float64
}

// result is what became of a job that was considered.
type result uint8

const (
	// outOfTheRunning is a job that neither took nor kept any of the node.
	outOfTheRunning result = iota
	awaitsGPUs
	hadItsTurn
)

// ledger is what some jobs hold of a node.
type ledger struct {
	pools   *pools
	devices *devices
}

func newLedger(n *Node) *ledger { return &ledger{newPools(n), newDevices(n)} }

func (l *ledger) hold(job *Job, uuids []string, sharing request.GPUSharingConfig) {
	take(l.pools.claims(&job.Need))
	l.devices.take(job, uuids, sharing)
}

// roomy returns the GPUs that have room for the job.
func (l *ledger) roomy(job *Job) (roomy gpuSet) {
	if job.GPUs > 0 {
		_, roomy = l.devices.survey(job, l.devices.node.suitable(&job.Need))
	}
	return roomy
}

// fits reports whether the job could start now, were nothing kept for others.
func (l *ledger) fits(job *Job) bool {
	return l.roomy(job).size() >= job.GPUs && !slices.ContainsFunc(l.pools.claims(&job.Need), claim.isShort)
}

type planner struct {
	Plan
	node *Node
	// The ledger leaves out the preemptible jobs, which whole has too.
	*ledger
	whole *ledger
	backfill
	preemption
	clock uint64
	// members counts each array's jobs that run, or for which something is kept.
	members map[uint64]int
	// wanted sums the waiting jobs by the GPUs that could serve them.
	wanted map[gpuSet]*demand
}

type demand struct{ jobs, gpus int }

// Decide goes through queued, which is oldest first, with the users taking turns. A job that does
// not fit keeps what it needs from all later ones, so the job at the front starts in the end.
// Ordinary jobs are placed as if no preemptible one ran, and those then get what is left.
func Decide(node *Node, running []Running, queued []Job, turns Turns) Plan {
	p := planner{
		node: node, ledger: newLedger(node), whole: newLedger(node), members: map[uint64]int{}, wanted: map[gpuSet]*demand{},
		Plan: Plan{Waits: make([]Wait, len(queued)), Turns: Turns{}},
	}
	for user, turn := range turns {
		p.Turns[user], p.clock = turn, max(p.clock, turn.Oldest, turn.Passing, turn.Preemptible)
	}
	allowances := map[uint32]*pool{}
	allowanceOf := func(user uint32) *pool {
		if allowances[user] == nil {
			allowances[user] = &pool{size: uint64(node.GPUsPerUser * node.Sharing.Shares())}
		}
		return allowances[user]
	}
	for i := range running {
		r := &running[i]
		p.members[r.Array]++
		if p.whole.hold(&r.Job, r.On, r.Sharing); r.Preemptible {
			p.guests = append(p.guests, r)
			continue
		}
		p.hold(&r.Job, r.On, r.Sharing)
		p.holders = append(p.holders, r)
		allowanceOf(r.User).used += uint64(r.GPUs * r.Shares * node.Sharing.Shares() / r.Sharing.Shares())
	}

	for _, lines := range lineUp(node, queued, turns) {
		for _, l := range lines {
			l.allowance = allowanceOf(l.user)
		}
		for ; len(lines) > 0; lines = slices.DeleteFunc(lines, (*line).isEmpty) {
			p.round(lines, queued)
		}
	}
	p.evict()
	p.sumWaiting()
	return p.Plan
}

// round gives each line a turn. A wait for GPUs, which can take days, does not use it up: the
// user's other jobs go on taking turns with everybody's, by when one of them last started.
func (p *planner) round(lines []*line, queued []Job) {
	for len(lines) > 0 {
		l := lines[0]
		index := l.jobs[0]
		if queued[index].GPUs == 0 && l.turn < l.own {
			fallBack(lines, l.own)
			continue
		}
		l.jobs = l.jobs[1:]
		switch result := p.consider(l, index, &queued[index]); {
		case result == hadItsTurn || l.isEmpty():
			lines = lines[1:]
		case result == awaitsGPUs && l.turn < p.Turns[l.user].Passing:
			fallBack(lines, p.Turns[l.user].Passing)
		}
	}
}

// fallBack gives the first line a later turn.
func fallBack(lines []*line, turn uint64) {
	l := lines[0]
	l.turn = turn
	for i := 1; i < len(lines) && lines[i].turn <= turn; i++ {
		lines[i-1], lines[i] = lines[i], l
	}
}

// prospect is how a job stands with a ledger.
type prospect struct {
	claims                     []claim
	suitable, reachable, roomy gpuSet
	// wait is zero if it can start.
	wait Wait
}

func (p *planner) assess(on *ledger, job *Job) (s prospect) {
	s.claims = on.pools.claims(&job.Need)
	s.wait = shortfall(s.claims)
	if job.GPUs > 0 {
		s.suitable = p.node.suitable(&job.Need)
		s.reachable, s.roomy = on.devices.survey(job, s.suitable)
		if w := on.devices.shortfall(job.GPUs, s.suitable, s.reachable, s.roomy); w.resource != 0 && !s.wait.stuck {
			s.wait = w
		}
	}
	// If it is preemptible jobs that have filled the memory, the job goes on to evict them.
	if p.node.MemoryClosed && s.wait.resource == 0 && p.whole.pools.memory.free() >= uint64(job.Memory) {
		s.wait = Wait{resource: resourceHostMemory}
	}
	return s
}

// consider starts the job or records why not.
func (p *planner) consider(l *line, index int, job *Job) result {
	if job.AtOnce > 0 && p.members[job.Array] >= job.AtOnce {
		p.Waits[index] = Wait{resource: resourceArray, free: uint64(job.AtOnce)}
		return outOfTheRunning
	}
	if job.Preemptible {
		return p.considerPreemptible(l, index, job)
	}
	s := p.assess(p.ledger, job)
	var allowance []claim
	if job.GPUs > 0 && p.node.GPUsPerUser > 0 {
		allowance = []claim{{l.allowance, resourceUserGPUs, uint64(job.GPUs * job.Shares)}}
	}

	result := outOfTheRunning
	switch overLimit := shortfall(allowance); {
	case s.wait.stuck:
		// Holding others back would not help it.
	case overLimit.resource != 0:
		if !overLimit.stuck {
			keep(allowance, job.ID)
		}
		s.wait = Wait{resource: resourceUserGPUs, free: uint64(p.node.GPUsPerUser), stuck: overLimit.stuck}
	case s.wait.resource == 0:
		take(allowance)
		return p.admit(l, index, job, s.roomy&^p.devices.kept)
	case s.wait.ahead != 0 && p.mayBackfill(job):
		take(allowance)
		return p.admit(l, index, job, s.roomy)
	default:
		l.passed = true
		keep(s.claims, job.ID)
		keep(allowance, job.ID)
		if !p.hasHead {
			p.hasHead = true
			p.horizon, p.due = startOf(p.node, job, p.holders)
		}
		p.devices.keep(job.ID, job.GPUs, s.reachable, p.due&s.reachable, s.roomy)
		p.countMember(job)
		if result = hadItsTurn; s.wait.resource == resourceGPUs {
			result = awaitsGPUs
		}
	}
	p.wait(index, job, s)
	return result
}

// admit gives an ordinary job its part of the node. It starts unless preemptible jobs have to leave first.
func (p *planner) admit(l *line, index int, job *Job, open gpuSet) result {
	open, contested := p.contest(job, open)
	uuids := p.devices.choose(&job.Need, open)
	p.hold(job, uuids, p.node.Sharing)
	p.whole.hold(job, uuids, p.node.Sharing)
	p.holders = append(p.holders, &Running{Job: *job, On: uuids, Sharing: p.node.Sharing})
	if p.countMember(job); contested {
		p.Waits[index] = Wait{resource: resourceGivingWay}
	} else {
		p.start(l, index, uuids)
	}
	return hadItsTurn
}

func (p *planner) start(l *line, index int, uuids []string) {
	p.Starts = append(p.Starts, Start{index, uuids})
	turn := p.Turns[l.user]
	switch p.clock++; {
	case l.preemptible:
		turn.Preemptible = p.clock
	case l.passed:
		turn.Passing = p.clock
	default:
		turn.Oldest = p.clock
	}
	p.Turns[l.user] = turn
}

func (p *planner) countMember(job *Job) {
	if job.AtOnce > 0 {
		p.members[job.Array]++
	}
}

func (p *planner) wait(index int, job *Job, s prospect) {
	p.Waits[index] = s.wait
	d := p.wanted[s.suitable]
	if d == nil {
		d = &demand{}
		p.wanted[s.suitable] = d
	}
	d.jobs, d.gpus = d.jobs+1, d.gpus+job.GPUs
}

func (p *planner) sumWaiting() {
	p.Waiting, p.Backlog = make([]int, len(p.node.GPUs)), make([]float64, len(p.node.GPUs))
	for suitable, d := range p.wanted {
		for left := suitable; left != 0; left &= left - 1 {
			p.Waiting[left.first()] += d.jobs
			p.Backlog[left.first()] += float64(d.gpus) / float64(suitable.size())
		}
	}
}
