package targets

import (
	"fmt"
	"slices"
	"time"

	"stoker/vmtest/model"
)

var waits = []Scenario{
	{"starvation", starvation},
	{"kernel-threads", kernelThreads},
	{"helpers", helpers},
	{"realtime", realtime},
	{"idle-cpus", idleCPUs},
	{"stranded", stranded},
}

func starvation(l *lab) {
	l.boot(guest)
	l.Spawn(30, root, model.WorkAbout(300*us), model.SleepAbout(ms))
	meek := l.loops(1, model.Place{Nice: 19})
	l.note("the longest wait at nice 19, s", l.measure(10*time.Second).Of(meek...).LongestWait.Seconds(), atMost(2.5))

	l.boot(guest)
	l.loops(2, root)
	crowd := l.loops(40, pinned(root, 1, 1))
	l.note("of 40 threads on one CPU, s", l.measure(3*time.Second).Of(crowd...).LongestWait.Seconds(), atMost(1.25))

	l.boot(guest)
	place := l.top(model.Limits{Weight: 1})
	place.Nice = 19
	light := l.loops(100, place)
	heavy := l.loops(2, l.top(model.Limits{Weight: 10000}))
	r := l.measure(time.Minute)
	l.note("of 100 threads with a millionth of the weight, s", r.Of(light...).LongestWait.Seconds(), atMost(20))
	l.note("CPUs that this leaves their rivals", r.CPUs(heavy...), atLeast(1.9))
}

func kernelThreads(l *lab) {
	l.boot(guest)
	l.Job(4, model.Place{Nice: -20}, false, model.Hog)
	l.loops(6, root)
	worker := l.Spawn(1, pinned(model.Place{Kind: model.Kernel}, 0, 1), model.Work(100*us), model.SleepAbout(10*ms))
	l.note("a kworker's longest wait beside busy launchers, ms", millis(l.measure(5*time.Second).Of(worker...).LongestWait), atMost(100))

	// The daemon's nice level leaves the others next to nothing of the floor.
	l.boot(guest)
	l.Job(4, model.Place{Nice: -20}, false, model.Hog)
	l.loops(1, model.Place{Nice: -20})
	rcu := l.Spawn(1, model.Place{Kind: model.Kernel}, model.Work(100*us), model.SleepAbout(10*ms))
	l.note("that of one like RCU's, which is tied to no CPU, ms", millis(l.measure(5*time.Second).Of(rcu...).LongestWait), atMost(100))

	// Its weight leaps whenever the heavy thread sleeps, and a real-time one breaks up its bursts.
	l.boot(guest)
	l.Job(4, model.Place{Nice: -20}, false, model.Hog)
	l.Spawn(1, model.Place{Nice: -20}, model.WorkAbout(2*ms), model.SleepAbout(5*ms))
	l.Spawn(1, pinned(model.Place{Kind: model.Realtime}, 0, 1), model.Work(50*us), model.SleepAbout(2*ms))
	worker = l.Spawn(1, pinned(model.Place{Kind: model.Kernel}, 0, 1), model.WorkAbout(ms), model.SleepAbout(10*ms))
	l.note("that of a kworker whose part of the floor keeps changing, ms", millis(l.measure(20*time.Second).Of(worker...).LongestWait), atMost(10))

	l.boot(guest)
	l.loops(3, root)
	meek := l.loops(1, model.Place{Kind: model.Kernel, Nice: 19})
	l.note("CPUs of a busy one at nice 19, beside three loops", l.measure(5*time.Second).CPUs(meek...), atLeast(0.45))

	l.boot(guest)
	l.Spawn(12, model.Place{Kind: model.Kernel}, model.Work(ms/2), model.SleepAbout(1300*us))
	loops := l.loops(2, root)
	l.note("CPUs of two loops beside twelve that sleep for longer than they run", l.measure(5*time.Second).CPUs(loops...), atLeast(0.25))
}

// The busy helper's short slice is long over whenever the other one wakes.
func helpers(l *lab) {
	l.boot(guest)
	place := pinned(root, 1, 1)
	place.In = &l.Job(1, pinned(root, 0, 1), false, model.Decode)[0]
	l.Spawn(1, place, model.Busy)
	sleeper := l.Spawn(1, place, model.Work(50*us), model.SleepAbout(7*ms))
	l.note("the longest wait of a job's helper behind a busy one, ms", millis(l.measure(2*time.Second).Of(sleeper...).LongestWait), atMost(0.5))
}

// Real-time threads take each of a launcher's eight CPUs now and then, for longer than it may wait.
func realtime(l *lab) {
	for _, cpus := range []int{8, 128} {
		l.boot(model.Config{CPUs: cpus})
		first := cpus - 8
		for cpu := first; cpu < cpus; cpu++ {
			l.Spawn(1, pinned(model.Place{Kind: model.Realtime}, cpu, 1), model.SleepAbout(200*ms), model.Work(20*ms))
		}
		l.loops(2*cpus, root)
		job := l.Job(1, pinned(root, first, 8), false, model.Decode)
		delays := slices.Concat(l.measure(3*time.Second).Of(job...).Delays, []time.Duration{0})
		l.note(fmt.Sprintf("a launcher's longest delay on the last 8 of %d CPUs, ms", cpus), millis(slices.Max(delays)), atMost(1))
	}
}

func idleCPUs(l *lab) {
	l.boot(model.Config{CPUs: 32, Nodes: 2, Caches: 4, SMT: true})
	threads := l.loops(32, pinned(root, 0, 1))
	l.Run(100 * ms)
	for _, t := range threads {
		l.Pin(t, model.Span{})
	}
	l.Run(20 * ms)
	l.note("CPUs of 32 loops that began on one", l.Run(time.Second).CPUs(threads...), atLeast(31.9))

	l.boot(model.Config{CPUs: 32, Nodes: 2, Caches: 4, SMT: true})
	threads = l.Spawn(128, root, model.WorkAbout(ms), model.SleepAbout(ms))
	l.note("CPUs of 128 threads that sleep half of the time", l.measure(time.Second).CPUs(threads...), atLeast(31.5))

	// The CPU that the launcher leaves is quicker to its queue than the idle one is.
	l.boot(model.Config{CPUs: 4, SMT: true})
	launcher := l.Job(1, pinned(root, 3, 1), false, model.Hog)[0]
	threads = slices.Concat(l.loops(1, pinned(root, 2, 1)), l.loops(1, pinned(root, 3, 1)))
	l.Run(time.Second)
	l.Pin(launcher, model.Span{})
	l.note("CPUs of two pinned loops once a launcher may leave their core", l.Run(50*ms).CPUs(threads...), atLeast(1.8))
}

func stranded(l *lab) {
	l.boot(small)
	loops := l.loops(16, pinned(root, 0, 4))
	l.Run(100 * ms)
	l.Spawn(1, pinned(model.Place{Kind: model.Realtime}, 0, 1), model.Busy)
	l.note("the longest wait in a cpuset that loses a CPU to a real-time thread, ms",
		millis(l.Run(2*time.Second).Of(loops...).LongestWait), atMost(250))

	// The model fails if a thread is given a CPU just as the real-time one wakes there.
	l.boot(guest)
	l.Spawn(1, pinned(model.Place{Kind: model.Realtime}, 0, 1), model.Work(20*us), model.SleepAbout(200*us))
	sleepers := l.Spawn(8, root, model.WorkAbout(200*us), model.SleepAbout(ms))
	l.note("CPUs of sleepers beside one that wakes all the time", l.measure(time.Second).CPUs(sleepers...), atLeast(1.2))

	// It shares a core, and the other core falls idle while it exits.
	l.boot(model.Config{CPUs: 4, SMT: true})
	dying := l.Spawn(1, pinned(root, 0, 1), model.Work(20*ms), model.Exit(100*ms))
	l.loops(1, pinned(root, 1, 1))
	l.Spawn(2, pinned(root, 2, 2), model.Work(50*ms), model.Exit(us))
	l.Run(10 * ms)
	l.Pin(dying[0], model.Span{})
	took := l.Until(10*ms, 5*time.Second, func(r *model.Report) bool { return r.Of(dying...).IsDead })
	l.note("seconds, up to 5, for an exit of 0.1 s beside an idle core", took.Seconds(), atMost(0.2))
}
