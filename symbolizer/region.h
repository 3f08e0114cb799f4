/**
 * @file Parts of files, read through a small cache of blocks. Nothing is mapped: memory stays
 * constant whatever the size of a file, and one that is truncated meanwhile raises no signal.
 */
#pragma once
#include "base/macros.h"

enum {
	PAGER_BLOCK = 4096,
	PAGER_SLOTS = 64
};

/** All zeros is an empty cache. */
struct pager {
	uint8_t *blocks;
	struct pager_slot {
		uint64_t block;
		int fd;
		uint32_t size;
	} slots[PAGER_SLOTS];
	uint64_t work; /**< Grows by about one for each byte that is decoded, and with each read. */
	int error;     /**< The last failure that was the system's, and not the file's. */
};

/** Call before `fd` is closed. */
void pager_forget(struct pager *pager, int fd);
void pager_drop(struct pager *pager);

/** All zeros is an empty region. */
struct region {
	struct pager *pager;
	int fd;
	uint64_t offset, size;
};

/** As much of the given part as lies inside `region`. */
static inline struct region region_slice(struct region region, uint64_t offset, uint64_t size)
{
	offset = MIN(offset, region.size);
	region.offset += offset;
	region.size = MIN(size, region.size - offset);
	return region;
}

static inline struct region region_from(struct region region, uint64_t offset)
{
	return region_slice(region, offset, UINT64_MAX);
}

/** Some bytes at `offset`, valid until the pager's next use. @return how many; 0 at the end. */
size_t region_peek(const struct region *region, uint64_t offset, const uint8_t **bytes);
bool region_read(const struct region *region, uint64_t offset, void *data, size_t size);
/** A little-endian number of at most 8 bytes; 0 outside the region. */
uint64_t region_number(const struct region *region, uint64_t offset, size_t size);
/** Copy as much of a string as fits; "" if it has no end. @return its length. */
size_t region_string(const struct region *region, uint64_t offset, char *text, size_t size);
/** The same, for a string whose neighbours will not be wanted. */
size_t region_lone_string(const struct region *region, uint64_t offset, char *text, size_t size);
/** The whole region on the heap, with a NUL after it. @return 0, -ENOMEM or -EBADMSG. */
int region_load(const struct region *region, uint8_t **out);

/** For data whose length shows only as it is decoded. Failure sticks, and reads then yield 0. */
struct cursor {
	const struct region *region;
	uint64_t offset; /* of the end of `bytes` */
	uint32_t at, size;
	bool failed;
	uint8_t bytes[128];
};

static inline void cursor_start(struct cursor *cursor, const struct region *region, uint64_t offset)
{
	cursor->region = region;
	cursor->offset = offset;
	cursor->at = cursor->size = 0;
	cursor->failed = false;
}

bool cursor_refill(struct cursor *cursor);

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return cursor->at < cursor->size || cursor_refill(cursor) ? cursor->bytes[cursor->at++] : 0;
}

static inline uint64_t cursor_le(struct cursor *cursor, unsigned size)
{
	uint64_t value = 0;
	for (unsigned i = 0; i < size; i++)
		value |= (uint64_t)cursor_u8(cursor) << 8 * i;
	return value;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cursor);
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return value;
}
