package fetch

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// Scratch returns a new directory in the cache, and its removal. Each is locked while it is in
// use, so those of processes that were killed are known, and go first.
func Scratch() (dir string, remove func(), err error) {
	parent := filepath.Join(Dir(), "scratch")
	// Or another process could find the new directory before it is locked.
	release, err := Lock(parent)
	if err != nil {
		return "", nil, err
	}
	defer release()
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", nil, err
	}
	entries, _ := os.ReadDir(parent) // the next call tries again
	for _, entry := range entries {
		if remove, err := claim(filepath.Join(parent, entry.Name())); err == nil {
			remove()
		}
	}
	if dir, err = os.MkdirTemp(parent, ""); err != nil {
		return "", nil, err
	}
	remove, err = claim(dir)
	return dir, remove, err
}

// claim locks a directory that nobody is using, and returns its removal.
func claim(dir string) (remove func(), err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() { _, _ = os.RemoveAll(dir), f.Close() }, nil
}
