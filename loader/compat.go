package loader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
)

// fitToKernel makes the changes to the scheduler that CO-RE relocations cannot.
func fitToKernel(spec *ebpf.CollectionSpec, cache *btf.Cache) error {
	kernel, err := cache.Kernel()
	if err != nil {
		return fmt.Errorf("read the kernel's BTF: %w", err)
	}
	hideSupersededKfuncs(spec, kernel)
	// Since 6.19 a CPU looks for real-time tasks before it dispatches, and the kernel warns of the callback.
	if findFunc(kernel, "balance_scx") == nil {
		delete(spec.Programs, "stoker_cpu_release")
		if err := spec.Variables["dispatches_first"].Set(false); err != nil {
			return err
		}
	}
	// Without this, kernels that have the flag queue a thread that is preempted inside a probe
	// themselves, for a whole slice and past any quota.
	return setOpsFlag(spec.Maps[opsName], kernel, "SCX_OPS_ENQ_MIGRATION_DISABLED")
}

// setOpsFlag sets a flag of the scheduler, if the kernel has it.
func setOpsFlag(ops *ebpf.MapSpec, kernel *btf.Spec, name string) error {
	var flags *btf.Enum
	if err := kernel.TypeByName("scx_ops_flags", &flags); err != nil {
		return fmt.Errorf("read sched_ext's flags: %w", err)
	}
	flag := slices.IndexFunc(flags.Values, func(v btf.EnumValue) bool { return v.Name == name })
	if flag < 0 {
		return nil
	}
	return setOpsBits(ops, "flags", flags.Values[flag].Value)
}

// setOpsBits sets bits in a 64-bit member of the scheduler's struct.
func setOpsBits(ops *ebpf.MapSpec, name string, bits uint64) error {
	layout, isStruct := btf.As[*btf.Struct](ops.Value)
	value, isBytes := ops.Contents[0].Value.([]byte)
	if !isStruct || !isBytes {
		return errors.New("the scheduler's map does not hold a struct")
	}
	for _, member := range layout.Members {
		if field := value[member.Offset.Bytes():]; member.Name == name {
			binary.NativeEndian.PutUint64(field, binary.NativeEndian.Uint64(field)|bits)
		}
	}
	return nil
}

// hideSupersededKfuncs renames each function of which the kernel has a second version to one
// that no kernel has. The BPF code prefers the second version, and cilium/ebpf v0.22 fails on
// the first one's name where the kernel has NAME, NAME___v2 and NAME___v2_impl.
func hideSupersededKfuncs(spec *ebpf.CollectionSpec, kernel *btf.Spec) {
	for _, name := range []string{"scx_bpf_dsq_insert", "scx_bpf_dsq_move_to_local"} {
		if findFunc(kernel, name+"___v2") == nil {
			continue
		}
		if old := findFunc(spec.Types, name); old != nil {
			old.Name = "superseded_" + name
		}
	}
}

// findFunc compares names itself, since the library's lookup can return another suffix.
func findFunc(types *btf.Spec, name string) *btf.Func {
	candidates, _ := types.AnyTypesByName(name)
	for _, candidate := range candidates {
		if f, ok := candidate.(*btf.Func); ok && f.Name == name {
			return f
		}
	}
	return nil
}
