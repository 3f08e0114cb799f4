/* A library with an allocator of its own, which hands out one block again and again. */
#include "tests/workloads/workload.h"

static char block[1 << 20];
static volatile size_t last_size;

FRAME void *malloc(size_t size)
{
	last_size = size;
	return size <= sizeof(block) ? block : NULL;
}

FRAME void free(void *ptr)
{
	last_size = 0;
}
