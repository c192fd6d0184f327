package wake

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, start := NewGate(), time.Now()
		done, err := gate.Enter(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		impatient, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := gate.Enter(impatient); err == nil {
			t.Fatal("two are inside at once")
		}
		done()
		if _, err := gate.Enter(t.Context()); err != nil || time.Since(start) != 50*time.Millisecond {
			t.Errorf("after 10 ms of work the next began at %v: %v", time.Since(start), err)
		}
	})
}
