/**
 * @file The executable mappings of a process. Forked processes share one until either changes it.
 * The kernel reports no unmapping, so a mapping stays until another takes its place.
 */
#pragma once
#include "base/vec.h"
#include "userspace/process/mapping.h"

/** Twice what the kernel allows by default. */
enum {
	ADDRESS_SPACE_MAX_MAPPINGS = 128 << 10
};

struct address_space {
	VEC(struct mapping) mappings; /* highest first: the kernel hands out addresses downwards */
	uint64_t serial;	    /* of its newest mapping, so it changes whenever its files do */
	uint64_t program_address;   /* somewhere in the main program's code, or 0 */
	struct address_space *data; /* the mappings that are not code, if those are kept */
	uint32_t references;
	uint32_t front_room; /* free places in the same block, before the first mapping */
	uint32_t shift_debt; /* see can_shift() */
};

struct address_space *address_space_new(void);
/** Drop one reference. NULL is fine. */
void address_space_free(struct address_space *space);
DEFINE_DROP(address_space)

/**
 * Add `mapping` in place of whatever it covers. `*owner` is copied first if it is shared.
 * @return 0; -ENOMEM; -E2BIG if there are too many, or they keep coming in the worst order.
 */
int address_space_map(struct address_space **owner, const struct mapping *mapping);
/** The highest mapping that reaches into the range. Valid until the next address_space_map(). */
struct mapping *address_space_overlap(const struct address_space *space, uint64_t start,
				      uint64_t end);

static inline struct mapping *address_space_find(const struct address_space *space,
						 uint64_t address)
{
	return address_space_overlap(space, address, address + 1);
}

static inline size_t address_space_bytes(const struct address_space *space)
{
	size_t bytes = 0;
	for (size_t sharers = 1; space; space = space->data) {
		sharers *= space->references;
		bytes += (sizeof(*space) + vec_bytes(&space->mappings) +
			  space->front_room * sizeof(struct mapping)) /
			 sharers;
	}
	return bytes;
}
