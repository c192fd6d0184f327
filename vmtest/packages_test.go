//go:build all

package vmtest_test

import (
	"os"
	"path/filepath"
	"testing"

	"stoker/vmtest"
)

func TestStockGuestSeesFetchedPackages(t *testing.T) {
	patterns := []string{
		vmtest.DebianPackages(t, "trixie", "libnvidia-ml1") + "/usr/lib/*/nvidia/current/libnvidia-ml.so.1",
		vmtest.CondaPackage(t, "nccl") + "/lib/libnccl.so.2",
	}
	vmtest.Run(t, vmtest.Guest{Kernel: "stock"}, func(t *testing.T) {
		for _, pattern := range patterns {
			if found, _ := filepath.Glob(pattern); len(found) != 1 {
				t.Errorf("%s matches %q", pattern, found)
			}
		}
		if _, err := os.Stat("/sys/kernel/sched_ext"); err == nil {
			t.Error("the stock kernel has sched_ext, so it no longer tests a machine without")
		}
	})
}
