package loader

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnNewThread(t *testing.T) {
	for range 20 {
		old, _ := filepath.Glob("/proc/self/task/*")
		var self string
		err := onNewThread(func() error {
			self = fmt.Sprint("/proc/self/task/", unix.Gettid())
			return io.EOF
		})
		if !errors.Is(err, io.EOF) || len(old) == 0 || slices.Contains(old, self) {
			t.Fatalf("it returns %v from %s, after %v", err, self, old)
		}
	}
}
