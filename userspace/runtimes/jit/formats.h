/** @file Read perf maps and jitdump files, a part at a time. */
#pragma once
#include "base/macros.h"

struct jit_file {
	int fd;
	bool is_dump;
	uint32_t line_bias; /* of the addresses in a dump's line tables */
	int64_t credit;	    /* bytes that may be read; every read takes from it */
};

/** One line or record that places code. */
struct jit_entry {
	uint64_t start, end;
	uint64_t offset;     /* in the file */
	uint64_t first;	     /* of its line table, which comes before it; or `offset` */
	uint64_t time_ns;    /* only in a dump */
	uint64_t moved_from; /* or 0 */
};

struct jit_visitor {
	void (*visit)(const struct jit_entry *entry, void *context);
	void *context;
};

struct jit_source {
	char function[1024], file[1024];
	int32_t line;
};

/** Visit the lines that start in the range. */
void perf_map_scan(struct jit_file *file, uint64_t from, uint64_t to,
		   const struct jit_visitor *visitor);
/** Where the last whole line of the first `size` bytes ends; 0 if none ends near there. */
uint64_t perf_map_end(struct jit_file *file, uint64_t size);
bool perf_map_describe(struct jit_file *file, const struct jit_entry *entry,
		       struct jit_source *out);

/** Check that it was written by process `pid`. @return where its first record is, or 0. */
uint64_t jitdump_begin(struct jit_file *file, uint32_t pid);
/**
 * Visit the entries that start before `to` and end by `size`, from the record at `from`, until the
 * credit is at `least_credit`. @return where to go on.
 */
uint64_t jitdump_scan(struct jit_file *file, uint64_t from, uint64_t to, uint64_t size,
		      int64_t least_credit, const struct jit_visitor *visitor);
/** `entry` is one that loads code, and `address` is in that. */
bool jitdump_describe(struct jit_file *file, const struct jit_entry *entry, uint64_t address,
		      struct jit_source *out);

/** @return how many bytes there were. */
static inline size_t jit_read(struct jit_file *file, void *data, size_t size, uint64_t offset)
{
	enum {
		COST_OF_A_CALL = 1024
	};
	ssize_t got = pread(file->fd, data, size, (off_t)offset);
	file->credit -= COST_OF_A_CALL + MAX(got, 0);
	return MAX(got, 0);
}
