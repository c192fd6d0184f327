package loader

import (
	"errors"
	"fmt"

	"github.com/prometheus/procfs"

	"stoker/policy"
)

// ErrNoThread is returned for a thread or process that does not exist, or has exited.
var ErrNoThread = errors.New("no such thread")

// Update merges u into a thread's overrides, which last until they are cleared or it exits.
func (e *Engine) Update(tid uint32, u policy.TaskUpdate) error {
	e.writeMu.Lock()
	defer e.writeMu.Unlock()
	born, err := birthOf(tid)
	if err != nil {
		return err
	}
	var value senseTaskUpdate
	if _, err := lookup(e.sense.TaskUpdates, tid, &value); err != nil {
		return err
	}
	if value = encodeUpdate(decodeUpdate(value).Merge(u)); value.Present == 0 {
		return nil
	}
	if err := put(e.sense.TaskUpdates, tid, &value); err != nil {
		return err
	}
	// The kernel side drops the entry as the thread exits, unless that was just before the write.
	if again, err := birthOf(tid); err != nil || again != born {
		return errors.Join(noThread(tid), remove(e.sense.TaskUpdates, tid))
	}
	return nil
}

// ClearUpdate drops a thread's overrides.
func (e *Engine) ClearUpdate(tid uint32) error {
	e.writeMu.Lock()
	defer e.writeMu.Unlock()
	if _, err := birthOf(tid); err != nil {
		return err
	}
	return remove(e.sense.TaskUpdates, tid)
}

func noThread(tid uint32) error { return fmt.Errorf("%w: %d", ErrNoThread, tid) }

// birthOf returns when a live thread started, which tells it from a later one with its id.
func birthOf(tid uint32) (uint64, error) {
	thread, err := procfs.NewProc(int(tid))
	if err != nil {
		return 0, noThread(tid)
	}
	stat, err := thread.Stat()
	if err != nil || stat.State == "Z" || stat.State == "X" {
		return 0, noThread(tid)
	}
	return stat.Starttime, nil
}

func encodeUpdate(u policy.TaskUpdate) senseTaskUpdate {
	var v senseTaskUpdate
	v.GpuUtilization = encodeField(&v, senseUpdateFieldHAS_GPU_UTILIZATION, u.GPUUtilization)
	v.GpuId = encodeField(&v, senseUpdateFieldHAS_GPU_ID, u.GPUID)
	v.IoWaitFraction = toFixed(float64(encodeField(&v, senseUpdateFieldHAS_IO_WAIT_FRACTION, u.IOWaitFraction)))
	v.CpuBurstDurationNs = encodeField(&v, senseUpdateFieldHAS_CPU_BURST_DURATION, u.CPUBurstDurationNs)
	v.LastGpuSyncNs = encodeField(&v, senseUpdateFieldHAS_LAST_GPU_SYNC, u.LastGPUSyncNs)
	v.NcclActive = encodeField(&v, senseUpdateFieldHAS_NCCL_ACTIVE, u.NCCLActive)
	v.FutexWaitCount = encodeField(&v, senseUpdateFieldHAS_FUTEX_WAIT_COUNT, u.FutexWaitCount)
	return v
}

func encodeField[T any](v *senseTaskUpdate, flag senseUpdateField, field *T) (value T) {
	if field != nil {
		v.Present |= uint32(flag)
		value = *field
	}
	return value
}

func decodeUpdate(v senseTaskUpdate) policy.TaskUpdate {
	return policy.TaskUpdate{
		GPUUtilization:     decodeField(v, senseUpdateFieldHAS_GPU_UTILIZATION, v.GpuUtilization),
		GPUID:              decodeField(v, senseUpdateFieldHAS_GPU_ID, v.GpuId),
		IOWaitFraction:     decodeField(v, senseUpdateFieldHAS_IO_WAIT_FRACTION, fromFixed(v.IoWaitFraction)),
		CPUBurstDurationNs: decodeField(v, senseUpdateFieldHAS_CPU_BURST_DURATION, v.CpuBurstDurationNs),
		LastGPUSyncNs:      decodeField(v, senseUpdateFieldHAS_LAST_GPU_SYNC, v.LastGpuSyncNs),
		NCCLActive:         decodeField(v, senseUpdateFieldHAS_NCCL_ACTIVE, v.NcclActive),
		FutexWaitCount:     decodeField(v, senseUpdateFieldHAS_FUTEX_WAIT_COUNT, v.FutexWaitCount),
	}
}

func decodeField[T any](v senseTaskUpdate, flag senseUpdateField, value T) *T {
	if v.Present&uint32(flag) == 0 {
		return nil
	}
	return &value
}
