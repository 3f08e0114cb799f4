/* `calls KIND COUNT` makes that many calls, and prints the CPU nanoseconds that one took. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void *volatile block;

__attribute__((noinline)) static void function(void)
{
	block = NULL;
}

static void system_call(void)
{
	syscall(SYS_getppid);
}

/* Each call is one of malloc or one of free. */
static void allocator(void)
{
	if (block)
		free(block);
	block = block ? NULL : malloc(256);
}

static double cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return EXIT_FAILURE;
	void (*volatile call)(void) = !strcmp(argv[1], "allocator") ? allocator
				      : !strcmp(argv[1], "syscall") ? system_call
								    : function;
	long count = atol(argv[2]);
	/* Long enough for wick to have met this process, as it has a service. */
	for (int round = 0; round < 30; round++, usleep(50000))
		for (int i = 0; i < 100; i++)
			call();
	double start_ns = cpu_ns();
	for (long i = 0; i < count; i++)
		call();
	printf("%f\n", (cpu_ns() - start_ns) / (double)count);
	return EXIT_SUCCESS;
}
