package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// createPrivate keeps the file from other users, since root's traces and reports name everybody's processes.
// It replaces a file that exists, which whoever has it open could go on reading. Through a link,
// or in a directory that it cannot change, it takes the file over instead.
func createPrivate(path string) (*os.File, error) {
	// The shell has chosen the owner of what it redirects to, and whether to append.
	if fd, isNamed := descriptorOf(path); isNamed {
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, &os.PathError{Op: "open", Path: path, Err: err}
		}
		return os.NewFile(uintptr(own), path), nil
	}
	old, err := os.Lstat(path)
	if err != nil || (old.Mode().IsRegular() && unix.Access(path, unix.W_OK) == nil && os.Remove(path) == nil) {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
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

func descriptorOf(path string) (fd int, isNamed bool) {
	switch dir, name := filepath.Split(path); {
	case path == "-", path == "/dev/stdout":
		return unix.Stdout, true
	case path == "/dev/stderr":
		return unix.Stderr, true
	case dir == "/dev/fd/", dir == "/proc/self/fd/":
		fd, err := strconv.Atoi(name)
		return fd, err == nil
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
