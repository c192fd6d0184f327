package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Role says what a thread is for.
type Role uint8

// The roles, numbered as in the BPF maps.
const (
	RoleOther Role = iota
	RoleLauncher
	RoleCollective
	RoleLoader
	RoleSupport
	NumRoles
)

// Phase says where a thread's step is.
type Phase uint8

// The phases, numbered as in the BPF maps.
const (
	PhaseUnknown Phase = iota
	PhaseDataLoading
	PhaseGPUCompute
	PhaseOptimizerStep
	PhaseNCCLCollective
	NumPhases
)

// Class is a kind of tenant.
type Class uint8

// The classes, numbered as in the BPF maps. ClassDefault is what no rule matched.
// Threads of ClassOptOut get no role: they are scheduled as plain weighted-fair work.
const (
	ClassDefault Class = iota
	ClassInference
	ClassTraining
	ClassInteractive
	ClassBackground
	ClassOptOut
	NumClasses
)

var (
	roleNames  = []string{"other", "launcher", "collective", "loader", "support"}
	phaseNames = []string{"unknown", "data-loading", "gpu-compute", "optimizer-step", "nccl-collective"}
	classNames = []string{"default", "inference", "training", "interactive", "background", "opt-out"}
)

func (r Role) String() string  { return nameOf(roleNames, r) }
func (p Phase) String() string { return nameOf(phaseNames, p) }
func (c Class) String() string { return nameOf(classNames, c) }

// MarshalText writes the role's name.
func (r Role) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// MarshalText writes the phase's name.
func (p Phase) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// MarshalText writes the class's name.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads a role's name in any letter case.
func (r *Role) UnmarshalText(text []byte) error { return parseName(r, "role", roleNames, text) }

// UnmarshalText reads a phase's name in any letter case.
func (p *Phase) UnmarshalText(text []byte) error { return parseName(p, "phase", phaseNames, text) }

// UnmarshalText reads a class's name in any letter case.
func (c *Class) UnmarshalText(text []byte) error { return parseName(c, "class", classNames, text) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return fmt.Sprintf("invalid(%d)", uint8(value))
	}
	return names[value]
}

func parseName[T ~uint8](into *T, kind string, names []string, text []byte) error {
	i := slices.Index(names, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%q is not a %s; use one of %s", text, kind, strings.Join(names, ", "))
	}
	*into = T(i)
	return nil
}
