/** @file Read a BPF ring in place, one record at a time, so that it can be merged with others. */
#pragma once
#include "abi/records.h"
#include "base/error.h"
#include "base/reader.h"

struct sample_ring {
	int fd;
	size_t size;
	uint64_t *consumer;
	const uint64_t *producer;
	const uint8_t *data; /* mapped twice in a row, so no record wraps */
};

/** A record, in parts. It borrows from the ring. */
struct raw_sample {
	const struct sample_record *record;
	const uint64_t *kernel_frames, *user_frames;
	const struct cold_context *cold; /* with END_COLD */
	struct reader stack_pieces;
};

/** Takes `fd` over, even on failure. */
int sample_ring_open(struct sample_ring *ring, int fd, size_t size, struct wick_error *err);
void sample_ring_close(struct sample_ring *ring);
/** The oldest finished record, or NULL. */
const struct sample_record *sample_ring_peek(struct sample_ring *ring);
/** Set `out` to as many finished records as there are, up to `most`. @return their number. */
size_t sample_ring_preview(const struct sample_ring *ring, const struct sample_record **out,
			   size_t most);
/** Show every finished record that is there now, and leave them there. */
void sample_ring_visit(const struct sample_ring *ring,
		       void (*visit)(const struct sample_record *record, void *context),
		       void *context);
/** Give the space of that record back. */
void sample_ring_pop(struct sample_ring *ring);
struct raw_sample raw_sample_of(const struct sample_record *record);
