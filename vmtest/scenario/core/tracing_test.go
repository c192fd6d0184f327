package core

import (
	"strings"
	"testing"

	"stoker/vmtest"
)

const tracefs = "/sys/kernel/tracing"

// traced counts the records of a kernel event that hold text and are made while during runs.
func traced(t *testing.T, event, text string, during func()) float64 {
	t.Helper()
	enable := tracefs + "/events/" + event + "/enable"
	vmtest.WriteFile(t, tracefs+"/trace", "")
	vmtest.WriteFile(t, enable, "1")
	during()
	vmtest.WriteFile(t, enable, "0")
	return float64(strings.Count(vmtest.ReadFile(t, tracefs+"/trace"), text))
}
