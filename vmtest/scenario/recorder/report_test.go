package recorder

import (
	"os"
	"strings"
	"testing"

	"stoker/vmtest"
)

func testReportFiles(t *testing.T) {
	const page = "/tmp/page.html"
	stokerAs(t, owner, "report", "--since=10m", "-o", page)
	vmtest.Stoker(t, "report", "--since=10m", "-o", page)
	if _, code := (vmtest.Command{Argv: []string{"cat", page}, User: owner}).Try(t); code == 0 {
		t.Error("a user can read the report that root wrote over theirs")
	}

	const shared, text = "/run/shared.html", "root's own text"
	vmtest.WriteFile(t, shared, text)
	if err := os.Chmod(shared, 0o666); err != nil {
		t.Fatal(err)
	}
	out, code := vmtest.Command{Argv: []string{vmtest.Binary(), "report", "-o", shared}, User: owner}.Try(t)
	if code == 0 || !strings.Contains(out, "other users") {
		t.Errorf("a report to a file that all can read ends with %d: %s", code, out)
	}
	if left, err := os.ReadFile(shared); err != nil || string(left) != text {
		t.Errorf("the refused file holds %q, %v", left, err)
	}
}
