package loader

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

const (
	bpffs  = "/sys/fs/bpf"
	pinDir = bpffs + "/stoker"
)

// The struct_ops link is never pinned: if the daemon dies, the kernel's scheduler must return.
func (e *Engine) pinned() map[string]*ebpf.Map {
	return map[string]*ebpf.Map{"task_updates": e.sense.TaskUpdates, "policy": e.sense.Policy, "stats": e.sense.Stats}
}

func (e *Engine) pin() error {
	var fs unix.Statfs_t
	if err := unix.Statfs(bpffs, &fs); err != nil || fs.Type != unix.BPF_FS_MAGIC {
		if err := unix.Mount("bpf", bpffs, "bpf", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=700"); err != nil {
			return fmt.Errorf("mount bpffs on %s: %w; mount it before starting stoker", bpffs, err)
		}
	}
	if err := os.MkdirAll(pinDir, 0o700); err != nil {
		return err
	}
	for name, m := range e.pinned() {
		path := filepath.Join(pinDir, name)
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		if err := m.Pin(path); err != nil {
			return fmt.Errorf("pin %s: %w", path, err)
		}
	}
	return nil
}

func (e *Engine) unpin() error {
	var err error
	for _, m := range e.pinned() {
		err = errors.Join(err, m.Unpin())
	}
	_ = os.Remove(pinDir) // It stays if an operator has pinned something there, or it is a mount point.
	return err
}
