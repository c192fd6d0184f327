// Package joblog keeps a job's output in a file of bounded size. What is older than the limit
// becomes a hole, so the file stays plain text and an offset keeps its meaning.
package joblog

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// punchStep is how far the file may run past its limit.
	punchStep = 64 << 10
	chunkSize = 256 << 10
)

// Writer appends to a log.
type Writer struct {
	file                 *os.File
	limit, size, punched int64
}

// Create starts a log that only this user can open, and that keeps its last limit bytes.
func Create(path string, limit int64) (*Writer, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	return &Writer{file: file, limit: limit}, err
}

// Write never fails: a full disk costs the job some of its output, not its life.
func (w *Writer) Write(data []byte) (int, error) {
	if old := (w.size - w.limit) / punchStep * punchStep; old > w.punched {
		if unix.Fallocate(int(w.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, w.punched, old-w.punched) != nil {
			return len(data), nil //nolint:nilerr // without holes, the limit holds only if writing ends
		}
		w.punched = old
	}
	n, _ := w.file.Write(data)
	w.size += int64(n)
	return len(data), nil
}

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }

// Read returns some of the log from offset on, or from the oldest byte that is kept, and where
// that starts. A log that does not exist is empty.
func Read(path string, limit, offset int64) (data []byte, from int64, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, offset, nil
	}
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	for from = max(offset, 0); ; {
		data = make([]byte, max(0, min(chunkSize, sizeOf(file)-from)))
		n, err := file.ReadAt(data, from)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		// Asked after the read, since the writer may have punched out part of it meanwhile.
		oldest := max(from, sizeOf(file)-limit)
		if dropped := oldest - from; dropped == 0 || dropped < int64(n) {
			return data[dropped:n], oldest, nil
		}
		from = oldest
	}
}

func sizeOf(file *os.File) int64 {
	size, _ := file.Seek(0, io.SeekEnd) // cannot fail on a regular file
	return size
}

// Size returns how much of a log is kept.
func Size(path string, limit int64) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return min(info.Size(), limit)
}
