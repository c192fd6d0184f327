package loader

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"stoker/policy"
)

func TestUpdateSurvivesTheMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[policy.TaskUpdate]().Draw(t, "update")
		if want.IOWaitFraction != nil {
			*want.IOWaitFraction = float32(rapid.IntRange(0, 10000).Draw(t, "fraction")) / 10000
		}
		if diff := cmp.Diff(want, decodeUpdate(encodeUpdate(want))); diff != "" {
			t.Fatal(diff)
		}
	})
}

// Other programs write the pinned map by the layout in docs/bpftool.md.
func TestUpdateLayoutIsFixed(t *testing.T) {
	value, err := binary.Append(nil, binary.LittleEndian, encodeUpdate(policy.TaskUpdate{
		GPUID: new(uint32(2)), CPUBurstDurationNs: new(uint64(3)), LastGPUSyncNs: new(uint64(4)), IOWaitFraction: new(float32(0.5)),
		FutexWaitCount: new(uint32(5)), GPUUtilization: new(uint8(6)), NCCLActive: new(true),
	}))
	const want = "7f000000" + "02000000" + "0300000000000000" + "0400000000000000" + "00800000" + "05000000" + "06" + "01" + "000000000000"
	if got := hex.EncodeToString(value); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestBirthOf(t *testing.T) {
	if born, err := birthOf(uint32(os.Getpid())); err != nil || born == 0 {
		t.Errorf("of this process: %d, %v", born, err)
	}
	if _, err := birthOf(1 << 30); !errors.Is(err, ErrNoThread) {
		t.Errorf("of no process: %v", err)
	}
}
