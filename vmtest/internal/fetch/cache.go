// Package fetch downloads and builds what guests need, once, into a cache outside the checkout.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// CacheEnv names the environment variable that moves the cache.
const CacheEnv = "VMTEST_CACHE"

// Dir returns the cache directory.
func Dir() string {
	if dir := os.Getenv(CacheEnv); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		dir = "/var/tmp"
	}
	return filepath.Join(dir, "stoker-vmtest")
}

// Lock waits for the lock on path, which is shared with other processes, and returns its release.
func Lock(path string) (func(), error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	f, err := os.Create(path + ".lock")
	if err != nil {
		return nil, err
	}
	release := func() { _ = f.Close() }
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		release()
		return nil, fmt.Errorf("lock %s: %w", f.Name(), err)
	}
	return release, nil
}

// once returns the cache entry name, first calling fill if it is missing. The entry appears by a
// rename, so an interrupted fill leaves none, and finding one needs no write: guests can do it.
func once(name string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(Dir(), name)
	if exists(dir) {
		return dir, nil
	}
	release, err := Lock(dir)
	if errors.Is(err, syscall.EROFS) {
		return "", fmt.Errorf("%s is not cached; ask for it on the host, before the guest boots: %w", name, err)
	}
	if err != nil {
		return "", err
	}
	defer release()
	if exists(dir) {
		return dir, nil
	}

	fmt.Fprintf(os.Stderr, "vmtest: preparing %s\n", dir)
	partial := dir + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := fill(partial); err != nil {
		return "", fmt.Errorf("prepare %s: %w", name, err)
	}
	return dir, os.Rename(partial, dir)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Output runs a program in dir and returns what it printed. Its complaints go into the error.
func Output(ctx context.Context, dir string, argv ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%w; docs/testing.md lists what the tests need", err)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// runAll runs programs in dir, one after another, until one fails.
func runAll(ctx context.Context, dir string, commands ...[]string) error {
	for _, argv := range commands {
		if _, err := Output(ctx, dir, argv...); err != nil {
			return err
		}
	}
	return nil
}
