package policy

// TaskUpdate is a partial update of one thread's metrics. A nil field changes nothing,
// so the zero value is an empty update.
type TaskUpdate struct {
	GPUUtilization     *uint8   `json:"gpu_utilization"`
	GPUID              *uint32  `json:"gpu_id"`
	IOWaitFraction     *float32 `json:"io_wait_fraction"`
	CPUBurstDurationNs *uint64  `json:"cpu_burst_duration_ns"`
	LastGPUSyncNs      *uint64  `json:"last_gpu_sync_ns"`
	NCCLActive         *bool    `json:"nccl_active"`
	FutexWaitCount     *uint32  `json:"futex_wait_count"`
}

// Merge returns u with every field that next sets replaced.
func (u TaskUpdate) Merge(next TaskUpdate) TaskUpdate {
	return TaskUpdate{
		GPUUtilization:     newest(u.GPUUtilization, next.GPUUtilization),
		GPUID:              newest(u.GPUID, next.GPUID),
		IOWaitFraction:     newest(u.IOWaitFraction, next.IOWaitFraction),
		CPUBurstDurationNs: newest(u.CPUBurstDurationNs, next.CPUBurstDurationNs),
		LastGPUSyncNs:      newest(u.LastGPUSyncNs, next.LastGPUSyncNs),
		NCCLActive:         newest(u.NCCLActive, next.NCCLActive),
		FutexWaitCount:     newest(u.FutexWaitCount, next.FutexWaitCount),
	}
}

func newest[T any](old, next *T) *T {
	if next != nil {
		return next
	}
	return old
}
