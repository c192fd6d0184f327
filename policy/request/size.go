package request

import (
	"fmt"
	"strings"

	"github.com/docker/go-units"
)

// Size is a number of bytes. It is read as people type it, in powers of 1,024.
type Size uint64

// MaxSize is far above any machine, and low enough that sums of sizes cannot overflow.
const MaxSize Size = 1 << 50

func (s Size) String() string {
	return units.CustomSize("%.4g %s", float64(s), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
}

// Set reads a size such as 16G, 16GiB, "16 gb" or 1.5T.
func (s *Size) Set(text string) error {
	n, err := units.RAMInBytes(strings.TrimSpace(text))
	if err != nil || n < 0 || Size(n) > MaxSize {
		return fmt.Errorf("%q is not a size up to %v; write it like 512M, 16G or 1.5T", text, MaxSize)
	}
	*s = Size(n)
	return nil
}

// Type names the value in a command's help.
func (*Size) Type() string { return "size" }

// UnmarshalText is Set.
func (s *Size) UnmarshalText(text []byte) error { return s.Set(string(text)) }

// UnmarshalJSON reads a number of bytes, or a string as Set does.
func (s *Size) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	return s.Set(unquote(data))
}
