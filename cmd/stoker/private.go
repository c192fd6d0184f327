package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// createPrivate keeps the file from other users, since root's traces and reports name everybody's processes.
// It replaces a file that exists, which whoever has it open could go on reading. Through a link,
// or in a directory that it cannot change, it takes the file over instead.
func createPrivate(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdout, nil
	}
	old, err := os.Lstat(path)
	if err != nil || (old.Mode().IsRegular() && unix.Access(path, unix.W_OK) == nil && os.Remove(path) == nil) {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	// The shell has chosen the owner of what it redirects to, and whether to append.
	if fd, found := inherited(path); found && old.Mode().Type() == os.ModeSymlink {
		own, err := unix.Dup(fd)
		return os.NewFile(uintptr(own), path), err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := takeOver(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// inherited finds the descriptor that a link such as /dev/stdout leads to, among those that the shell opened.
// The program's own close on exec.
func inherited(path string) (fd int, found bool) {
	var target, open unix.Stat_t
	if unix.Stat(path, &target) != nil {
		return 0, false
	}
	entries, _ := os.ReadDir("/proc/self/fd") // Without it, no link leads to a descriptor.
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		mode, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err == nil && flags&unix.FD_CLOEXEC == 0 && mode&unix.O_ACCMODE != unix.O_RDONLY &&
			unix.Fstat(fd, &open) == nil && open.Dev == target.Dev && open.Ino == target.Ino {
			return fd, true
		}
	}
	return 0, false
}

// takeOver empties a file only once it is private. It leaves a pipe or a device as it is.
func takeOver(file *os.File) error {
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	_ = file.Chown(os.Geteuid(), -1) // Some file systems have no owners.
	if err := file.Chmod(0o600); err != nil {
		return fmt.Errorf("the file exists and cannot be kept from other users, so name another: %w", err)
	}
	return file.Truncate(0)
}
