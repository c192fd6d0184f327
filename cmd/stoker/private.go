package main

import (
	"errors"
	"fmt"
	"os"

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
	if !old.Mode().IsRegular() && leadsToStdout(path) {
		return os.Stdout, nil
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

// leadsToStdout holds for /dev/stdout and its like. The shell has chosen that file's owner, and whether to append to it.
func leadsToStdout(path string) bool {
	target, err := os.Stat(path)
	stdout, stdoutErr := os.Stdout.Stat()
	return err == nil && stdoutErr == nil && os.SameFile(target, stdout)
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
