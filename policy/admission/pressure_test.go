package admission

import (
	"testing"

	"stoker/policy/request"
)

func TestCharge(t *testing.T) {
	for want, h := range map[request.Size]Holding{
		4: {Reserved: 4, Used: 3, Cap: 9}, 5: {Reserved: 4, Used: 5, Cap: 9}, 9: {Reserved: 4, Used: 5, Cap: 9, Stale: true},
	} {
		if got := h.Charge(); got != want {
			t.Errorf("%+v is charged %d, want %d", h, got, want)
		}
	}
}

func TestOnlyAJobOverItsReservationIsStopped(t *testing.T) {
	safe := []Holding{{ID: 1, Reserved: 100, Used: 100}, {ID: 2, Reserved: 1, Used: 90, Stale: true}}
	if victim, found := FurthestOver(safe); found {
		t.Errorf("stopped %+v", victim)
	}
	over := []Holding{{ID: 3, Reserved: 1, Used: 5}, {ID: 5, Reserved: 40, Used: 50}, {ID: 4, Reserved: 50, Used: 60}}
	if victim, _ := FurthestOver(append(safe, over...)); victim.ID != 5 {
		t.Errorf("stopped %+v, want job 5", victim)
	}
}

func TestMemoryThresholds(t *testing.T) {
	for _, c := range []struct {
		used, available, room request.Size
		closed, short         bool
	}{
		{used: 900, available: 1000, room: 900},
		{used: 901, available: 1000, room: 900, closed: true},
		{used: 1001, available: 900, room: 900, closed: true, short: true},
		{used: 200, available: 100, room: 200},
		{used: 200, available: 99, room: 199, closed: true, short: true},
	} {
		m := Memory{Budget: 1000, Total: 2000, Used: c.used, Available: c.available}
		if m.Room() != c.room || m.Closed() != c.closed || m.Short() != c.short {
			t.Errorf("%+v: room %d, closed %v, short %v", c, m.Room(), m.Closed(), m.Short())
		}
	}
}
