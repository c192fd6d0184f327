//go:build all

package queue_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"stoker/internal/api"
	"stoker/internal/queue/jobinfo"
	"stoker/vmtest"
	"stoker/vmtest/fakenvml"
)

const (
	labDir = scratch + "/lab"
	// signIn starts each of the day's scripts, and untilEvening blocks one.
	signIn       = `echo "$STOKER_JOB_ID/$STOKER_RESTARTS" >>runs; `
	untilEvening = "flock --shared day true; "
)

// lab is three users' day on eight GPUs.
type lab struct {
	*testing.T
	*node
	// runs is how often each job is to have run by the end.
	runs                map[uint64]int
	sweep, spare, shell uint64
	window              *window
}

// The day has a guest of its own, since it needs all eight GPUs and breaks one.
func TestLabsDay(t *testing.T) {
	onNode(t, "--observe", func(t *testing.T, n *node) { n.story(t, "day", testLabsDay) })
}

func testLabsDay(t *testing.T, n *node) {
	must(t, os.Mkdir(labDir, 0o777))
	t.Chdir(labDir)
	vmtest.Output(t, "sh", "-c", "touch runs day; chmod 777 . runs; mknod -m 666 /dev/lab-gpu c 195 0")
	day, err := os.Open("day")
	must(t, err)
	must(t, unix.Flock(int(day.Fd()), unix.LOCK_EX))
	busy := idleGPUs()
	busy.Devices[0].Utilization = 90
	n.nvml.Set(busy)
	logins := vmtest.Cgroup(t, "user.slice/lab.scope", nil)
	n.configure(t, "gpus_per_user = 5\nshell_idle = '1s'\ngpus_for_jobs_only = true")

	l := &lab{T: t, node: n, runs: map[uint64]int{}}
	l.morning()
	l.debugging()
	large := l.deadline()

	// The kill loses the busy time of up to a minute, which may be all of Alice's.
	vmtest.Eventually(t, "Alice's GPU to count as busy", func() bool { return l.usage()[alice].Busy > 0 })
	vmtest.Output(t, "systemctl", "kill", "--signal=KILL", "stoker")
	l.window.answers("echo $((6*7))\n", "42")
	l.loginsAreKeptOut(logins)
	must(t, day.Close())
	vmtest.Output(t, "systemctl", "restart", "stoker")

	l.evening(large)
	l.tally()
}

func (l *lab) submit(user, runs int, flags, script string) uint64 {
	l.Helper()
	id := submit(l.T, user, "--memory 64M "+flags, "sh", "-c", signIn+script)
	l.runs[id] = runs
	l.Logf("job %d is user %d's, with %s", id, user, flags)
	return id
}

// Alice starts a sweep, and Bob takes all that is left, past his limit.
func (l *lab) morning() {
	l.sweep = l.submit(alice, 0, "--array 1-2%1 --name sweep --gpu-devices 0 --time 1h --retries 1 --output out-%a --notify cat>notice",
		untilEvening+`echo run $STOKER_RESTARTS; [ $STOKER_ARRAY_INDEX$STOKER_RESTARTS != 20 ]`)
	l.runs[l.sweep+1], l.runs[l.sweep+2] = 1, 2
	await(l.T, l.sweep+2, jobinfo.Queued, "its array")
	l.spare = l.submit(bob, 2, "--gpus 7 --preemptible", `trap 'echo saved; exit 0' TERM; echo begun; [ $STOKER_RESTARTS = 1 ] || { sleep infinity & wait; }`)
	awaitOutput(l.T, l.spare, "begun")
}

// Carol's shell takes a GPU back from Bob. Alice looks into her own job, and nobody else can.
func (l *lab) debugging() {
	w := openWindow(l.T, carol, "--gpus=3", "--memory=64M", "--time=1h")
	l.window, l.shell = w, w.job()
	if idle := "its GPUs have been idle"; !strings.Contains(w.shows("ready>"), idle) {
		w.shows(idle)
	}
	await(l.T, l.spare, jobinfo.Queued, "")
	w.answers("echo $(id -u) $CUDA_VISIBLE_DEVICES $(stty size); cat /dev/lab-gpu\n", "1003 0,1,2 24 80")
	w.shows("Operation not permitted")
	// Without the subshell dash uses vfork, in which Ctrl-Z cannot stop it.
	w.answers(`sh -c 'trap "stty size" WINCH; trap "echo \$((1000+234))" CONT; echo wait""ing; while :; do (sleep 0.2); done'`+"\n", "waiting")
	must(l.T, pty.Setsize(w.keys, &pty.Winsize{Rows: 50, Cols: 132}))
	w.shows("50 132")
	w.answers("\x1a", "Stopped")
	w.shows("ready>")
	w.answers("fg\n", "1234")
	w.answers("\x03", "ready>")

	member := fmt.Sprint(l.sweep, "_1")
	if output := as(alice, "shell", "--job", member, "--", "sh", "-c", "echo $STOKER_ARRAY_INDEX; cat /proc/self/cgroup").Output(l.T); output != fmt.Sprintf("1\n0::/stoker.slice/stoker-job-%d.service\n", l.sweep+1) {
		l.Errorf("inside her job, Alice saw %q", output)
	}
	refused(l.T, as(bob, "shell", "--job", member), "only its owner")
	refused(l.T, as(bob, "cancel", fmt.Sprint(l.shell)), "only its owner")
	refused(l.T, vmtest.Command{User: bob, Argv: []string{"cat", fmt.Sprint("/run/stoker/terminals/", l.shell)}}, "Permission denied")
}

// Bob's large job waits for five GPUs. Only a job that ends in time may use the four that are free.
func (l *lab) deadline() (large uint64) {
	large = l.submit(bob, 1, "--gpus 5 --name large --requeue", `echo begun; [ $STOKER_RESTARTS = 1 ] || { until [ -e fault ]; do sleep 0.2; done; exit 1; }`)
	ask(l.T, api.PrioritizeJobs, api.PriorityRequest{Selection: ids(large), Priority: 1})
	long := l.submit(alice, 0, "--gpus 1 --time 2h --name long", "")
	short := l.submit(alice, 1, "--gpus 1 --time 10m --network 1M --disk 8M", "head -c 4M /dev/zero >data; "+untilEvening)
	await(l.T, short, jobinfo.Running, "")
	await(l.T, long, jobinfo.Queued, fmt.Sprint("kept for job ", large))
	if job := jobOf(l.T, large); job.Place != 1 || job.LikelyStart.IsZero() {
		l.Errorf("the large job is %+v", job)
	}
	as(alice, "hold", "--name=long").Output(l.T)
	vmtest.Eventually(l.T, "half of a disk reservation to be released", func() bool { return jobOf(l.T, short).DiskUsed >= 4<<20 })
	if table := as(carol, "jobs", "--name=sweep").Output(l.T); strings.Count(table, "\n") != 2 || !strings.Contains(table, "array of 2: 1 running, 1 queued") {
		l.Errorf("the sweep is listed as\n%s", table)
	}
	return large
}

// There is no driver, so a device that the fence lets through is merely missing.
func (l *lab) loginsAreKeptOut(logins string) {
	for user, want := range map[int]string{bob: "Operation not permitted", root: "No such device"} {
		refused(l.T, vmtest.Command{User: user, Cgroup: logins, Argv: []string{"cat", "/dev/lab-gpu"}}, want)
	}
}

// A GPU fails under the large job, and all the rest ends well.
func (l *lab) evening(large uint64) {
	l.window.answers("exit 5\n", "exit 5")
	l.window.exitsWith(5)
	report := l.submit(carol, 1, fmt.Sprintf("--after %d --after-any %d", l.sweep, l.shell), "")
	if offered := as(alice, "__complete", "release", "").Output(l.T); !strings.Contains(offered, "\tlong held\n") {
		l.Errorf("completion offers %q", offered)
	}
	as(alice, "cancel", "--mine", "--state=held").Output(l.T)

	awaitOutput(l.T, large, "begun")
	state := idleGPUs()
	for i := len(state.Devices) - 1; l.runs[large] == 1; i-- {
		if strings.Contains(fmt.Sprint(jobOf(l.T, large).GPUs), fakenvml.UUID(i)) {
			state.Devices[i].Xids, l.runs[large] = []uint64{79}, 2
			l.nvml.Set(state)
			awaitGPU(l.T, i, "need a reset", func(gpu api.GPU) bool { return gpu.Recovery != "" })
		}
	}
	vmtest.WriteFile(l.T, labDir+"/fault", "")
	for _, id := range []uint64{l.sweep, large, report, l.spare} {
		await(l.T, id, jobinfo.Succeeded, "")
	}
	as(root, "wait", fmt.Sprint(l.sweep), fmt.Sprint(report), fmt.Sprint(large), fmt.Sprint(l.spare)).Output(l.T)
	again := ask(l.T, api.RerunJobs, ids(report)).IDs[0]
	l.runs[again] = 1
	await(l.T, again, jobinfo.Succeeded, "")
}

// Nothing was lost, and nothing ran more often than it was to.
func (l *lab) tally() {
	want, got := map[string]int{}, map[string]int{}
	for id, runs := range l.runs {
		for run := range runs {
			want[fmt.Sprint(id, "/", run)] = 1
		}
	}
	for run := range strings.FieldsSeq(vmtest.ReadFile(l.T, "runs")) {
		got[run]++
	}
	if !maps.Equal(got, want) {
		l.Errorf("the runs were %v, want %v", got, want)
	}
	if log, file := outputOf(l.T, l.spare), vmtest.ReadFile(l.T, "out-2"); log != "begun\nsaved\nbegun\n" || file != "run 0\nrun 1" {
		l.Errorf("over two runs, one job logged %q and another wrote %q", log, file)
	}

	var told jobinfo.Job
	var notice unix.Stat_t
	vmtest.Eventually(l.T, "the notice", func() bool { text, _ := os.ReadFile("notice"); return json.Unmarshal(text, &told) == nil })
	if must(l.T, unix.Stat("notice", &notice)); notice.Uid != alice || told.ID != l.sweep || told.State != jobinfo.Succeeded {
		l.Errorf("user %d was told of %+v", notice.Uid, told)
	}

	if used := l.usage(); used[alice].Held == 0 || used[bob].Preemptible == 0 || used[carol].Held == 0 || used[carol].Busy > 0 {
		l.Errorf("the day's usage is %+v", used)
	}
}

func (l *lab) usage() map[uint32]api.Usage {
	var sums []api.Usage
	must(l.T, json.Unmarshal([]byte(as(carol, "usage", "--json", "--since=1d").Output(l.T)), &sums))
	byUser := map[uint32]api.Usage{}
	for _, sum := range sums {
		byUser[sum.UID] = sum
	}
	return byUser
}
