package main

import "os"

// createPrivate keeps the file from other users, since root's traces and reports name everybody's processes.
// It replaces a file that exists, which whoever has it open could go on reading. Through a link, such as
// /dev/stdout, or in a directory that it cannot change, it takes the file over instead.
func createPrivate(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdout, nil
	}
	// This first, so that a file which the caller may not write is left alone.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && os.Remove(path) == nil {
		_ = file.Close()
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		_, _ = file.Chown(os.Geteuid(), -1), file.Chmod(0o600) // Some file systems have no owners or modes.
	}
	return file, nil
}
