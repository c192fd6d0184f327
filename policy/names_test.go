package policy

import (
	"encoding"
	"fmt"
	"strings"
	"testing"
)

func checkNames[T ~uint8, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, count T, want string) {
	t.Helper()
	var names []string
	for value := T(0); value < count; value++ {
		name := fmt.Sprint(value)
		names = append(names, name)
		read := count
		if err := P(&read).UnmarshalText([]byte(strings.ToUpper(name))); err != nil || read != value {
			t.Errorf("%s reads back as %v, %v", name, read, err)
		}
		if m, ok := any(value).(encoding.TextMarshaler); ok {
			if text, err := m.MarshalText(); err != nil || string(text) != name {
				t.Errorf("%s is written as %s, %v", name, text, err)
			}
		}
	}
	if got := strings.Join(names, ", "); got != want {
		t.Errorf("the names are %s, want %s", got, want)
	}
	if past := fmt.Sprint(count); !strings.HasPrefix(past, "invalid(") {
		t.Errorf("the value past %s is called %s", want, past)
	}
	kept := T(1)
	if err := P(&kept).UnmarshalText([]byte("nonesuch")); err == nil || !strings.HasSuffix(err.Error(), want) || kept != 1 {
		t.Errorf("an unknown name gives %v, %v", kept, err)
	}
}

// The names are in configuration files, JSON and metrics' labels.
func TestNames(t *testing.T) {
	checkNames(t, NumRoles, "other, launcher, collective, loader, support")
	checkNames(t, NumPhases, "unknown, data-loading, gpu-compute, optimizer-step, nccl-collective")
	checkNames(t, NumClasses, "default, inference, training, interactive, background, opt-out")
	checkNames(t, LatencyBatch+1, "normal, low, batch")
	checkNames(t, ModeObserve+1, "schedule, observe")
	checkNames(t, FairnessStrict+1, "auto, boost, strict")
}
