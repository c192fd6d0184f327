package targets

import (
	"fmt"
	"slices"
	"time"

	"stoker/vmtest/model"
)

var quotas = []Scenario{
	{"quota", quota},
	{"quota-on-a-server", quotaOnAServer},
	{"inside-a-quota", insideAQuota},
	{"quota-and-locks", quotaAndLocks},
	{"quota-and-new-threads", quotaAndNewThreads},
	{"quota-and-nodes", quotaAndNodes},
	{"quota-beside-light-work", quotaBesideLightWork},
	{"tiny-quota", tinyQuota},
}

func quota(l *lab) {
	l.boot(guest)
	outer := l.Cgroup(model.Root, model.Limits{Quota: 0.3})
	loops := l.loops(4, l.in(outer, model.Limits{Quota: 1.5}))
	l.note("CPUs under 0.3, and 1.5 inside it", l.measure(time.Second).CPUs(loops...), within(0.05, 0.3))
	l.Limit(outer, model.Limits{})
	l.note("CPUs once the 0.3 is lifted", l.measure(time.Second).CPUs(loops...), within(0.05, 1.5))

	l.boot(guest)
	job := l.Job(1, l.top(model.Limits{Quota: 0.3}), false, model.Work(3*ms), model.Launch(2*ms), model.Sync)
	l.loops(4, root)
	l.note("CPUs of a GPU job under 0.3", l.measure(2*time.Second).CPUs(job...), within(0.05, 0.3))
}

// The pod is asleep until all its threads wake at once, on a machine that has a CPU for each.
func quotaOnAServer(l *lab) {
	const windows = 10
	for _, cpus := range []float64{0.5, 8} {
		l.boot(server)
		pod, start := l.top(model.Limits{Quota: cpus}), l.Counter(0)
		threads := l.Spawn(server.CPUs, pod, start.Await(1, model.Sleeping), model.Busy)
		l.Run(settling)
		l.Spawn(1, root, start.Signal(), model.Exit(us))
		l.Run(ms)
		var (
			used  []float64
			pause time.Duration
			worst float64
		)
		for range 3 * windows {
			r := l.Run(time.Second / windows)
			used, pause = append(used, r.CPUs(threads...)), max(pause, r.Pauses[pod.Cgroup])
		}
		for ; len(used) >= windows; used = used[1:] {
			var sum float64
			for _, u := range used[:windows] {
				sum += u / windows / cpus
			}
			worst = max(worst, sum-1, 1-sum)
		}
		l.note(fmt.Sprintf("%v CPUs: the worst second's error, in percent", cpus), 100*worst, atMost(5))
		l.note(fmt.Sprintf("%v CPUs: the pod's longest pause, ms", cpus), millis(pause), atMost(millis(model.Period)))
	}
}

func insideAQuota(l *lab) {
	l.boot(guest)
	pod := l.Cgroup(model.Root, model.Limits{Quota: 0.5})
	heavy, light := l.loops(2, l.in(pod, model.Limits{Weight: 300})), l.loops(6, l.in(pod, model.Limits{}))
	l.note("weight 300 ÷ 100", l.measure(5*time.Second).Ratio(heavy, light), near(3))

	l.boot(guest)
	place := l.top(model.Limits{Quota: 0.5})
	plain := l.loops(3, place)
	place.Nice = 5
	niced := l.loops(3, place)
	l.note("nice 0 ÷ nice 5", l.measure(5*time.Second).Ratio(plain, niced), near(3.05))

	l.boot(guest)
	pod = l.Cgroup(model.Root, model.Limits{Quota: 0.3})
	var siblings [][]model.Thread
	for range 3 {
		siblings = append(siblings, l.loops(2, l.in(pod, model.Limits{Quota: 0.25})))
	}
	r := l.measure(3 * time.Second)
	l.note("CPUs of the least of three limited siblings", min(r.CPUs(siblings[0]...), r.CPUs(siblings[1]...), r.CPUs(siblings[2]...)), near(0.1))
}

// A CPU is always idle, so only the quota can keep a lock's holder waiting.
func quotaAndLocks(l *lab) {
	l.boot(model.Config{CPUs: 32})
	threads := l.Spawn(20, l.top(model.Limits{Quota: 0.1}), model.WorkAbout(2*ms), model.HoldLock(300*us))
	r := l.measure(5 * time.Second)
	l.note("the longest wait with a kernel lock held, ms", millis(r.Of(threads...).LongestLockWait), atMost(1))
	l.note("CPUs under 0.1", r.CPUs(threads...), within(0.05, 0.1))

	l.boot(guest)
	threads = l.Spawn(2, l.top(model.Limits{Quota: 0.1}), model.HoldLock(time.Hour))
	l.note("CPUs under 0.1 of threads that never leave the kernel", l.measure(5*time.Second).CPUs(threads...), within(0.05, 0.1))
}

// Each thread begins on its way out of a system call, and ends before its first slice does.
func quotaAndNewThreads(l *lab) {
	const threads, interval = 1000, ms
	l.boot(small)
	pod := l.top(model.Limits{Quota: 0.05})
	var (
		all  []model.Thread
		used time.Duration
	)
	for range threads / 10 {
		all = append(all, l.Spawn(10, pod, model.Work(300*us), model.Exit(us))...)
		used += l.Run(10 * interval).Of(all...).CPU
	}
	l.note("CPUs under 0.05", used.Seconds()/(threads*interval).Seconds(), atMost(0.055))
}

func quotaAndNodes(l *lab) {
	l.boot(model.Config{CPUs: 32, Nodes: 2})
	pod := l.top(model.Limits{Quota: 2})
	pod.Home = new(1)
	job := l.Job(1, pod, true, model.Decode)
	pod.In = &job[0]
	job = slices.Concat(job, l.loops(8, pod))
	all := l.measure(2 * time.Second).Of(job...)
	l.note("the part of a throttled job's CPU time off its GPU's node", float64(all.Away)/float64(all.CPU), atMost(0.05))
}

// When the bucket empties, more threads leave the queue than one decision looks at.
func quotaBesideLightWork(l *lab) {
	l.boot(guest)
	mob := l.loops(600, l.top(model.Limits{Quota: 0.5}))
	light := l.top(model.Limits{Weight: 1})
	light.Nice = 19
	l.loops(100, light)
	sleeper := l.Spawn(1, root, model.SleepAbout(20*ms), model.Work(100*us))
	r := l.measure(10 * time.Second)
	l.note("CPUs of 600 threads under 0.5", r.CPUs(mob...), within(0.05, 0.5))
	l.note("the longest wait of a thread that mostly sleeps, ms", millis(r.Of(sleeper...).LongestWait), atMost(100))
}

func tinyQuota(l *lab) {
	l.boot(guest)
	crowd := l.loops(100, l.top(model.Limits{Quota: 0.01}))
	mob := l.loops(600, l.top(model.Limits{Quota: 0.001}))
	l.Run(10 * time.Second)
	r := l.Run(60 * time.Second)
	l.note("CPUs of 100 threads under 0.01", r.CPUs(crowd...), within(0.05, 0.01))
	l.note("CPUs of 600 under 0.001, which the watchdog forces", r.CPUs(mob...), atMost(0.05))
	var took time.Duration
	for _, t := range crowd {
		l.Kill(t)
		took += l.Until(10*ms, time.Minute, func(r *model.Report) bool { return r.Of(t).IsDead })
	}
	l.note("seconds to kill the 100, one after another", took.Seconds(), atMost(10))
}
