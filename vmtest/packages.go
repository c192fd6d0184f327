package vmtest

import (
	"testing"

	"stoker/vmtest/internal/fetch"
)

// DebianPackages returns a directory with the files of packages from a suite's main or non-free
// area, such as ("trixie", "libcuda1"), without their dependencies. Call it before Run: the host
// fetches them once, and the guest finds them in the cache.
func DebianPackages(t *testing.T, suite string, packages ...string) string {
	t.Helper()
	dir, err := fetch.Debian(t.Context(), suite, packages...)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// CondaPackage is DebianPackages for a conda-forge package, such as "nccl". It needs micromamba.
func CondaPackage(t *testing.T, spec string) string {
	t.Helper()
	dir, err := fetch.Conda(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
