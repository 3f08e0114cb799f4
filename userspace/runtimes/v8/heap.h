/** @file Read the objects of a V8 heap. Any of them may have moved or died since the sample. */
#pragma once
#include "base/vec.h"
#include "userspace/process/target_memory.h"
#include "userspace/runtimes/v8/layout.h"

struct v8_heap {
	const struct v8_layout *layout;
	struct target_memory *memory;
	struct v8_map {
		uint64_t address;
		int type;
	} maps[64];
};

/** The start of an object. Past its end there are other objects, or zeros. */
struct v8_object {
	uint64_t address; /* tagged */
	int type;	  /* -1 if it is no object */
	uint64_t words[V8_OBJECT_SIZE / 8];
};

typedef VEC(uint8_t) byte_list;

/** The type of the objects that have this map, or -1. */
int v8_map_type(struct v8_heap *heap, uint64_t map);
struct v8_object v8_object_at(struct v8_heap *heap, uint64_t address);

static inline uint64_t v8_field(const struct v8_object *object, int32_t offset)
{
	return object->words[offset / 8];
}

static inline uint32_t v8_field32(const struct v8_object *object, int32_t offset)
{
	return v8_field(object, offset) >> offset % 8 * 8;
}

/** The value of a small integer, or -1. */
static inline int32_t v8_integer(uint64_t word)
{
	return (uint32_t)word ? -1 : (int32_t)(word >> 32);
}

static inline bool v8_is_string(const struct v8_object *object)
{
	return object->type >= 0 && object->type < 128;
}

/** While the collector moves an object, the old copy has no map. What was read then is not kept. */
static inline bool v8_is_moving(struct v8_heap *heap, uint64_t word)
{
	return v8_is_pointer(word) && v8_object_at(heap, word).type < 0;
}

/** Replace `out` with the items of an array, which start at `offset`. */
bool v8_read_array(struct v8_heap *heap, uint64_t array, int32_t offset, size_t item_size,
		   byte_list *out);

struct v8_text_visitor {
	/** `width` is 1 for Latin-1 and 2 for UTF-16. */
	void (*visit)(const void *units, size_t count, size_t width, void *context);
	void *context;
};

/** Visit a string in order, up to `most` units of it. @return whether it was a whole string. */
bool v8_string_visit(struct v8_heap *heap, uint64_t string, uint32_t most,
		     const struct v8_text_visitor *visitor);

struct v8_name {
	char text[1024];
};

/** As UTF-8, cut to fit; "" for anything but a string. @return false if it is being moved. */
bool v8_read_name(struct v8_heap *heap, uint64_t string, struct v8_name *out);
