package vmtest

import (
	"os"
	"strings"
	"testing"
)

// ReadFile returns a file's text without the white space around it, or fails the test.
func ReadFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(data))
}

// WriteFile writes a file or a kernel setting in the guest, or fails the test.
func WriteFile(t *testing.T, path, content string) {
	t.Helper()
	requireGuest(t)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatalf("%v (writing %q)", err, content)
	}
}
