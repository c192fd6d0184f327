package policy

// Mode says whether stoker schedules or only measures.
type Mode uint8

// The modes.
const (
	ModeSchedule Mode = iota
	ModeObserve
)

var modeNames = []string{"schedule", "observe"}

func (m Mode) String() string { return nameOf(modeNames, m) }

// MarshalText writes the mode's name.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a mode's name in any letter case.
func (m *Mode) UnmarshalText(text []byte) error { return parseName(m, "mode", modeNames, text) }
