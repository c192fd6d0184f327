package probes

import (
	"context"
	"time"
)

// Sighting is a library in a running process.
type Sighting struct {
	Library
	PID uint32
	// Problem is why it cannot be probed, or nil.
	Problem error
}

// Survey lists the libraries that processes map, each once, and attaches nothing. It needs root.
func Survey(ctx context.Context) ([]Sighting, error) {
	const patience = 2 * time.Second
	type key struct {
		path string
		file inode
	}
	var sightings []Sighting
	g := guard{freed: func(uint32) {}, stuck: map[uint32]uint32{}}
	seen := map[key]bool{}
	pids, err := allProcesses()
	for _, pid := range pids {
		p, _ := guarded(ctx, &g, pid, patience, func() (*process, error) { return readProcess(pid) }, nil)
		if p == nil {
			continue // It maps none, has gone, or is stuck.
		}
		for _, m := range p.mappings {
			if k := (key{m.path, m.file.inode}); !seen[k] {
				seen[k] = true
				sightings = append(sightings, Sighting{Library{m.path, m.kind, m.isTrustedCUDA()}, pid, m.refusal})
			}
		}
	}
	return sightings, err
}
