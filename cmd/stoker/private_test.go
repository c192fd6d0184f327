package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

func writePrivately(t *testing.T, path, text string) {
	t.Helper()
	file, err := createPrivate(path)
	if err != nil {
		t.Fatal(err)
	}
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
}

func expectPrivate(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 || string(got) != want {
		t.Errorf("the file holds %q, want %q with mode 0600; stat: %v, %v", got, want, info, err)
	}
}

const oldReport = "a report that is older and longer"

func publicFile(t *testing.T) *os.File {
	t.Helper()
	file, err := os.Create(t.TempDir() + "/report")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	_, err = file.WriteAt([]byte(oldReport), 0)
	if err := errors.Join(err, file.Chmod(0o666)); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestReaderOfTheOldFileSeesNothingNew(t *testing.T) {
	old := publicFile(t)
	writePrivately(t, old.Name(), "everybody's jobs")
	expectPrivate(t, old.Name(), "everybody's jobs")
	if seen, err := io.ReadAll(old); err != nil || string(seen) != oldReport {
		t.Errorf("a descriptor opened earlier reads %q, %v", seen, err)
	}
}

func TestPrivateFileIsWrittenThroughALink(t *testing.T) {
	target, link := publicFile(t).Name(), t.TempDir()+"/link"
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	writePrivately(t, link, "everybody's jobs")
	expectPrivate(t, target, "everybody's jobs")
}

// Like another user's 0666 file in /tmp, this one can be written, but neither removed nor given a mode.
func TestFileThatStaysReadableIsRefused(t *testing.T) {
	if _, err := createPrivate("/proc/self/comm"); err == nil || !strings.Contains(err.Error(), "other users") {
		t.Errorf("got the error %v", err)
	}
}

func TestRedirectedOutputKeepsItsTextAndMode(t *testing.T) {
	path := publicFile(t).Name()
	log, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_APPEND, 0) // as a shell does: it stays open on exec
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(log) })
	writePrivately(t, fmt.Sprint("/dev/fd/", log), ", and more")
	if got, err := os.ReadFile(path); err != nil || string(got) != oldReport+", and more" {
		t.Errorf("the log holds %q, %v", got, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o666 {
		t.Errorf("stat gives %v, %v; want mode 0666", info, err)
	}
}
