package loader

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// entries reads a whole hash map. Batches stay whole while the kernel side deletes entries,
// which would send an iteration back to the start.
func entries[K comparable, V any](m *ebpf.Map) (map[K]V, error) {
	const batch = 256
	var (
		all    = map[K]V{}
		keys   = make([]K, batch)
		values = make([]V, batch)
		cursor ebpf.MapBatchCursor
	)
	for {
		n, err := m.BatchLookup(&cursor, keys, values, nil)
		for i := range n {
			all[keys[i]] = values[i]
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return all, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read %v: %w", m, err)
		}
	}
}

// lookup leaves value as it is if the key is absent.
func lookup(m *ebpf.Map, key, value any) (found bool, err error) {
	err = m.Lookup(key, value)
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return false, nil
	}
	return err == nil, err
}

func put(m *ebpf.Map, key, value any) error {
	err := m.Put(key, value)
	if errors.Is(err, unix.E2BIG) {
		return fmt.Errorf("%v is full at %d entries: %w", m, m.MaxEntries(), err)
	}
	return err
}

func remove(m *ebpf.Map, key any) error {
	if err := m.Delete(key); !errors.Is(err, ebpf.ErrKeyNotExist) {
		return err
	}
	return nil
}
