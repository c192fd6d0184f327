package vmtest

import (
	"testing"
	"time"
)

// patience is long because an emulated guest on a busy host can lose many seconds at a stretch.
const patience = 90 * time.Second

// Eventually polls cond until it holds. The test fails if that takes more than 90 seconds.
func Eventually(t *testing.T, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	// Polling slows down, since it takes CPU from what it is waiting for.
	for pause := 10 * time.Millisecond; !cond(); pause = min(2*pause, 500*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
		time.Sleep(pause)
	}
}
