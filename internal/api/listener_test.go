package api

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"testing"
)

// A client that waits for a restart may connect at any moment, and gives up if it is denied.
func TestSocketIsOpenToAllWheneverItExists(t *testing.T) {
	dir := t.TempDir()
	path, done := dir+"/s", make(chan struct{})
	var looking sync.WaitGroup
	defer looking.Wait()
	defer close(done)
	looking.Go(func() {
		for {
			if info, err := os.Lstat(path); err == nil && info.Mode().Perm() != 0o666 {
				t.Errorf("the socket had mode %v", info.Mode())
				return
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	for range 500 {
		socket, err := Listen(path)
		if err != nil {
			t.Fatal(err)
		}
		_, err = os.Lstat(path)
		if err := errors.Join(err, socket.Close()); err != nil {
			t.Fatal(err)
		}
	}
	if left, err := fs.Glob(os.DirFS(dir), "*"); err != nil || left != nil {
		t.Errorf("it left %q, %v", left, err)
	}
}
