/** @file One job inside the worker: a file, some addresses, and the answers that go back. */
#pragma once
#include "base/map.h"
#include "base/vec.h"
#include "symbolizer/addresses.h"
#include "symbolizer/elf/file.h"
#include "symbolizer/symbolizer.h"

struct job {
	struct file_host host;
	struct job_request request;
	struct addresses addresses;
	int (*send_chunk)(struct job *job, const void *chunk, size_t size);

	/* The chunk that is being filled. Failure to grow it sticks, and shows when it is sent. */
	uint64_t file_flags;
	VEC(struct chunk_entry) entries;
	VEC(uint8_t) records;
	struct map strings;
	bool out_of_memory;
};

/** Takes `fd`, which is -1 if only the request's build id is known. Frees what the job holds. */
int job_run(struct job *job, int fd);

/** Strings are shared within a chunk, and valid until it is sent. "" is NO_RECORD. */
uint32_t job_add_path(struct job *job, const char *path);
uint32_t job_add_name(struct job *job, const char *name, enum demangle_style style);
void job_add_entry(struct job *job, struct chunk_entry entry);
/** Here a frame's `name` and `file` are what the calls above returned. */
void job_add_frames(struct job *job, uint64_t address, const struct chunk_frame *frames,
		    size_t count);
void job_add_object(struct job *job, uint64_t address, const struct chunk_object *object);

static inline bool job_chunk_is_full(const struct job *job)
{
	return job->records.count >= 384 * KIB;
}

int job_send_chunk(struct job *job);
