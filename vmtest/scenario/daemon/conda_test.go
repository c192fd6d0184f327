//go:build all

package daemon_test

import (
	"testing"

	"stoker/vmtest"
)

func TestCondaLibraries(t *testing.T) {
	cuda := vmtest.CondaPackage(t, "cuda-compat-impl") + "/cuda-compat/libcuda.so.1"
	nccl := vmtest.CondaPackage(t, "nccl") + "/lib/libnccl.so.2"
	libstdcxx := vmtest.CondaPackage(t, "libstdcxx") + "/lib/libstdc++.so.6" // Debian 12's is too old for it
	vmtest.Run(t, vmtest.Guest{}, func(t *testing.T) {
		vmtest.StartStoker(t)
		t.Run("libcuda", func(t *testing.T) { testRealCUDA(t, cuda) })
		t.Run("libnccl", func(t *testing.T) {
			before := vmtest.Metrics(t)
			// A libnccl is probed only beside a libcuda. Each call is refused for its null communicator.
			env := []string{"LD_PRELOAD=" + asRoots(t, cuda) + " " + libstdcxx}
			vmtest.Command{Argv: python("call.py", nccl, "ncclAllReduce"), Env: env}.Start(t)
			expectHits(t, before, "collective")
		})
	})
}
