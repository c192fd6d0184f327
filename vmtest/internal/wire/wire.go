// Package wire holds what the host and a guest's init say to each other.
package wire

import "time"

// Heartbeat is how often a guest sends an empty Message to show that it is alive.
const Heartbeat = 5 * time.Second

// JobFile is the name of the Job, as JSON, in the directory that init is started from.
const JobFile = "job.json"

// Job is what one boot does.
type Job struct {
	Argv    []string
	Env     []string
	Dir     string
	Keep    []string // host directories that no tmpfs may hide and every user must reach
	Systemd bool
}

// Message is one value of the gob stream on the guest's second serial port.
type Message struct {
	Stdout, Stderr []byte
	Exited         bool
	Status         int
}
