/** @file What the two halves of `--alloc` share. */
#pragma once
#include "notes.h"

enum {
	NOTE_ALLOC = NOTE_SOURCE + 8,
	MAX_LIVE_BLOCKS = 32768,
	MAX_ALLOC_INTERVAL = 128 << 20,
};

/** A sample's `detail`. */
enum alloc_detail {
	ALLOC_IS_MAPPING = 1,
	ALLOC_IS_PARTIAL = 2, /* its process has been left alone for a while */
	ALLOC_NO_ROOM = 4,    /* in the map of live blocks */
};

/** The sample's `period` is the size. */
struct alloc_note {
	struct note note;
	uint32_t interval;
	uint64_t key; /* in the map of live blocks; 0 if it is not there */
};

struct live_block {
	uint64_t time_ns; /* of its sample */
	uint64_t pid;
};

/** One for each probed process. BPF leaves the others alone. */
struct alloc_gate {
	int64_t credit; /* calls that it may still make */
	uint8_t is_open, has_returns, is_partial;
	uint8_t unused[5];
};

#define ALLOC_CERTAIN (1ULL << 32)

/**
 * 1 - exp(-size / interval), out of ALLOC_CERTAIN: the chance that a Poisson process with a point
 * every `interval` bytes has one in the block. Both halves use this, so its rounding is no bias.
 */
ABI_INLINE uint64_t alloc_chance(uint64_t size, uint64_t interval)
{
	enum {
		HALVINGS = 6
	};
	if (size >= 16 * interval)
		return ALLOC_CERTAIN;
	uint64_t x = (size << 32) / interval;
	if (x < ALLOC_CERTAIN >> HALVINGS)
		return x - (x * x >> 33);
	x >>= HALVINGS;
	uint64_t chance = x - (x * x >> 33);
	for (int i = 0; i < HALVINGS; i++)
		chance = 2 * chance - (chance * chance >> 32);
	return chance;
}
