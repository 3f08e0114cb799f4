/** @file A JIT that runs until it is killed: jit silent|map|dump|huge, in a directory for its dump.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

#define CODE_ADDRESS 0x20000000UL
enum {
	SLOT_SIZE = 64,
	HEAP_SIZE = 64 << 10,
	HUGE_LINES = 5000000
};

/* Build a frame, count the argument down, and return. */
#if defined(__x86_64__)
static const uint8_t code[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#define LOOP_OFFSET 4
#else
static const uint32_t code[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400,
				 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#define LOOP_OFFSET 8
#endif

static uint64_t slot(int index)
{
	return CODE_ADDRESS + (uint64_t)index * SLOT_SIZE;
}

static inline __attribute__((always_inline)) void run(uint64_t address)
{
	FOR_CPU_MS(10)
		((void (*)(long))address)(10L * ROUNDS);
}

FRAME static void run_even(uint64_t address)
{
	run(address);
}

FRAME static void run_odd(uint64_t address)
{
	run(address);
}

static FILE *create(const char *prefix, const char *suffix)
{
	char path[64];
	snprintf(path, sizeof(path), "%s-%d.%s", prefix, getpid(), suffix);
	FILE *file = fopen(path, "w+");
	REQUIRE(file);
	return file;
}

static void put_record(FILE *dump, uint32_t id, const void *body, size_t size)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	const uint64_t head[] = { id | (16 + size) << 32,
				  now.tv_sec * 1000000000ULL + now.tv_nsec };
	fwrite(head, sizeof(head), 1, dump);
	fwrite(body, size, 1, dump);
}

static FILE *create_dump(void)
{
	FILE *dump = create("jit", "dump");
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 0, 0, getpid() };
	fwrite(header, sizeof(header), 1, dump);
	REQUIRE(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED);
	return dump;
}

/* Odd code is made elsewhere, and then moves over the even. */
static void dump_code(FILE *dump, const char *name, int number)
{
	uint64_t address = slot(number % 2);
	const struct __attribute__((packed)) {
		uint64_t address, count, first;
		uint32_t first_line[2];
		char file[8];
		uint64_t second;
		uint32_t second_line[2];
		char same_file[2];
	} lines = { address,	    2,	   address, { 1 }, "toy.src", address + LOOP_OFFSET,
		    { 2 + number }, "\xff" };
	put_record(dump, 2, &lines, sizeof(lines));
	struct {
		uint64_t ids, vma, address, size, index;
		char name_and_code[64];
	} load = { 0, address, address, sizeof(code), number };
	size_t size = snprintf(load.name_and_code, 32, "%s", name) + 1;
	memcpy(load.name_and_code + size, code, sizeof(code));
	put_record(dump, 0, &load, sizeof(load) - sizeof(load.name_and_code) + size + sizeof(code));
	const uint64_t move[] = { 0, slot(0), address, slot(0), sizeof(code), number };
	if (number % 2)
		put_record(dump, 1, move, sizeof(move));
}

/* A tenth of the lines reuse the address of the second slot. */
static void write_huge_map(void)
{
	FILE *map = create("/tmp/perf", "map");
	fprintf(map, "%lx 40 oldest\n", slot(0));
	for (int i = 0; i < HUGE_LINES; i++)
		fprintf(map, "%lx 40 f\n", slot(i % 10 ? i + 2 : 1));
	fprintf(map, "%lx 40 newest\n", slot(1));
	fclose(map);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	char *heap = mmap((void *)CODE_ADDRESS, HEAP_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	REQUIRE(heap != MAP_FAILED);
	memcpy(heap, code, sizeof(code));
	memcpy(heap + SLOT_SIZE, code, sizeof(code));
	__builtin___clear_cache(heap, heap + HEAP_SIZE);
	FILE *map = strcmp(argv[1], "map") == 0 ? create("/tmp/perf", "map") : NULL;
	FILE *dump = strcmp(argv[1], "dump") == 0 ? create_dump() : NULL;
	if (strcmp(argv[1], "huge") == 0)
		write_huge_map();
	puts("ready");
	for (int number = 0;; number++) {
		char name[32];
		snprintf(name, sizeof(name), "%s %d", number % 2 ? "odd" : "even", number);
		if (map)
			fprintf(map, "%lx %zx %s\n", slot(0), sizeof(code), name);
		if (dump)
			dump_code(dump, name, number);
		fflush(NULL);
		(number % 2 ? run_odd : run_even)(slot(map || dump ? 0 : number % 2));
	}
}
