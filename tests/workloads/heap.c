/* Known allocations and known hits of probes. `heap MODE COUNT` says "ready" and reads a line. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

enum {
	BLOCK = 4000,
	LARGE = 1 << 20,
	THREADS = 4,
};

static void *volatile kept;

static void wait_for_line(const char *news)
{
	dprintf(STDOUT_FILENO, "%s\n", news);
	for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;)
		;
}

#define ALLOCATOR(name, ...)                                                                       \
	static FRAME void name(void)                                                               \
	{                                                                                          \
		__VA_ARGS__;                                                                       \
		KEEP_FRAME();                                                                      \
	}

ALLOCATOR(leak_block, kept = malloc(BLOCK))
ALLOCATOR(churn_block, kept = malloc(2 * BLOCK), free(kept))
ALLOCATOR(leak_small, kept = malloc(100))

/* The leak is not what allocates most. */
static FRAME void leak(long count)
{
	for (long i = 0; i < count; i++) {
		leak_block();
		churn_block();
		leak_small();
	}
	KEEP_FRAME();
}

static void *map(int protection)
{
	return mmap(NULL, LARGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

ALLOCATOR(by_malloc, kept = malloc(LARGE))
ALLOCATOR(by_calloc, kept = calloc(LARGE / 16, 16))
ALLOCATOR(by_realloc, kept = realloc(NULL, LARGE / 2), kept = realloc(kept, LARGE))
ALLOCATOR(by_aligned_alloc, kept = aligned_alloc(64, LARGE))
ALLOCATOR(by_posix_memalign, REQUIRE(!posix_memalign((void **)&kept, 64, LARGE)))
ALLOCATOR(by_mmap, kept = map(PROT_WRITE))
ALLOCATOR(by_munmap, munmap(map(PROT_WRITE), LARGE))
ALLOCATOR(by_reserving, kept = map(PROT_NONE))
ALLOCATOR(by_failing, REQUIRE(!(kept = malloc(SIZE_MAX / 4))))

static FRAME void family(long count)
{
	for (long i = 0; i < count; i++) {
		by_malloc();
		by_calloc();
		by_realloc();
		by_aligned_alloc();
		by_posix_memalign();
		by_mmap();
		by_munmap();
		by_reserving();
		by_failing();
	}
	KEEP_FRAME();
}

/* Whichever operator new the process has. */
static FRAME void by_new(long count)
{
	void *(*operator_new)(size_t) = dlsym(RTLD_DEFAULT, "_Znwm");
	REQUIRE(operator_new);
	for (long i = 0; i < count; i++)
		kept = operator_new(LARGE);
}

static FRAME void hold_then_free(long count)
{
	void **blocks = calloc(count, sizeof(*blocks));
	REQUIRE(blocks);
	for (long i = 0; i < count; i++) {
		by_malloc();
		blocks[i] = kept;
	}
	wait_for_line("holding");
	for (long i = 0; i < count / 2; i++)
		free(blocks[i]);
	wait_for_line("halved");
	kept = blocks;
}

static bool malloc_has_breakpoint(void)
{
	uint32_t code = *(volatile uint32_t *)dlsym(RTLD_DEFAULT, "malloc");
	return (uint8_t)code == 0xcc || code == 0xd42000a0; /* x86_64's and aarch64's */
}

static FRAME void look_at_malloc(long unused)
{
	puts(malloc_has_breakpoint() ? "probed" : "untouched");
}

static FRAME void trickle(void *(*allocate)(size_t), void (*release)(void *))
{
	for (;; usleep(20000)) {
		release(kept = allocate(LARGE));
		by_munmap();
	}
}

/* What it holds at first is freed while it is too fast to be probed. */
static FRAME void rush(long count)
{
	by_malloc();
	void *early = kept;
	while (malloc_has_breakpoint())
		churn_block();
	free(early);
	dprintf(STDOUT_FILENO, "left alone\n");
	trickle(malloc, free);
}

static FRAME void churn(long ms)
{
	FOR_CPU_MS(ms)
		for (int i = 0; i < 1000; i++)
			churn_block();
	KEEP_FRAME();
}

/* A child, and a library that only the child loads. */
static FRAME void in_child(long count)
{
	if (fork()) {
		wait(NULL);
		return;
	}
	sleep(1);
	void *library = dlopen(getenv("HEAP_LIBRARY"), RTLD_NOW);
	REQUIRE(library);
	trickle(dlsym(library, "malloc"), dlsym(library, "free"));
}

#ifdef LOOKS_LIKE_GO
__attribute__((section(".go.buildinfo"), used)) static char go_mark[32];
#endif

/* As <sys/sdt.h> lays a probe out. Neither musl nor a cross build has that header. */
#define USDT(provider, name, semaphore)                                                            \
	__asm__ volatile(                                                                          \
		"1: nop\n.pushsection .note.stapsdt, \"\", \"note\"\n.balign 4\n"                  \
		".4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n2: .8byte 1b, 0, " #semaphore "\n"      \
		".asciz \"" #provider "\", \"" #name "\", \"\"\n3: .balign 4\n.popsection")

__attribute__((section(".probes"))) volatile unsigned short guarded_semaphore;

static FRAME void probed(void)
{
	USDT(heap, plain, 0);
	if (guarded_semaphore)
		USDT(heap, guarded, guarded_semaphore);
	syscall(SYS_getppid);
	USDT(heap, plain, 0);
}

static FRAME void *hit_in_thread(void *count)
{
	for (long i = 0; i < (long)count; i++)
		probed();
	return NULL;
}

static FRAME void hits(long count)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, hit_in_thread,
					(void *)(count / THREADS)));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		MODE(leak),  MODE(family),   MODE(by_new),	   MODE(hold_then_free), MODE(rush),
		MODE(churn), MODE(in_child), MODE(look_at_malloc), MODE(hits),		 { 0 }
	};
	const struct mode *mode = aside_find_mode(modes, argc, argv);
	wait_for_line("ready");
	mode->run(aside_parse_ms(argc, argv));
	return 0;
}
