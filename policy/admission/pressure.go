package admission

import "stoker/policy/request"

// Holding is a running job's claim on one kind of memory.
type Holding struct {
	ID                  uint64
	Reserved, Cap, Used request.Size
	// Stale says that Used is too old to believe.
	Stale bool
}

// Charge is what the job counts for when others want to start.
func (h Holding) Charge() request.Size {
	if h.Stale {
		return h.Cap
	}
	return max(h.Reserved, h.Used)
}

// FurthestOver returns the job to stop when memory runs short: never one within its reservation.
// Of two equally far over, it is the later, which has less work to lose.
func FurthestOver(holdings []Holding) (victim Holding, found bool) {
	var furthest request.Size
	for _, h := range holdings {
		if h.Stale || h.Used <= h.Reserved {
			continue
		}
		if over := h.Used - h.Reserved; over > furthest || (over == furthest && h.ID > victim.ID) {
			victim, furthest = h, over
		}
	}
	return victim, furthest > 0
}

// Memory is the state of the host's memory.
type Memory struct {
	// Budget is what the queue may use, and Used what its jobs do.
	Budget, Used request.Size
	// Total and Available are the host's, as in /proc/meminfo.
	Total, Available request.Size
}

// Ceiling is the most that jobs may be charged together: 90% of the budget.
func (m Memory) Ceiling() request.Size { return m.Budget * 9 / 10 }

// Room is the Ceiling, or less where other processes leave less of the host.
func (m Memory) Room() request.Size {
	spare := m.Used + m.Available
	return min(m.Ceiling(), spare-min(spare, m.floor()))
}

// Closed reports that nothing may start, whatever it reserves.
func (m Memory) Closed() bool { return m.Used > m.Ceiling() || m.Short() }

// Short reports that a job over its reservation has to go.
func (m Memory) Short() bool { return m.Used > m.Budget || m.Available < m.floor() }

func (m Memory) floor() request.Size { return m.Total / 20 }
