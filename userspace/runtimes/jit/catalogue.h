/**
 * @file Find what a growing perf map or jitdump said about an address at some moment, in bounded
 * memory and time. Only a filter of each block's addresses is kept; the file holds the rest.
 */
#pragma once
#include "base/map.h"
#include "base/vec.h"
#include "userspace/runtimes/jit/formats.h"

struct jit_block {
	uint64_t low, high; /* its code lies between these */
	uint64_t first;	    /* in a dump: where to start reading */
	bool is_known;	    /* a map's blocks are read when they are first needed, newest first */
	uint64_t pages[16];
};

/** All zeros but `file` is empty. In a dump, `end` starts at the first record. */
struct catalogue {
	struct jit_file file;
	uint64_t end;	/* of the entries that it has */
	bool is_behind; /* a dump goes on past that */
	uint64_t last_time_ns;
	unsigned doublings; /* of the size of a block */
	VEC(struct jit_block) blocks;
	struct map recent; /* by page, a list of answers */
	size_t answer_count;
	/** The last replaced code that was found. The next samples are likely to be in it too. */
	struct jit_past {
		uint64_t low, high;
		struct jit_entry entry, successor;
	} past;
};

/** A moment is a map's size or a dump's time. With this one, only one name ever is an answer. */
#define MOMENT_UNKNOWN 0

/** Add to the credit for the time that has passed. */
void catalogue_earn(struct catalogue *catalogue, int64_t passed_ns);
/** Take in what has been appended. */
void catalogue_grow(struct catalogue *catalogue, uint64_t size);
/** @return false if nothing is there, it is in doubt, or the credit has run out. */
bool catalogue_find(struct catalogue *catalogue, uint64_t address, uint64_t moment,
		    struct jit_entry *out);
/** `entry` is what catalogue_find() gave for `address`. */
bool catalogue_describe(struct catalogue *catalogue, struct jit_entry entry, uint64_t address,
			struct jit_source *out);
size_t catalogue_bytes(const struct catalogue *catalogue);
/** Forget everything but `file`. */
void catalogue_clear(struct catalogue *catalogue);
