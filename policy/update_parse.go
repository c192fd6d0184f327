package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// ParseTaskUpdate reads an update from a JSON object. A null field is an absent one. An error
// names the field at fault.
func ParseTaskUpdate(text []byte) (TaskUpdate, error) {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &given); err != nil || given == nil {
		const want = `an update is a JSON object such as {"nccl_active":true}`
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return TaskUpdate{}, fmt.Errorf("%w at byte %d; %s", syntax, syntax.Offset, want)
		}
		return TaskUpdate{}, errors.New(want)
	}
	var u TaskUpdate
	fields := map[string]struct {
		parse func([]byte) bool
		want  string
	}{
		"gpu_utilization":       {upTo(&u.GPUUtilization, 100), "a whole number from 0 to 100"},
		"gpu_id":                {upTo(&u.GPUID, MaxGPUs-1), fmt.Sprint("a whole number from 0 to ", MaxGPUs-1)},
		"io_wait_fraction":      {upTo(&u.IOWaitFraction, 1), "a number from 0 to 1"},
		"cpu_burst_duration_ns": {upTo(&u.CPUBurstDurationNs, math.MaxUint64), "a whole number of nanoseconds, 0 or more"},
		"last_gpu_sync_ns":      {upTo(&u.LastGPUSyncNs, math.MaxUint64), "a whole number of nanoseconds, 0 or more"},
		"futex_wait_count":      {upTo(&u.FutexWaitCount, math.MaxUint32), "a whole number from 0 to 4294967295"},
		"nccl_active":           {func(raw []byte) bool { return json.Unmarshal(raw, &u.NCCLActive) == nil }, "true or false"},
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field, known := fields[strings.ToLower(name)]
		if !known {
			return TaskUpdate{}, fmt.Errorf("unknown field %.40q; use %s", name, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if !field.parse(given[name]) {
			return TaskUpdate{}, fmt.Errorf("%s: %.40s is not %s%s", name, string(given[name]), field.want, spellingHint(given[name]))
		}
	}
	return u, nil
}

// spellingHint explains the refusal of a value that reads as a valid one.
func spellingHint(raw []byte) string {
	switch {
	case bytes.HasPrefix(raw, []byte(`"`)):
		return "; write it without quotes"
	case bytes.HasSuffix(raw, []byte(".0")), bytes.Contains(bytes.ToLower(raw), []byte("e+")):
		return "; write a whole number in digits alone"
	}
	return ""
}

func upTo[T uint8 | uint32 | uint64 | float32](into **T, limit T) func([]byte) bool {
	return func(raw []byte) bool {
		return json.Unmarshal(raw, into) == nil && (*into == nil || (**into >= 0 && **into <= limit))
	}
}
