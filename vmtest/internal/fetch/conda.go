package fetch

import (
	"context"
	"os"
	"path/filepath"
)

// Conda returns a directory holding the files of one conda-forge package, without dependencies.
func Conda(ctx context.Context, spec string) (string, error) {
	dir, err := once(filepath.Join("conda", spec), func(dir string) error {
		root := filepath.Join(dir, "root")
		defer os.RemoveAll(root)
		return runAll(ctx, dir, []string{
			"micromamba", "create", "--yes", "--quiet", "--no-deps", "--always-copy",
			"--override-channels", "--channel", "conda-forge",
			"--root-prefix", root, "--prefix", filepath.Join(dir, "env"), spec,
		})
	})
	return filepath.Join(dir, "env"), err
}
