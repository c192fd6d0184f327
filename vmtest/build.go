package vmtest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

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
	_, err = fetch.Output(ctx, checkout, "go", "build", "-o", p.dir+"/", "./vmtest/cmd/vminit", "./cmd/stoker")
	return p, err
})

// stage puts hard links to the programs in dir, which a later build in the same checkout
// therefore cannot swap under a running guest.
func (p programs) stage(dir string) error {
	release, err := fetch.Lock(p.dir)
	if err != nil {
		return err
	}
	defer release()
	entries, err := os.ReadDir(p.dir)
	for _, entry := range entries {
		err = errors.Join(err, os.Link(filepath.Join(p.dir, entry.Name()), filepath.Join(dir, entry.Name())))
	}
	return errors.Join(err, os.Chmod(dir, 0o755), os.Mkdir(filepath.Join(dir, "view"), 0o755))
}
