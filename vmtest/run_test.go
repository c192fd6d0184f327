package vmtest

import (
	"strings"
	"testing"
)

func TestNarrow(t *testing.T) {
	for _, c := range []struct{ pattern, name, want string }{
		{"", "TestA", "^TestA$"},
		{"A/x", "TestA", "^TestA$/x"},
		{"A/7.3/x/y", "TestA/7.3", `^TestA$/^7\.3$/x/y`},
		{"A/x|B/y|A/z", "TestA", "^TestA$/x|^TestA$/z"},
		{"(A|B)/(x|[/])", "TestB", "^TestB$/(x|[/])"},
		{"A/two words/x", "TestA/two_words", "^TestA$/^two_words$/x"},
	} {
		if got := narrow(c.pattern, c.name); got != c.want {
			t.Errorf("narrow(%q, %q) = %q, want %q", c.pattern, c.name, got, c.want)
		}
	}
}

func TestTranscriptKeepsOnlyWhatTheHostDoesNotPrint(t *testing.T) {
	const own = "=== RUN   TestA/b/c\n    a_test.go:1: PASS\n\x16        --- FAIL: TestA/b/c (0.00s)\n"
	guest := "=== RUN   TestA\n=== RUN   TestA/b\n" + own + "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/b (0.00s)\nFAIL\n"
	var got strings.Builder
	out := transcript{name: "TestA/b", to: &got}
	for _, b := range []byte(guest) {
		if _, err := out.Write([]byte{b}); err != nil {
			t.Fatal(err)
		}
	}
	if got.String() != own || out.verdict != "FAIL" {
		t.Errorf("got verdict %q and\n%s", out.verdict, &got)
	}
}
