package recording

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

type object = map[string]any

// A dialect is one of the ways in which profilers write the same job.
type dialect struct {
	OldNames, Strings, Bare, Nested, Reversed, Noise, Gzip, Marked bool
}

func (d dialect) events(t *trace) []object {
	var events []object
	add := func(cat, old, name string, pid, tid int, s span, args object) {
		e := object{"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": -tid, "args": args,
			"ts": 1_700_000_000_000_000 + s.start.Microseconds(), "dur": s.length().Microseconds()}
		if d.OldNames {
			e["cat"] = old
		}
		if d.Strings {
			e["tid"], e["ts"] = fmt.Sprint("thread ", tid), fmt.Sprint(e["ts"])
		}
		events = append(events, e)
	}
	names := map[kind]string{kindLaunch: "LaunchKernel", kindRead: "MemcpyAsync", kindEventQuery: "EventQuery"}
	const inner = 1 << 30
	for _, c := range t.calls {
		add("cuda_runtime", "Runtime", "cuda"+names[c.kind], 9, c.thread.id, c.span, object{"correlation": c.correlation})
		if d.Nested {
			add("cuda_driver", "Driver", "cu"+names[c.kind], 9, c.thread.id, c.span, object{"correlation": c.correlation + inner})
		}
	}
	for _, op := range t.ops {
		if d.Nested {
			op.correlation += inner
		}
		if args := (object{"correlation": op.correlation, "bytes": op.bytes}); op.kind == kindRead {
			add("gpu_memcpy", "Memcpy", "Memcpy DtoH (Device -> Pageable)", 0, 7, op.span, args)
		} else {
			add("kernel", "Kernel", "gemm", 0, 7, op.span, args)
		}
	}
	for _, m := range t.marks {
		name := fmt.Sprint("ProfilerStep#", m.number)
		add("user_annotation", "Operator", name, 9, 1, m.span, nil)
		if d.Noise {
			add("gpu_user_annotation", "Operator", name, 0, 7, span{m.start + 90*us, m.end + 90*us}, nil)
			events = append(events, object{"ph": "X", "cat": 3, "args": []int{1}}, object{"ph": "M", "ts": nil})
		}
	}
	if d.Reversed {
		slices.Reverse(events)
	}
	return events
}

func (d dialect) write(t *trace) []byte {
	var document any = object{"schemaVersion": 1, "traceEvents": d.events(t), "views": []object{{"traceEvents": 0}}}
	if d.Bare {
		document = d.events(t)
	}
	text, _ := json.Marshal(document)
	if d.Marked {
		text = append([]byte("\ufeff"), text...)
	}
	if d.Gzip {
		return gzipped(text)
	}
	return text
}

func gzipped(text []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(text)
	_ = w.Close()
	return out.Bytes()
}

func read(text []byte, l limits) (*Recording, error) {
	t, err := parse(bytes.NewReader(text), l)
	if err != nil {
		return nil, err
	}
	return arrange(t)
}

func smallJob() *trace {
	var h host
	for range 3 {
		h.step(func() {
			h.work(time.Millisecond)
			h.layers(first, 14)
			h.read(first, 4)
		})
	}
	return &h.trace
}

func TestDialectsGiveTheSameRecording(t *testing.T) {
	want := mustArrange(t, smallJob())
	rapid.Check(t, func(t *rapid.T) {
		got, err := read(rapid.Make[dialect]().Draw(t, "dialect").write(smallJob()), defaultLimits)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(Recording{})); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestTruncatedFilesAreRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.Make[dialect]().Draw(t, "dialect").write(smallJob())
		_, err := read(text[:rapid.IntRange(4, len(text)-1).Draw(t, "length")], defaultLimits)
		if err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("got %v", err)
		}
	})
}

func TestFileCutNearItsStartIsRefused(t *testing.T) {
	for _, d := range []dialect{{Marked: true}, {Marked: true, Gzip: true}} {
		text := d.write(smallJob())
		for length := 1; length < min(len(text), 1000); length++ {
			want := "cut short"
			if string(text[:length]) == "\ufeff" {
				want = "it is empty"
			}
			if _, err := read(text[:length], defaultLimits); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v, cut to %d bytes: got %v", d, length, err)
			}
		}
	}
}

func TestMessagesSayWhatIsMissing(t *testing.T) {
	const (
		launch = `{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","ts":1,"dur":5,"args":{"correlation":1}}`
		kernel = `{"ph":"X","cat":"kernel","ts":9,"dur":5,"args":{"correlation":1}}`
	)
	list := func(events ...string) string { return "[" + strings.Join(events, ",") + "]" }
	for _, c := range []struct{ text, want string }{
		{"", "it is empty"},
		{"step,time\n", "not JSON"},
		{`{"events":[]}`, `no "traceEvents"`},
		{`{"traceEvents":7}`, `no "traceEvents"`},
		{list(launch, kernel) + "{}", "more JSON follows"},
		{list(`{"ph":"X","cat":"cpu_op","ts":1,"dur":1}`), "CPU-only"},
		{list(launch, `{"name":"torch\cuda"}`), "with_stack=True"},
		{list(launch, strings.Replace(launch, `"ts"`, `"pid":2,"ts"`, 1), kernel), "one rank"},
		{list(launch), "no GPU operations"},
		{list(kernel), "not the calls"},
		{list(launch, strings.Replace(kernel, "correlation", "other", 1)), "args.correlation"},
		{list(launch, strings.Replace(kernel, "9", `"soon"`, 1)), `event 2, "": its "ts" is "soon"`},
		{list(launch, kernel, strings.Replace(launch, `"ts":1`, `"ts":1e12`, 1)), "microseconds?"},
		{list(slices.Repeat([]string{launch}, 11)...), "limit of 10 calls"},
		{string(gzipped([]byte(list(slices.Repeat([]string{"{}"}, 1<<16)...)))), "limit of 64KiB"},
		{string(gzipped([]byte(list(`"` + strings.Repeat("a", 1<<20) + `"`)))), "limit of 8KiB"},
	} {
		_, err := read([]byte(c.text), limits{total: 64 << 10, value: 8 << 10, kept: 10})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestLoadGoesByContentAndNamesTheJob(t *testing.T) {
	path := filepath.Join(t.TempDir(), "llama-3.1\x1b.pt.trace.json")
	text := bytes.ReplaceAll(dialect{}.write(smallJob()), []byte(`"name":"cuda`), []byte(`"name":"hip`))
	if err := os.WriteFile(path, gzipped(text), 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if r.Name != "llama-3.1?" || r.IsCUDA || r.Steps != 3 {
		t.Errorf("got name %q, CUDA %t and %d steps", r.Name, r.IsCUDA, r.Steps)
	}
}
