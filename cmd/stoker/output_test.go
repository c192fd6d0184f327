package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestJSONCannotActOnATerminal(t *testing.T) {
	const name = "é\x1b\x7f\u009b2J\u202e\U000e0041"
	var out strings.Builder
	if err := printJSON(&out, name); err != nil {
		t.Fatal(err)
	}
	if want := `"é\u001b\u007f\u009b2J\u202e\udb40\udc41"` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
	var read string
	if err := json.Unmarshal([]byte(out.String()), &read); err != nil || read != name {
		t.Errorf("it reads back as %q: %v", read, err)
	}
}
