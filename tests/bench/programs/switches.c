/** @file switches COUNT: two threads on one CPU pass a byte to and fro. Prints ns a switch. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int ping[2], pong[2];

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *answer(void *unused)
{
	for (char byte; read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1;)
		;
	return NULL;
}

int main(int argc, char **argv)
{
	long count = argc == 2 ? atol(argv[1]) : 0;
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	pthread_t thread;
	if (count <= 0 || sched_setaffinity(0, sizeof(one), &one) || pipe(ping) || pipe(pong) ||
	    pthread_create(&thread, NULL, answer, NULL))
		return EXIT_FAILURE;
	char byte = 0;
	double start_ns = now_ns();
	for (long done = 0; done < count; done += 2)
		if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1)
			return EXIT_FAILURE;
	printf("%f\n", (now_ns() - start_ns) / (double)count);
	return 0;
}
