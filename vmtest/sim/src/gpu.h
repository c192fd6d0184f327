/* What the simulated libraries export. Names outside sim_ are NVIDIA's. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <sys/types.h>

#include "clock.h"

#pragma GCC visibility push(default)

enum {
	CU_CTX_SCHED_SPIN = 1,
	CU_CTX_SCHED_YIELD = 2,
	CU_CTX_SCHED_BLOCKING_SYNC = 4,
};

int cuInit(unsigned int flags);
int cuCtxSetFlags(unsigned int flags);
/* A kernel runs for one nanosecond for each block of @grid_x. */
int cuLaunchKernel(void *function, unsigned int grid_x, unsigned int grid_y, unsigned int grid_z,
		   unsigned int block_x, unsigned int block_y, unsigned int block_z,
		   unsigned int shared_bytes, void *stream, void **params, void **extra);
int cuStreamSynchronize(void *stream);

/* When the work queued so far will be done. */
u64 sim_queue_end(void);
/* Keep syncs from returning until *@counter reaches @value. */
void sim_hold_queue(const atomic_ulong *counter, unsigned long value);

int cudaLaunchKernel(void *function, unsigned int grid_x);
int cudaStreamSynchronize(void *stream);

typedef struct {
	char internal[128];
} ncclUniqueId;
typedef struct ncclComm *ncclComm_t;

/* The id is good in this process and in those that it forks afterwards. */
int ncclGetUniqueId(ncclUniqueId *id);
int ncclCommInitRank(ncclComm_t *comm, int nr_ranks, ncclUniqueId id, int rank);
int ncclAllReduce(const void *send, void *receive, size_t count, int type, int op, ncclComm_t comm,
		  void *stream);

/* The proxy's thread id, or 0 until it has run. */
pid_t sim_proxy_tid(ncclComm_t comm);

#pragma GCC visibility pop
