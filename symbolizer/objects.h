/**
 * @file The data of an ELF file: its global variables and string literals.
 * The sandboxed worker reads them, as it does code. Commands ask once, so nothing is cached.
 */
#pragma once
#include "base/vec.h"
#include "symbolizer/symbolizer.h"

/** Strings are never NULL, and what is unknown is "" or 0. */
struct data_object {
	uint64_t address, size;
	uint64_t hash; /**< Of a literal: the first half of the MD5 of its bytes and its NUL. */
	const char *name, *system_name; /**< "" for a literal. */
	const char *file;		/**< With `line`, where it is declared. */
	uint32_t line;
	bool is_writable;
};

/** All zeros is empty. */
struct data_objects {
	/** By address. Aliases are all there, and objects may nest. */
	VEC(struct data_object) list;
	VEC(char *) chunks; /* which hold the strings */
	size_t bytes;
};

enum {
	MAX_OBJECT_BYTES = 1 << 30
};

/**
 * Find the objects that hold the query's addresses, with their declarations. Without addresses,
 * list every object, with none. A failure is logged, and sets `query->is_unreadable`.
 */
void symbolizer_find_objects(struct symbolizer *symbolizer, struct symbol_query *query,
			     struct data_objects *out);
void data_objects_drop(struct data_objects *objects);

/** Take in a worker's answer. @return 0, -EBADMSG or -ENOMEM. */
int data_objects_add_chunk(struct data_objects *objects, const void *chunk, size_t size);

static inline bool data_object_is_literal(const struct data_object *object)
{
	return !object->system_name[0];
}
