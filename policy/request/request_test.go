package request

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestSizeSpellings(t *testing.T) {
	for text, want := range map[string]Size{
		"16G": 16 << 30, "16GiB": 16 << 30, "16 gb": 16 << 30, " 16g ": 16 << 30, "1.5T": 3 << 39, "4096": 4096,
	} {
		var got Size
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%q = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "-1G", "16X", "1,5G", "NaN ", "inf b", "1e30", "2P"} {
		if err := new(Size).Set(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestRequirementsFileForms(t *testing.T) {
	want := TaskRequirements{
		CPUCores: 2, Memory: 16 << 30, GPUMemory: 1 << 30, GPUDevices: Names{"0", "GPU-a"},
		NetworkBandwidth: 100 << 20, DiskSpace: 3 << 39, ExecutionLocation: "gpu",
		Affinity: Affinity{CPUAffinity: CPUList{0, 1, 2, 8}, NUMANode: new(0), PreferredNodes: Names{"a"}, AvoidNodes: Names{"b", "c"}},
	}
	const document = `cpu_cores = 2
memory = "16 gb"
gpu_memory = 1073741824
gpu_devices = [0, "GPU-a"]
network_bandwidth = "100M"
disk_space = "1.5T"
execution_location = "gpu"

[affinity]
cpu_affinity = "8, 0-2"
numa_node = 0
preferred_nodes = "a"
avoid_nodes = ["b", "c"]
`
	asJSON, err := json.MarshalIndent(want, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"toml": document, "json": string(asJSON), "json from windows": "\ufeff\r\n" + string(asJSON),
		"toml from windows": "\ufeff" + strings.ReplaceAll(document, "\n", "\r\n"),
		"capitals":          strings.Replace(document, "cpu_cores", "CPU_Cores", 1),
	} {
		got, err := ParseRequirements([]byte(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestBadRequirementsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`memroy = "1G"`:                   `unknown field "memroy"`,
		"\nmemory = 16G":                  "line 2",
		"{\n\"memory\": 1,\n}":            "line 3",
		`{} {}`:                           "line 1",
		`memory = 16`:                     "needs its unit",
		`gpu_memory = 16`:                 "needs its unit",
		`memory = "lots"`:                 `"lots" is not a size`,
		`cpu_cores = "two"`:               "cpu_cores cannot be",
		`cpu_cores = -1`:                  "cpu_cores is -1",
		`gpus = 17`:                       "0 to 16 GPUs",
		`gpu_shares = 49`:                 "gpu_shares is 49",
		"gpus = 2\ngpu_devices = [1]":     "give one of the two",
		`affinity.cpu_affinity = "3-1"`:   `"3-1" is not a CPU`,
		`affinity.cpu_affinity = "1024"`:  `"1024" is not a CPU`,
		`affinity.numa_node = 64`:         "numa_node is 64",
		"\xff\xfem\x00":                   "UTF-8",
		strings.Repeat(" ", 1<<20) + "\n": "larger than 1 MiB",
		`affinity = {preferred_nodes = "a", avoid_nodes = "A"}`: "both preferred and avoided",
	} {
		if _, err := ParseRequirements([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v; want %q", text, err, want)
		}
	}
}

func TestLocations(t *testing.T) {
	for location, want := range map[string]string{
		"": "", "any": "", "Local": "", "gpu": "", "n1": "", "N1.example.org": "",
		"remote": `"remote" is not this node`, "n2": "Slurm", "n1.example.com": "Slurm", "cloud": "Kubernetes",
	} {
		err := TaskRequirements{ExecutionLocation: location}.RunsOn("n1.example.org")
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: %v; want %q", location, err, want)
		}
	}
	if (TaskRequirements{Affinity: Affinity{AvoidNodes: Names{"n1"}}}).RunsOn("n1") == nil {
		t.Error("a job may run on a node that it avoids")
	}
}

func TestSharingForms(t *testing.T) {
	for text, want := range map[string]GPUSharingConfig{
		`{}`: {},
		`{"gpuSharingStrategy":"GPU_SHARING_STRATEGY_UNSPECIFIED"}`:          {},
		`{"gpuSharingStrategy":0,"maxSharedClientsPerGpu":"0"}`:              {},
		`{"gpuSharingStrategy":"TIME_SHARING","maxSharedClientsPerGpu":"2"}`: {TimeSharing, 2},
		`{"gpuSharingStrategy":1,"maxSharedClientsPerGpu":3}`:                {TimeSharing, 3},
		`{"gpuSharingStrategy":"MPS","maxSharedClientsPerGpu":48}`:           {MPS, 48},
		`{"gpuSharingStrategy":2,"maxSharedClientsPerGpu":"4"}`:              {MPS, 4},
		"gpu_sharing_strategy = 'mps'\nmax_shared_clients_per_gpu = 4":       {MPS, 4},
	} {
		if got, err := ParseSharing([]byte(text)); err != nil || got != want {
			t.Errorf("%s = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		`{"gpuSharingStrategy":"MPS"}`:                              "needs max_shared_clients_per_gpu",
		`{"maxSharedClientsPerGpu":4}`:                              "needs gpu_sharing_strategy",
		`{"gpuSharingStrategy":2,"maxSharedClientsPerGpu":1}`:       "give 2 to 48",
		`{"gpuSharingStrategy":2,"maxSharedClientsPerGpu":49}`:      "give 2 to 48",
		`{"gpuSharingStrategy":2,"maxSharedClientsPerGpu":2.5}`:     "whole number",
		`{"gpuSharingStrategy":3,"maxSharedClientsPerGpu":2}`:       "not a GPU sharing strategy",
		`{"gpuSharingStrategy":"MPS","gpu_sharing_strategy":"mps"}`: "keep one",
	} {
		if _, err := ParseSharing([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q", text, err, want)
		}
	}
}

func TestMPSLimitsRoundDown(t *testing.T) {
	c := GPUSharingConfig{MPS, 3}
	want := []string{"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=66", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=27306M"}
	if diff := cmp.Diff(want, c.MPSLimits(2, c.Part(2, 40<<30))); diff != "" {
		t.Error(diff)
	}
}

func TestCPUListRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typed, err := json.Marshal(rapid.SliceOf(rapid.IntRange(0, 1023)).Draw(t, "cpus"))
		var list, again CPUList
		if err != nil || json.Unmarshal(typed, &list) != nil || again.Set(list.String()) != nil || !cmp.Equal(list, again) {
			t.Fatalf("%s became %v, then %v", typed, list, again)
		}
	})
}

func TestWhateverParsesRoundTrips(t *testing.T) {
	line := rapid.StringMatching(`(cpu_cores|memory|gpus|gpu_devices|affinity\.cpu_affinity) = (-?[0-9]{1,9}|"[0-9.,G -]{0,6}"|\[[0-9, ]{0,6}\]|.{0,4})`)
	rapid.Check(t, func(t *rapid.T) {
		r, err := ParseRequirements([]byte(strings.Join(rapid.SliceOfN(line, 0, 2).Draw(t, "lines"), "\n")))
		if err != nil {
			return
		}
		first, _ := json.Marshal(r)
		again, err := ParseRequirements(first)
		if second, _ := json.Marshal(again); err != nil || string(first) != string(second) {
			t.Fatalf("%s became %s, %v", first, second, err)
		}
	})
}
