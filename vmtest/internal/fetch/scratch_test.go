package fetch

import (
	"os"
	"path/filepath"
	"testing"
)

func TestScratchRemovesOnlyWhatIsAbandoned(t *testing.T) {
	t.Setenv(CacheEnv, t.TempDir())
	inUse, removeInUse, err := Scratch()
	if err != nil {
		t.Fatal(err)
	}
	// A killed process leaves its directory, and the kernel drops its lock.
	abandoned := filepath.Join(filepath.Dir(inUse), "killed")
	if err := os.MkdirAll(filepath.Join(abandoned, "view"), 0o755); err != nil {
		t.Fatal(err)
	}
	_, remove, err := Scratch()
	if err != nil {
		t.Fatal(err)
	}
	defer remove()
	if exists(abandoned) || !exists(inUse) {
		t.Errorf("the abandoned one exists: %t; the one in use: %t", exists(abandoned), exists(inUse))
	}
	if removeInUse(); exists(inUse) {
		t.Error("a directory outlasts its removal")
	}
}
