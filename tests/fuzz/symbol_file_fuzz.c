/* All the worker's jobs. The input is the program, and every file that it asks for. */
#include <sanitizer/lsan_interface.h>
#include <sys/mman.h>

#include "base/file.h"
#include "symbolizer/objects.h"
#include "symbolizer/worker/job.h"

enum {
	SEED_TEXT = 0x10000 /* where the corpus has its code */
};

static int input_fd = -1;

static int fetch(struct file_host *host, const struct want *want, uint64_t *stamp)
{
	*stamp = 4 * MIB;
	if (want->kind == WANT_SCRATCH)
		return memfd_create("scratch", 0);
	return want->attempt ? -ENOENT : dup(input_fd);
}

static void refuse(struct file_host *host)
{
}

static int check_chunk(struct job *job, const void *chunk, size_t size)
{
	const struct chunk_header *header = chunk;
	const struct chunk_entry *entries = (const struct chunk_entry *)(header + 1);
	size_t records = size - sizeof(*header) - header->entry_count * sizeof(*entries);
	for (size_t i = 0; i < header->entry_count; i++)
		if (entries[i].record != NO_RECORD && entries[i].record >= records)
			abort();
	return 0;
}

static int check_objects(struct job *job, const void *chunk, size_t size)
{
	AUTO(data_objects) struct data_objects objects = { 0 };
	return data_objects_add_chunk(&objects, chunk, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint64_t addresses[32];
	for (size_t i = 0; i < ARRAY_LEN(addresses); i++)
		addresses[i] = SEED_TEXT + 4 * i;
	input_fd = memfd_create("input", 0);
	if (file_write_all(input_fd, data, size) < 0)
		abort();
	/* libdwarf leaks on malformed input, which a worker, being short-lived, can afford. */
	__lsan_disable();
	for (uint32_t stage = 0; stage < STAGE_COUNT; stage++) {
		struct job job = { { fetch, refuse, .scratch_fd = -1 },
				   { .stage = stage, .llvm_names = size % 2 },
				   { addresses, ARRAY_LEN(addresses) },
				   check_chunk };
		job_run(&job, dup(input_fd));
	}
	for (uint32_t subject = SUBJECT_DATA; subject <= SUBJECT_ALL_DATA; subject++) {
		struct job job = { { fetch, refuse, .scratch_fd = -1 },
				   { .stage = STAGE_LINES, .subject = subject },
				   { addresses, ARRAY_LEN(addresses) },
				   check_objects };
		job_run(&job, dup(input_fd));
	}
	__lsan_enable();
	fd_drop(&input_fd);
	return 0;
}
