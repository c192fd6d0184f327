package targets

import (
	"fmt"
	"slices"
	"time"

	"stoker/vmtest/model"
)

var scale = []Scenario{
	{"effort", func(l *lab) { effort(l, false) }},
	{"effort-confined", func(l *lab) { effort(l, true) }},
	{"lenders", lenders},
	{"node", node},
}

// effort compares larger machines and crowds with 100 threads on 8 CPUs. A confined crowd has a
// quarter of the first cache, and threads that come and go have the rest of the machine.
func effort(l *lab, isConfined bool) {
	measure := func(cpus, threads int) *model.Report {
		caches := max(cpus/64, 1)
		l.boot(model.Config{CPUs: cpus, Caches: caches, Nodes: max(caches/4, 1), SMT: true})
		place := l.top(model.Limits{})
		if isConfined {
			place = pinned(place, 0, cpus/caches/4)
		}
		l.loops(threads, place)
		l.Spawn(cpus/2, l.top(model.Limits{}), model.WorkAbout(ms), model.SleepAbout(10*ms))
		l.Job(1, root, false, model.Decode)
		l.Run(100 * ms)
		return l.Run(200 * ms)
	}
	base := measure(8, 100).Effort()
	for _, c := range []struct{ cpus, threads int }{{8, 10000}, {1024, 100}, {1024, 10000}} {
		r := measure(c.cpus, c.threads)
		on := fmt.Sprintf("%d CPUs, %d threads: ", c.cpus, c.threads)
		l.note(on+"effort ÷ that of 8 and 100", r.Effort()/base, atMost(2))
		l.note(on+"the most queue entries in one callback", float64(r.MostEntries), atMost(256))
	}
}

// Eight launchers spin in long syncs with nobody to lend to, until work arrives for every CPU.
func lenders(l *lab) {
	for _, c := range []model.Config{{CPUs: 16}, server} {
		l.boot(c)
		var ranks []model.Thread
		for range 8 {
			ranks = append(ranks, l.Job(1, root, false, model.Work(500*us), model.Launch(40*ms), model.Sync)...)
		}
		l.Run(settling + 20*ms)
		loops := l.loops(2*c.CPUs, root)
		on := fmt.Sprintf("%d CPUs: ", c.CPUs)
		l.note(on+"ranks that lend at once, within 1 ms of work arriving", float64(l.Run(ms).MostLending), atLeast(8))
		r := l.Run(time.Second)
		l.note(on+"the loops' CPUs", r.CPUs(loops...), atLeast(float64(c.CPUs)-0.5))
		l.note(on+"the launchers' p99 delay, µs", micros(model.P99(r.Of(ranks...).Delays)), atMost(100))
	}
}

// node is eight ranks with their loaders, among 200 pods that want more than the machine has.
func node(l *lab) {
	l.boot(server)
	pods := l.Cgroup(model.Root, model.Limits{})
	var (
		ranks     []model.Rank
		launchers []model.Thread
	)
	step := l.recording.Length / time.Duration(l.recording.Steps)
	for i := range 8 {
		// Kubernetes gives a pod that asks for 12 CPUs about this weight.
		place := l.in(pods, model.Limits{Weight: 470})
		place.Home = new(i / 4)
		ranks = append(ranks, l.Replay(l.recording, place, true, 8, 4*step))
		launchers = append(launchers, ranks[i].Launchers...)
	}
	others, limited := l.pods(pods, 200)
	l.Run(time.Second)
	r := l.measure(max(2*time.Second, 3*l.recording.Length))

	slowest, leastLent := l.speed(r, ranks[0]), r.Length
	for _, rank := range ranks {
		slowest, leastLent = min(slowest, l.speed(r, rank)), min(leastLent, r.Of(rank.Launchers...).Lent)
	}
	all := r.Of(launchers...)
	l.note("the slowest rank's speed against the recording", slowest, atLeast(0.97))
	l.note("the launchers' p99 wait for a CPU, µs", micros(model.P99(all.Waits)), atMost(100))
	// A wait with no forecast is lent in naps of up to 4 ms, and may end during one.
	l.note("their p99 delay, with late returns from lending, µs", micros(model.P99(all.Delays)), atMost(4000))
	l.note("the part of their CPU time off their GPU's node", float64(all.Away)/float64(all.CPU), atMost(0.05))
	l.note("the least part of its time that a rank lends", leastLent.Seconds()/r.Length.Seconds(), atLeast(l.recording.WaitShare/2))
	l.note("CPUs in use", r.CPUs(slices.Concat(launchers, others, loadersOf(ranks))...), atLeast(222))
	var greediest float64
	for _, pod := range limited {
		greediest = max(greediest, r.CPUs(pod...))
	}
	l.note("CPUs of the greediest pod with a quota of 0.5", greediest, atMost(0.525))
}

// pods starts n of four kinds: busy, limited to half a CPU, in a cpuset of four, and in short bursts.
func (l *lab) pods(parent model.Cgroup, n int) (all []model.Thread, limited [][]model.Thread) {
	for i := range n / 4 {
		limited = append(limited, l.loops(8, l.in(parent, model.Limits{Weight: 40, Quota: 0.5})))
		all = slices.Concat(all, limited[i],
			l.loops(4, l.in(parent, model.Limits{Weight: 40})),
			l.loops(6, pinned(l.in(parent, model.Limits{Weight: 40}), 4*i%l.CPUs, 4)),
			l.Spawn(4, l.in(parent, model.Limits{Weight: 40}), model.WorkAbout(500*us), model.SleepAbout(10*ms)))
	}
	return all, limited
}

func loadersOf(ranks []model.Rank) (loaders []model.Thread) {
	for _, rank := range ranks {
		loaders = append(loaders, rank.Loaders...)
	}
	return loaders
}
