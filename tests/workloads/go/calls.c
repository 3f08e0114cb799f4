#include "calls.h"

#include <pthread.h>
#include <stddef.h>

#define FRAME __attribute__((noinline))

void callback(int depth);

static volatile int sink;

static FRAME void c_spin(void)
{
	for (int i = 0; i < 100000; i++)
		sink = i;
}

FRAME void c_outer(void)
{
	c_spin();
	sink++;
}

/* The allocation makes its frame depend on FP, which Go has to hand back. */
FRAME void c_call_back(int depth)
{
	volatile char *bytes = __builtin_alloca((sink & 15) + 1);
	callback(depth);
	bytes[0] = 0;
}

static void *c_thread(void *unused)
{
	for (int i = 0; i < 20; i++)
		c_call_back(0);
	return NULL;
}

void c_run_thread(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, c_thread, NULL) == 0)
		pthread_join(thread, NULL);
}
