package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const lockPath = "/run/stoker/stoker.lock"

// lockInstance keeps a second daemon from replacing the first one's pins and socket. The kernel
// drops the lock when its holder dies, and only root can open the file to take it.
func lockInstance(path string) (*os.File, error) {
	dir := filepath.Dir(path)
	// Whatever the umask, users must be able to reach the socket beside it.
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil { //nolint:gosec // It is a directory.
		return nil, fmt.Errorf("make the daemon's directory: %w", err)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the daemon's lock: %w", err)
	}
	switch err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case err == nil:
		return file, nil
	case errors.Is(err, unix.EWOULDBLOCK):
		err = errors.New(`stoker is already running; see "stoker status", and stop that one first`)
	default:
		err = fmt.Errorf("lock %s: %w", path, err)
	}
	return nil, errors.Join(err, file.Close())
}
