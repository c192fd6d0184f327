package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// export runs in a mount namespace of its own. The guest is root and could remount its side
// writable, so it is the host's side that must be read-only.
func export(view string, argv []string) error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount("/", view, "", unix.MS_REC|unix.MS_BIND, ""); err != nil {
		return err
	}
	if err := errors.Join(
		tmpfs(filepath.Join(view, "proc"), "755"),
		tmpfs(filepath.Join(view, "sys"), "755"),
		tmpfs(filepath.Join(view, "dev"), "755"),
		unix.MountSetattr(unix.AT_FDCWD, view, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}),
	); err != nil {
		return fmt.Errorf("make a read-only view of the host: %w", err)
	}
	return fmt.Errorf(`start %s: %w; run "make setup"`, argv[0], unix.Exec(argv[0], argv, os.Environ()))
}
