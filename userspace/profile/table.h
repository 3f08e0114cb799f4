/**
 * @file Interned records of one size, without padding. Record 0 is all zeros.
 * Records may be appended or changed without the index, which catches up at the next look-up.
 */
#pragma once
#include <wick/profile.h>

#include "base/hash.h"
#include "base/id_index.h"
#include "base/vec.h"

struct table {
	void *items;
	size_t count, capacity;
	struct id_index index;
	size_t indexed; /* records below this id have been seen by the index */
};

#define TABLE(type)                                                                                \
	union {                                                                                    \
		struct table table;                                                                \
		struct {                                                                           \
			type *items;                                                               \
			size_t count, capacity;                                                    \
		};                                                                                 \
	}

/** Add a record even if there is an equal one. @return its id, or -ENOMEM. */
#define table_append(typed, ...) table_append_sized(&(typed)->table, __VA_ARGS__, TABLE_ITEM(typed))
/** @return the id of an equal record, which is added if there is none; or -ENOMEM. */
#define table_intern(typed, ...) table_intern_sized(&(typed)->table, __VA_ARGS__, TABLE_ITEM(typed))
#define TABLE_ITEM(typed) sizeof(*(typed)->items)

/** Forget the index: to release its memory, or because records have changed. */
static inline void table_unindex(struct table *table)
{
	id_index_drop(&table->index);
	table->indexed = 0;
}

static inline wick_id table_append_sized(struct table *table, const void *record, size_t size)
{
	if (table->count == table->capacity &&
	    (table->count == INT32_MAX ||
	     vec_grow(&table->items, &table->capacity, table->count, 1, size) < 0))
		return -ENOMEM;
	memcpy((char *)table->items + table->count * size, record, size);
	return (wick_id)table->count++;
}

static inline uint32_t table_hash(const void *record, size_t size)
{
	uint64_t hash = 0, word;
	for (size_t at = 0; at < size; at += sizeof(word)) {
		memcpy(&word, (const char *)record + at, sizeof(word));
		hash = hash_word(hash, word);
	}
	return hash;
}

static inline wick_id table_find(const struct table *table, const void *record, size_t size,
				 uint32_t hash)
{
	id_index_each(id, &table->index, hash)
		if (!memcmp((char *)table->items + id * size, record, size))
			return (wick_id)id;
	return 0;
}

/** Start to fetch the first thing that interning `record` will read. */
#define table_prefetch(typed, ...)                                                                 \
	id_index_prefetch(&(typed)->table.index, table_hash(__VA_ARGS__, TABLE_ITEM(typed)))

/** Append a record that the index lacks, and index it. */
wick_id table_insert(struct table *table, const void *record, size_t size, uint32_t hash);
/** Index the records that `wanted` picks, or all. @return 0 or -ENOMEM. */
int table_catch_up(struct table *table, size_t size, bool (*wanted)(const void *record, size_t id));

__attribute__((always_inline)) static inline wick_id
table_intern_sized(struct table *table, const void *record, size_t size)
{
	if (!memcmp(table->items, record, size))
		return 0;
	if (table->indexed < table->count && table_catch_up(table, size, NULL) < 0)
		return -ENOMEM;
	uint32_t hash = table_hash(record, size);
	return table_find(table, record, size, hash) ?: table_insert(table, record, size, hash);
}

/*
 * Prefix trees. A node that directly follows its parent is found there and never indexed, so a new
 * stack costs one index entry however many frames are new, and is read back from adjacent memory.
 */
typedef TABLE(struct wick_node) node_tree;

wick_id tree_push_branch(node_tree *tree, struct wick_node node);

static inline wick_id tree_push(node_tree *tree, wick_id parent, wick_id item)
{
	struct wick_node node = { parent, item };
	if ((size_t)parent + 1 == tree->count)
		return table_append(tree, &node);
	if (!memcmp(&tree->items[parent + 1], &node, sizeof(node)))
		return parent + 1;
	return tree_push_branch(tree, node);
}

/** Add a node without looking for an equal one, which the caller has its own way to find. */
static inline wick_id tree_append(node_tree *tree, wick_id parent, wick_id item)
{
	if (parent < 0 || item <= 0)
		return parent < 0 ? parent : item ?: -EINVAL;
	return table_append(tree, &(struct wick_node){ parent, item });
}

/** The last path pushed onto a tree. Neighbouring samples share most of theirs. */
struct tree_step {
	wick_id item, node;
};
typedef VEC(struct tree_step) tree_path;

/** The node for `items`, root first. */
wick_id tree_push_path(node_tree *tree, tree_path *last, const wick_id *items, size_t count);
