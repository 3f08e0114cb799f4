/** @file Searching the sorted addresses of a job. */
#pragma once
#include "base/macros.h"

struct addresses {
	const uint64_t *items;
	size_t count;
};

/** The index of the first address that is at least `value`, or the count. */
static inline size_t addresses_from(struct addresses addresses, uint64_t value)
{
	if (!addresses.count)
		return 0;
	/* Without branches: no outcome is more likely than the other. */
	size_t first = 0;
	for (size_t left = addresses.count; left > 1; left -= left / 2)
		first += addresses.items[first + left / 2 - 1] < value ? left / 2 : 0;
	return first + (addresses.items[first] < value);
}

/** Visit the indexes of the addresses in [start, end). */
#define addresses_each(index, addresses, start, end)                                               \
	for (size_t index = addresses_from(addresses, start);                                      \
	     index < (addresses).count && (addresses).items[index] < (end); index++)
