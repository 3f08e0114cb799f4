/**
 * @file The sampled allocations that have not been freed. BPF's map says which those are, so no
 * release can be lost on the way; this table has their stacks.
 */
#pragma once
#include "abi/alloc.h"
#include "userspace/capture/carry.h"

struct block {
	uint64_t key, size;
	int64_t time_ns;
	struct place place;
	uint32_t pid, interval; /* by which it counts as sampled */
};

struct live_blocks {
	int map_fd;
	const struct processes *processes;
	bool keeps_ended;	     /* what a process held when it ended stays in the table */
	volatile uint32_t *interval; /* BPF's: it grows while the table is too full */
	uint32_t least_interval;
	VEC(struct block) blocks;
};

/** The objects and bytes that a sampled block stands for. `luck` is random, for the rounding. */
struct estimate {
	int64_t objects, bytes;
} block_estimate(uint64_t size, uint32_t interval, uint64_t luck);

/** @return false if there is no room. */
bool live_blocks_add(struct live_blocks *live, struct block block);
/** Add what is live now to the window that ends, and take it along to the next. */
void live_blocks_report(struct live_blocks *live, struct carrier *carrier);
/** Count all of a process's blocks as freed. Any thread may call this. */
void live_blocks_forget(int map_fd, uint32_t pid);
