/* data [forever|locked]: touches one of each kind of data, or hot_table over and over. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

enum {
	STEP = 64 << 10, /* the largest page */
	PAGES = 8,
	/* More than one fault can map, where pages are 4 KiB. */
	APART = 2 * (2 << 20) + 2 * STEP,
};
#define OWN_PAGES __attribute__((aligned(STEP), used))
#define ONE_PAGE __attribute__((section(".bss.one_page"), used))

/* Compilers lay these out in this order, or in its reverse. */
OWN_PAGES char hot_table[PAGES * STEP];
OWN_PAGES char gap_below[APART];
OWN_PAGES char cold_table[STEP];
OWN_PAGES char gap_above[APART];
/* Both are used, but the second's page is there by then. */
ONE_PAGE char touched_first[16], never_faults[16];
OWN_PAGES int hot_settings[STEP / sizeof(int)] = { 1 };

static FRAME void touch(volatile char *bytes, size_t pages)
{
	for (size_t i = 0; i < pages; i++)
		bytes[i * STEP] = 1;
}

static FRAME void use_globals(void)
{
	static OWN_PAGES char local_counts[STEP];
	touch(hot_table, PAGES);
	touch(touched_first, 1);
	touch(never_faults, 1);
	touch((char *)hot_settings, 1);
	touch(local_counts, 1);
	KEEP_FRAME();
}

static void unmap_page(const void *address)
{
	uintptr_t page = getpagesize();
	madvise((void *)((uintptr_t)address & -page), page,
		MADV_DONTNEED); /* unless it is locked */
}

static FRAME void use_literal(void)
{
	const volatile char *text = "a literal that is read\n";
	unmap_page((const char *)text + 2);
	(void)text[2];
	KEEP_FRAME();
}

static FRAME void use_heap(void)
{
	char *bytes = malloc((PAGES + 1) * STEP);
	REQUIRE(bytes);
	touch(bytes + STEP, PAGES);
	free(bytes);
	KEEP_FRAME();
}

static FRAME void *use_stack(void *unused)
{
	char bytes[PAGES * STEP];
	touch(bytes, PAGES);
	KEEP_FRAME();
	return NULL;
}

/* Its own program, as a plain file: the same bytes, but no variables. */
static FRAME void use_file(void)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	char *bytes = mmap(NULL, STEP, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	REQUIRE(bytes != MAP_FAILED);
	touch(bytes, 1);
	KEEP_FRAME();
}

static FRAME void keep_faulting(void)
{
	for (;;) {
		REQUIRE(madvise(hot_table, sizeof(hot_table), MADV_DONTNEED) == 0);
		touch(hot_table, PAGES);
	}
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "forever"))
		keep_faulting();
	if (argc > 1)
		REQUIRE(mlockall(MCL_CURRENT) == 0);
	use_globals();
	use_literal();
	use_heap();
	use_stack(NULL);
	use_file();
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, use_stack, NULL) == 0);
	return pthread_join(thread, NULL);
}
