/*
 * libnccl.so.2: a collective call only enqueues. The proxy thread does the
 * work, in hops that each wait for the previous rank's. One collective may be
 * in flight for each communicator.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "gpu.h"

#define NCCL_SYSTEM_ERROR 2
#define NCCL_INVALID_ARGUMENT 4

#define MAX_RANKS 16
#define NR_HOPS 4
#define HOP_NS (30 * US)

struct ncclComm {
	int rank, nr_ranks;
	atomic_ulong *nr_hops; /* by rank, shared between them */
	atomic_ulong nr_done;
	_Atomic pid_t proxy_tid;

	pthread_mutex_t lock;
	pthread_cond_t posted;
	unsigned long nr_posted;
	u64 data_ready_at;
};

/* Returns when the GPU will have produced the operation's input. */
static u64 wait_for_operation(struct ncclComm *comm)
{
	u64 ready_at;

	pthread_mutex_lock(&comm->lock);
	while (comm->nr_posted == comm->nr_done)
		pthread_cond_wait(&comm->posted, &comm->lock);
	ready_at = comm->data_ready_at;
	pthread_mutex_unlock(&comm->lock);
	return ready_at;
}

static void hop(struct ncclComm *comm)
{
	int previous = (comm->rank + comm->nr_ranks - 1) % comm->nr_ranks;
	unsigned long nr;

	burn(HOP_NS);
	nr = ++comm->nr_hops[comm->rank];
	while (comm->nr_hops[previous] < nr)
		sched_yield();
}

/* Local, as in NVIDIA's build: stripping the library removes the name. */
static void *progress(void *arg) __asm__("_Z17ncclProxyProgressPv");

static void *progress(void *arg)
{
	const char *named = getenv("NCCL_SET_THREAD_NAME");
	struct ncclComm *comm = arg;

	if (named && !strcmp(named, "1"))
		prctl(PR_SET_NAME, "NCCL Progress 0");
	comm->proxy_tid = gettid();

	for (;;) {
		u64 ready_at = wait_for_operation(comm);

		while (now() < ready_at)
			sched_yield();
		for (int i = 0; i < NR_HOPS; i++)
			hop(comm);
		comm->nr_done++;
	}
	return NULL;
}

pid_t sim_proxy_tid(ncclComm_t comm)
{
	return comm->proxy_tid;
}

int ncclGetUniqueId(ncclUniqueId *id)
{
	void *shared = mmap(NULL, MAX_RANKS * sizeof(atomic_ulong), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	memcpy(id->internal, &shared, sizeof(shared));
	return shared == MAP_FAILED ? NCCL_SYSTEM_ERROR : 0;
}

int ncclCommInitRank(ncclComm_t *out, int nr_ranks, ncclUniqueId id, int rank)
{
	struct ncclComm *comm;

	if (nr_ranks > MAX_RANKS || rank < 0 || rank >= nr_ranks)
		return NCCL_INVALID_ARGUMENT;
	comm = calloc(1, sizeof(*comm));
	if (!comm)
		return NCCL_SYSTEM_ERROR;

	comm->rank = rank;
	comm->nr_ranks = nr_ranks;
	memcpy(&comm->nr_hops, id.internal, sizeof(comm->nr_hops));
	pthread_mutex_init(&comm->lock, NULL);
	pthread_cond_init(&comm->posted, NULL);
	*out = comm;
	return 0;
}

int ncclAllReduce(const void *send, void *receive, size_t count, int type, int op, ncclComm_t comm,
		  void *stream)
{
	pthread_t proxy;

	if (!comm->nr_posted && pthread_create(&proxy, NULL, progress, comm))
		return NCCL_SYSTEM_ERROR;

	pthread_mutex_lock(&comm->lock);
	comm->data_ready_at = sim_queue_end();
	sim_hold_queue(&comm->nr_done, ++comm->nr_posted);
	pthread_mutex_unlock(&comm->lock);
	pthread_cond_signal(&comm->posted);
	return 0;
}

#define PROFILING_ALIAS(name) \
	extern __typeof__(name) p##name __attribute__((alias(#name), visibility("default")))

PROFILING_ALIAS(ncclGetUniqueId);
PROFILING_ALIAS(ncclCommInitRank);
PROFILING_ALIAS(ncclAllReduce);
