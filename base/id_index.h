/**
 * @file A hash index over an array that the caller keeps: 8 bytes a slot, no copy of the keys.
 * All zeros is an empty index. Ids are not 0.
 *
 *	id_index_each(id, &index, hash)
 *		if (equal(&items[id], wanted))
 *			return id;
 */
#pragma once
#include "base/macros.h"

struct id_index {
	struct id_slot {
		uint32_t hash, id;
	} * slots;
	uint32_t capacity, count;
};

/** Visit the ids that were added with `hash`, and a few others. */
#define id_index_each(id, index, hash)                                                             \
	for (uint32_t at_ = (uint32_t)(hash), id; (id = id_index_next(index, hash, &at_));)

static inline uint32_t id_index_next(const struct id_index *index, uint32_t hash, uint32_t *at)
{
	while (index->count) {
		struct id_slot slot = index->slots[(*at)++ & (index->capacity - 1)];
		if (!slot.id || slot.hash == hash)
			return slot.id;
	}
	return 0;
}

static inline void id_index_prefetch(const struct id_index *index, uint32_t hash)
{
	if (index->count)
		__builtin_prefetch(&index->slots[hash & (index->capacity - 1)]);
}

/** @return 0 or -ENOMEM, with the index unchanged. */
int id_index_add(struct id_index *index, uint32_t hash, uint32_t id);
/** Release the slots and leave the index empty. */
void id_index_drop(struct id_index *index);

static inline size_t id_index_bytes(const struct id_index *index)
{
	return index->capacity * sizeof(*index->slots);
}
