package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// createPrivate keeps the file from other users, since root's traces and reports name everybody's processes.
// It replaces a file that exists, which whoever has it open could go on reading. Through a link, such as
// /dev/stdout, or in a directory that it cannot change, it takes the file over instead.
func createPrivate(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdout, nil
	}
	old, err := os.Lstat(path)
	if err == nil && old.Mode().IsRegular() && unix.Access(path, unix.W_OK) == nil && os.Remove(path) == nil {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		_, _ = file.Chown(os.Geteuid(), -1), file.Chmod(0o600) // Some file systems have no owners or modes.
	}
	return file, nil
}
