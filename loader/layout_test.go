package loader

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"stoker/policy"
)

func TestLayoutOfAnyMachine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Numbers with holes, nodes without CPUs, and caches that span nodes.
		cpus := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) policy.CPU {
			return policy.CPU{
				ID: rapid.IntRange(0, policy.MaxCPUs-1).Draw(t, "id"), Node: rapid.SampledFrom([]int{0, 2, 63}).Draw(t, "node"),
				LLC: rapid.IntRange(0, 2).Draw(t, "llc"), Core: rapid.IntRange(0, 3).Draw(t, "core"),
			}
		}), 1, 40, func(c policy.CPU) int { return c.ID }).Draw(t, "cpus")
		l, err := layOut(cpus)
		if err != nil || int(l.nrCPUs) != len(cpus) {
			t.Fatal(err)
		}
		var hasSMT, hasNodes bool
		for _, a := range cpus {
			llc := l.llcs[l.cpus[a.ID].Llc]
			if int(llc.Node) != a.Node || !slices.Contains(l.order[llc.First:llc.First+llc.NrCpus], uint16(a.ID)) {
				t.Fatalf("%+v is not in its LLC, %+v", a, llc)
			}
			ring := siblings(t, l, a.ID)
			for _, b := range cpus {
				sameCache := a.Node == b.Node && a.LLC == b.LLC
				sameCore := sameCache && a.Core == b.Core && a != b
				if (l.cpus[a.ID].Llc == l.cpus[b.ID].Llc) != sameCache || slices.Contains(ring, b.ID) != sameCore {
					t.Fatalf("%+v and %+v are laid out as %+v and %+v", a, b, l.cpus[a.ID], l.cpus[b.ID])
				}
				hasSMT, hasNodes = hasSMT || sameCore, hasNodes || a.Node != b.Node
			}
		}
		if l.hasSMT != hasSMT || l.hasNodes != hasNodes {
			t.Fatalf("SMT %v, nodes %v", l.hasSMT, l.hasNodes)
		}
	})
}

func siblings(t *rapid.T, l *layout, cpu int) (ring []int) {
	for next := l.cpus[cpu].Sibling; next >= 0 && int(next) != cpu; next = l.cpus[next].Sibling {
		if ring = append(ring, int(next)); len(ring) > int(l.nrCPUs) {
			t.Fatalf("the siblings of CPU %d never lead back to it", cpu)
		}
	}
	return ring
}

func TestTooManyCachesBecomeOneForEachNode(t *testing.T) {
	l, err := layOut(machine(4, 128, 1, 2))
	if err != nil {
		t.Fatal(err)
	}
	if l.nrCPUs != 1024 || l.nrLLCs != 4 || l.llcs[3].NrCpus != 256 || l.cpus[5].Sibling != 517 {
		t.Errorf("%d CPUs in %d LLCs; the last is %+v, and CPU 5 %+v", l.nrCPUs, l.nrLLCs, l.llcs[3], l.cpus[5])
	}
}

func TestLayoutRefuses(t *testing.T) {
	for want, cpus := range map[string][]policy.CPU{
		"no CPU":             nil,
		"CPU 1024 on node 0": {{ID: policy.MaxCPUs}},
		"CPU 0 on node 64":   {{Node: policy.MaxNodes}},
	} {
		if _, err := layOut(cpus); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
