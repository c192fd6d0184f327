// Package fleet_test tests how stoker is installed, watched and run under other engines.
package fleet_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stoker/vmtest"
	"stoker/vmtest/sim"
)

const (
	checkout     = "../../.."
	manifestPath = checkout + "/packaging/kubernetes/stoker.yaml"
	configPath   = "/etc/stoker/stoker.toml"

	nobody = 65534
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// installSim copies the simulated GPU to where root owns it and everybody can run it.
func installSim(t *testing.T) (workload string) {
	t.Helper()
	from, err := sim.Build()
	must(t, err)
	must(t, os.CopyFS("/run/sim", os.DirFS(from)))
	t.Cleanup(func() { must(t, os.RemoveAll("/run/sim")) })
	return filepath.Join("/run/sim", "workload")
}

// awaitLauncher waits for a launcher of the simulated GPU in a class.
func awaitLauncher(t *testing.T, class string) {
	t.Helper()
	type task struct{ Role, Class string }
	vmtest.Eventually(t, "a launcher in class "+class, func() bool {
		return slices.Contains(decode[[]task](t, vmtest.Stoker(t, "tasks", "--json")), task{"launcher", class})
	})
}

// awaitSyncs waits for a workload's counter to grow under its name.
func awaitSyncs(t *testing.T, kind, name string) {
	t.Helper()
	var first float64
	vmtest.Eventually(t, fmt.Sprintf("syncs by the %s %s", kind, name), func() bool {
		syncs, _ := vmtest.Metrics(t).Lookup("stoker_workload_syncs_total", "kind", kind, "workload", name)
		if first == 0 {
			first = syncs
		}
		return syncs > first
	})
}

func expectAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
