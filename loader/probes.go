package loader

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"stoker/policy"
)

// Library is a kind of library that stoker probes.
type Library int

// The libraries.
const (
	LibCUDA Library = iota
	LibNCCL
)

// entryPoints lists what is probed. A library need not have them all.
var entryPoints = map[Library]map[policy.Probe][]string{
	LibCUDA: {
		policy.ProbeLaunch: {
			"cuLaunchKernel", "cuLaunchKernel_ptsz", "cuLaunchKernelEx", "cuLaunchKernelEx_ptsz",
			"cuLaunchCooperativeKernel", "cuLaunchCooperativeKernel_ptsz", "cuGraphLaunch", "cuGraphLaunch_ptsz",
		},
		// cuEventQuery is left out: watchdog threads poll it.
		policy.ProbeSync: {
			"cuStreamSynchronize", "cuStreamSynchronize_ptsz", "cuEventSynchronize",
			"cuCtxSynchronize", "cuCtxSynchronize_v2",
		},
		policy.ProbeCopy: {
			"cuMemcpyDtoH_v2", "cuMemcpyDtoH_v2_ptds", "cuMemcpyDtoHAsync_v2", "cuMemcpyDtoHAsync_v2_ptsz",
		},
	},
	LibNCCL: {
		policy.ProbeCollective: {
			"ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast", "ncclBcast", "ncclReduce",
			"ncclSend", "ncclRecv", "ncclAlltoAll", "ncclGather", "ncclScatter",
		},
		policy.ProbeProxy: {"_Z17ncclProxyProgressPv"},
	},
}

// probed is one library file with probes on it.
type probed struct {
	executable *link.Executable
	patchers   patchers
	offsets    map[policy.Probe][]uint64
	flags      senseCookieFlag
	resources  closers
}

// Probe attaches to the entry points of lib, in every process that maps it, until the result is
// closed. The caller may close lib. Calls into a libcuda that is not trusted count only in
// confirmed processes, and calls into a libnccl only inside a job.
func (e *Engine) Probe(lib *os.File, kind Library, trusted bool) (_ io.Closer, err error) {
	p := &probed{patchers: patchers{e.sense.Patchers}}
	if p.offsets, err = findEntryPoints(lib, kind); err != nil {
		return nil, err
	}
	// Naming the file by a descriptor of our own means that its path cannot be swapped under us.
	fd, err := unix.FcntlInt(lib.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	p.resources = closers{os.NewFile(uintptr(fd), lib.Name())}
	if trusted {
		p.flags |= senseCookieFlagCOOKIE_TRUSTED
	}
	if p.executable, err = link.OpenExecutable(fmt.Sprintf("/proc/self/fd/%d", fd)); err == nil {
		err = e.attachProbes(p)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("attach probes: %w", err), p.resources.Close())
	}
	return &p.resources, nil
}

func (e *Engine) attachProbes(p *probed) error {
	// The return probe goes first, so that no thread is seen entering a sync and never leaving.
	if syncs := p.offsets[policy.ProbeSync]; len(syncs) > 0 && !returnProbesKill(runtime.GOARCH, kernelRelease()) {
		l, err := p.patchers.attach(func() (link.Link, error) {
			return p.executable.UretprobeMulti(nil, e.sense.ProbeSyncReturn, &link.UprobeMultiOptions{Addresses: syncs})
		})
		if err != nil {
			return err
		}
		p.resources = append(p.resources, l)
		p.flags |= senseCookieFlagCOOKIE_HAS_RETURN
	}
	for probe, program := range map[policy.Probe]*ebpf.Program{
		policy.ProbeSync: e.sense.ProbeSyncEnter, policy.ProbeCopy: e.sense.ProbeCopy,
		policy.ProbeCollective: e.sense.ProbeCollective, policy.ProbeProxy: e.sense.ProbeProxy,
	} {
		if len(p.offsets[probe]) == 0 {
			continue
		}
		l, err := p.attach(probe, program, 0)
		if err != nil {
			return err
		}
		p.resources = append(p.resources, l)
	}
	if len(p.offsets[policy.ProbeLaunch]) == 0 {
		return nil
	}
	sampler, err := e.windows.sample(func(window uint32) (io.Closer, error) {
		return p.attach(policy.ProbeLaunch, e.sense.ProbeLaunch, window)
	})
	if err == nil {
		p.resources = append(p.resources, sampler)
	}
	return err
}

func (p *probed) attach(probe policy.Probe, program *ebpf.Program, window uint32) (io.Closer, error) {
	offsets := p.offsets[probe]
	cookies := slices.Repeat([]uint64{uint64(window)<<32 | uint64(p.flags)}, len(offsets))
	return p.patchers.attach(func() (link.Link, error) {
		return p.executable.UprobeMulti(nil, program, &link.UprobeMultiOptions{Addresses: offsets, Cookies: cookies})
	})
}

// CheckLibrary reports why Probe would find nothing to attach to in lib, if so.
func CheckLibrary(lib io.ReaderAt, kind Library) error {
	_, err := findEntryPoints(lib, kind)
	return err
}

// findEntryPoints returns the file offsets to probe. Aliases share an offset, which is listed once.
func findEntryPoints(lib io.ReaderAt, kind Library) (map[policy.Probe][]uint64, error) {
	probes := map[string]policy.Probe{}
	for probe, names := range entryPoints[kind] {
		for _, name := range names {
			probes[name] = probe
		}
	}
	found, err := functionOffsets(lib, func(name string) bool {
		_, ok := probes[name]
		return ok
	})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, errors.New("the library has none of the functions that stoker probes")
	}
	offsets := map[policy.Probe][]uint64{}
	for name, entry := range found {
		if probe, offset := probes[name], probeSite(lib, entry); !slices.Contains(offsets[probe], offset) {
			offsets[probe] = append(offsets[probe], offset)
		}
	}
	return offsets, nil
}
