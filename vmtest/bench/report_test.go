package main

import (
	"encoding/xml"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSectionReport(t *testing.T) {
	r := rates("blocking", map[string][]float64{nice: {200, 100}, stoker: {160, 90}})
	r.Setup = "Simulated GPU."
	want := `Simulated GPU. Rounds: 2.

| workload | contender | steps/s        | steps/s ÷ nice |
|----------|-----------|----------------|----------------|
| blocking | nice      | 150 (100–200)  | 1.00           |
| blocking | stoker    | 125 (90.0–160) | 0.85           |

| workload | stoker's figure | measured         | target | verdict |
|----------|-----------------|------------------|--------|---------|
| blocking | steps/s ÷ nice  | 0.85 (0.80–0.90) | ≥ 0.9  | missed  |
`
	if diff := cmp.Diff(want, sectionReport(contendedSection, r)); diff != "" {
		t.Error(diff)
	}
}

func TestSyncCost(t *testing.T) {
	// Steps of 2 ms and 10 ms, each of 2,000 syncs.
	if got := syncCost(rates("synccost", map[string][]float64{eevdf: {500}, stoker: {100}})); !strings.Contains(got, " 4.00 µs") {
		t.Error(got)
	}
}

func TestChartLabelsWhatWasMeasured(t *testing.T) {
	var svg struct {
		Texts []string `xml:"text"`
	}
	drawn := chart(rates("decode", map[string][]float64{alone: {200}, stoker: {150}}))
	if err := xml.Unmarshal([]byte(drawn), &svg); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(svg.Texts, "75.0") || slices.Contains(svg.Texts, "") {
		t.Errorf("want a bar of 75%% and none for the missing figures, got %q", svg.Texts)
	}
}

func TestReplaceBlock(t *testing.T) {
	got, err := replaceBlock("a\n<!-- bench:x -->\nold\n<!-- /bench:x -->\nb\n", "x", "new\n")
	if want := "a\n<!-- bench:x -->\n\nnew\n\n<!-- /bench:x -->\nb\n"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, text := range []string{"", "<!-- bench:x -->", "<!-- /bench:x --> <!-- bench:x -->"} {
		if _, err := replaceBlock(text, "x", ""); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestDocsHaveABlockForEachSection(t *testing.T) {
	text, err := os.ReadFile("../../docs/benchmark.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range sections {
		if _, err := replaceBlock(string(text), s.name, ""); err != nil {
			t.Error(err)
		}
	}
}
