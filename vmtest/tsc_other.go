//go:build !amd64

package vmtest

// clockParameter is empty, since only a PC has to measure its clock.
func clockParameter() string { return "" }
