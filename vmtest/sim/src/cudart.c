/* libcudart.so.12: a wrapper, so that libcuda sees one caller for every sync site. */
#include "gpu.h"

/* Recording the result keeps the calls from becoming jumps. */
static volatile int last_error;

int cudaLaunchKernel(void *function, unsigned int grid_x)
{
	return last_error = cuLaunchKernel(function, grid_x, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

int cudaStreamSynchronize(void *stream)
{
	return last_error = cuStreamSynchronize(stream);
}
