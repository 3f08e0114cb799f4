/** @file A hash table from 64-bit keys to numbers or pointers other than 0. All zeros is empty. */
#pragma once
#include "base/hash.h"

struct map {
	struct map_slot {
		uint64_t key;
		union {
			uint64_t value;
			void *pointer;
		};
	} * slots;
	size_t capacity, count;
};

/** Visit every entry. The body must not add or remove any. */
#define map_each(slot, map)                                                                        \
	for (struct map_slot *slot = map_next(map, 0); slot;                                       \
	     slot = map_next(map, slot - (map)->slots + 1))

static inline struct map_slot *map_next(const struct map *map, size_t from)
{
	for (; from < map->capacity; from++)
		if (map->slots[from].value)
			return &map->slots[from];
	return NULL;
}

/** Where `key` is or would go. The map must have slots. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
	for (size_t at = hash_word(0, key);; at++) {
		struct map_slot *slot = &map->slots[at & (map->capacity - 1)];
		if (!slot->value || slot->key == key)
			return slot;
	}
}

static inline void map_prefetch(const struct map *map, uint64_t key)
{
	if (map->count)
		__builtin_prefetch(&map->slots[hash_word(0, key) & (map->capacity - 1)]);
}

/** The value of `key`, or 0. */
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
	return map->count ? map_probe(map, key)->value : 0;
}

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
	return (void *)map_get(map, key);
}

/** Add or replace. @return 0 or -ENOMEM, with the map unchanged. */
int map_put(struct map *map, uint64_t key, uint64_t value);

static inline int map_put_pointer(struct map *map, uint64_t key, void *pointer)
{
	return map_put(map, key, (uintptr_t)pointer);
}

void map_remove(struct map *map, uint64_t key);
/** Remove the entries for which `expire` says true. It may see a kept entry twice. */
void map_sweep(struct map *map, bool (*expire)(struct map_slot *slot, void *context),
	       void *context);
/** Release the slots and leave the map empty. */
void map_drop(struct map *map);

static inline size_t map_bytes(const struct map *map)
{
	return map->capacity * sizeof(*map->slots);
}
