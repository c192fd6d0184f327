// Package recording turns a PyTorch profiler trace into a loop of driver calls
// that the simulated GPU can play. docs/benchmark.md gives the method.
package recording

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"
)

// A Recording is the part of a job that is played over and over. Its speed
// against the real job is the measured steps a second × Length ÷ Steps.
type Recording struct {
	// Name is the file's, without extensions or unprintable characters.
	Name string
	// Steps is the number of steps in one loop. A trace without marks is one step.
	Steps int
	// LeftOut is the number of the trace's other steps, which are not steady.
	LeftOut int
	// Length is the recorded time of one loop.
	Length time.Duration
	// WaitShare is the part of Length in which the host waits for the GPU.
	WaitShare float64
	// IsCUDA is false for a HIP job, which is played through HIP's calls.
	IsCUDA bool

	// rows is the job's own sequence, which its threads take turns to play.
	rows []row
	// watchers has a sequence for each thread that only asks after the GPU.
	watchers [][]row
}

// Load reads a trace, as JSON or gzipped JSON.
func Load(path string) (*Recording, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	t, err := parse(file, defaultLimits)
	var r *Recording
	if err == nil {
		r, err = arrange(t)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot replay %q: %w", path, err)
	}
	r.Name = nameOf(path)
	return r, nil
}

func nameOf(path string) string {
	name := filepath.Base(path)
	for _, extension := range []string{".gz", ".json", ".trace", ".pt"} {
		if ext := filepath.Ext(name); strings.EqualFold(ext, extension) && ext != name {
			name = strings.TrimSuffix(name, ext)
		}
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, name)
}

// Save writes the file that sim.Replay plays.
func (r *Recording) Save(path string) error {
	var out bytes.Buffer
	if r.IsCUDA {
		out.WriteString(magic)
	} else {
		out.WriteString(HIPMagic)
	}
	for _, rows := range append([][]row{r.rows}, r.watchers...) {
		// Neither can fail: the types have a fixed size, and the writer is memory.
		_ = binary.Write(&out, binary.LittleEndian, uint64(len(rows)))
		_ = binary.Write(&out, binary.LittleEndian, rows)
	}
	return os.WriteFile(path, out.Bytes(), 0o644)
}
