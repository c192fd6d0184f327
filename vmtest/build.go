package vmtest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"stoker/vmtest/internal/fetch"
)

// programs are the binaries that every guest gets.
type programs struct {
	checkout string
	dir      string
}

// buildPrograms builds into a directory that belongs to the checkout and outlives the process,
// so that the go command links nothing when the source has not changed.
var buildPrograms = sync.OnceValues(func() (programs, error) {
	ctx := context.Background()
	checkout, err := fetch.Output(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", "stoker")
	if err != nil {
		return programs{}, fmt.Errorf("guests must be started from inside the checkout: %w", err)
	}
	sum := sha256.Sum256([]byte(checkout))
	p := programs{checkout, filepath.Join(CacheDir(), "build", fmt.Sprintf("%x", sum[:6]))}
	release, err := fetch.Lock(p.dir)
	if err != nil {
		return p, err
	}
	defer release()
	packages := []string{"./vmtest/cmd/vminit"}
	if _, err := os.Stat(filepath.Join(checkout, "cmd/stoker")); err == nil { // TEMP
		packages = append(packages, "./cmd/stoker")
	}
	_, err = fetch.Output(ctx, checkout, append([]string{"go", "build", "-o", p.dir + "/"}, packages...)...)
	return p, err
})

// stage returns a new directory with hard links to the programs, which a later build in the same
// checkout therefore cannot swap under a running guest.
func (p programs) stage() (string, error) {
	release, err := fetch.Lock(p.dir)
	if err != nil {
		return "", err
	}
	defer release()
	removeAbandoned(p.dir + "-boot*")
	dir, err := os.MkdirTemp(filepath.Dir(p.dir), filepath.Base(p.dir)+"-boot")
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir(p.dir)
	for _, entry := range entries {
		err = errors.Join(err, os.Link(filepath.Join(p.dir, entry.Name()), filepath.Join(dir, entry.Name())))
	}
	return dir, errors.Join(err, os.Chmod(dir, 0o755), os.Mkdir(filepath.Join(dir, "view"), 0o755))
}

// removeAbandoned removes what killed processes staged.
func removeAbandoned(pattern string) {
	dirs, _ := filepath.Glob(pattern)
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.RemoveAll(dir)
		}
	}
}
