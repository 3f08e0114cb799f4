/**
 * @file traces [LIBRARY] MS: two threads change spans every millisecond; with FORK set, in a child.
 * In serve_N() the ids end in the byte N + 1, the endpoint is /N and the tenant is tenant-N.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

#include "tests/workloads/traces/writer.h"
#include "tests/workloads/workload.h"

#ifdef LOADS_WRITER
static void *library;
#define WRITER(name) ((__typeof__(name) *)dlsym(library, #name))
#else
#define WRITER(name) name
#endif

#define DEFINE_WORK(name)                                                                          \
	static FRAME void name(void)                                                               \
	{                                                                                          \
		for (int64_t end_ns = cpu_time_ns() + 1000000; cpu_time_ns() < end_ns;)            \
			SPIN(ROUNDS / 20)                                                          \
				;                                                                  \
	}
DEFINE_WORK(serve_0)
DEFINE_WORK(serve_1)
DEFINE_WORK(between_spans)

static long length_ms;

static void *serve(void *unused)
{
	uint32_t request = (uint32_t)gettid() << 16;
	FOR_CPU_MS(length_ms) {
		for (int i = 0; i < 2; i++) {
			uint8_t trace[16] = { 0xab }, span[8] = { 0xcd }, root[8] = { 0xef };
			request++;
			memcpy(trace + 1, &request, sizeof(request));
			memcpy(root + 1, &request, sizeof(request));
			trace[15] = span[7] = root[7] = i + 1;
			WRITER(writer_enter)
			(trace, span, root, i ? "/1" : "/0", i ? "tenant-1" : "tenant-0");
			(i ? serve_1 : serve_0)();
		}
		WRITER(writer_leave)();
		between_spans();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	length_ms = aside_parse_ms(argc, argv);
#ifdef LOADS_WRITER
	REQUIRE((library = dlopen(argv[1], RTLD_LAZY)));
#endif
	WRITER(writer_publish)("checkout");
	pid_t child = getenv("FORK") ? fork() : 0;
	if (child)
		return waitpid(child, NULL, 0) != child;
	/* Gives wick that many milliseconds to meet the process. */
	if (getenv("WORKLOAD_WARM_UP")) {
		long wanted_ms = length_ms;
		length_ms = 12;
		serve(NULL);
		length_ms = wanted_ms;
		usleep(atoi(getenv("WORKLOAD_WARM_UP")) * 1000);
	}
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, serve, NULL) == 0);
	serve(NULL);
	return pthread_join(thread, NULL);
}
