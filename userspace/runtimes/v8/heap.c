#include "userspace/runtimes/v8/heap.h"

#include "base/hash.h"

int v8_map_type(struct v8_heap *heap, uint64_t map)
{
	enum {
		FIRST_MOVABLE_TYPE = 1024 /* the maps of V8's own objects are read-only */
	};
	if (!v8_is_pointer(map))
		return -1;
	struct v8_map *known = &heap->maps[hash_word(0, map) % ARRAY_LEN(heap->maps)];
	uint16_t type;
	if (known->address == map)
		return known->type;
	if (!target_read(heap->memory, map - 1 + V8_MAP_TYPE, &type, sizeof(type)))
		return -1;
	if (type < FIRST_MOVABLE_TYPE)
		*known = (struct v8_map){ map, type };
	return type;
}

struct v8_object v8_object_at(struct v8_heap *heap, uint64_t address)
{
	struct v8_object object = { address };
	if (v8_is_pointer(address))
		target_read_some(heap->memory, address - 1, object.words, sizeof(object.words));
	object.type = v8_map_type(heap, object.words[0]);
	return object;
}

bool v8_read_array(struct v8_heap *heap, uint64_t array, int32_t offset, size_t item_size,
		   byte_list *out)
{
	struct v8_object object = v8_object_at(heap, array);
	int32_t length = v8_integer(v8_field(&object, V8_ARRAY_LENGTH));
	size_t size = (size_t)length * item_size;
	out->count = 0;
	if (object.type < 0 || v8_is_string(&object) || length < 0 || size > MIB ||
	    vec_reserve(out, size) < 0 ||
	    !target_read(heap->memory, array - 1 + offset, out->items, size))
		return false;
	out->count = size;
	return true;
}

/* Bits of a string's type. */
enum {
	REPRESENTATION = 7,
	SEQUENTIAL = 0,
	CONS = 1,
	EXTERNAL = 2,
	SLICED = 3,
	THIN = 5,
	ONE_BYTE = 8,
	UNCACHED = 16,
};

struct piece {
	uint64_t string;
	uint32_t from, count;
};

static bool visit_units(struct v8_heap *heap, uint64_t address, struct piece piece, size_t width,
			const struct v8_text_visitor *visitor)
{
	uint16_t units[16 << 10];
	for (size_t done = 0, count; done < piece.count; done += count) {
		count = MIN(piece.count - done, sizeof(units) / width);
		if (!target_read(heap->memory, address + (piece.from + done) * width, units,
				 count * width))
			return false;
		visitor->visit(units, count, width, visitor->context);
	}
	return true;
}

static uint32_t length_of(struct v8_heap *heap, uint64_t string)
{
	struct v8_object object = v8_object_at(heap, string);
	return v8_is_string(&object) ? v8_field32(&object, V8_STRING_LENGTH) : 0;
}

bool v8_string_visit(struct v8_heap *heap, uint64_t string, uint32_t most,
		     const struct v8_text_visitor *visitor)
{
	enum {
		MAX_PIECES = 64
	};
	struct piece pending[MAX_PIECES + 1] = { { string, 0, most } };
	size_t count = 1;
	for (int step = 0; count && step < MAX_PIECES; step++) {
		struct piece piece = pending[--count];
		struct v8_object object = v8_object_at(heap, piece.string);
		uint32_t length = v8_field32(&object, V8_STRING_LENGTH);
		if (!v8_is_string(&object) || piece.from > length)
			return false;
		piece.count = MIN(piece.count, length - piece.from);
		size_t width = object.type & ONE_BYTE ? 1 : 2;
		uint64_t first = v8_field(&object, V8_STRING_BODY),
			 second = v8_field(&object, V8_STRING_BODY + 8);
		switch (object.type & REPRESENTATION) {
		case SEQUENTIAL:
			if (!visit_units(heap, piece.string - 1 + V8_STRING_BODY, piece, width,
					 visitor))
				return false;
			break;
		case EXTERNAL:
			if (object.type & UNCACHED ||
			    !visit_units(heap, second, piece, width, visitor))
				return false;
			break;
		case SLICED:
			piece.from += v8_integer(second);
			__attribute__((fallthrough));
		case THIN:
			pending[count++] = (struct piece){ first, piece.from, piece.count };
			break;
		case CONS: {
			uint32_t split = length_of(heap, first);
			uint32_t in_first = MIN(piece.count, split - MIN(split, piece.from));
			if (in_first < piece.count)
				pending[count++] =
					(struct piece){ second, piece.from + in_first - split,
							piece.count - in_first };
			if (in_first)
				pending[count++] = (struct piece){ first, piece.from, in_first };
			break;
		}
		default:
			return false;
		}
	}
	return !count;
}

struct name_units {
	uint16_t units[sizeof(struct v8_name) / 3];
	size_t count;
};

static void collect_units(const void *units, size_t count, size_t width, void *context)
{
	struct name_units *name = context;
	for (size_t i = 0; i < count; i++)
		name->units[name->count++] =
			width == 1 ? ((const uint8_t *)units)[i] : ((const uint16_t *)units)[i];
}

/* iconv() would load a module for UTF-16, which a static build and a bare image lack. */
static char *put_utf8(char *out, uint32_t point)
{
	int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	*out++ = (char)(more ? 0xff80 >> more | point >> 6 * more : point);
	while (more--)
		*out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
	return out;
}

bool v8_read_name(struct v8_heap *heap, uint64_t string, struct v8_name *out)
{
	struct name_units name;
	name.count = 0;
	bool is_whole = v8_string_visit(heap, string, ARRAY_LEN(name.units),
					&(struct v8_text_visitor){ collect_units, &name });
	if (!is_whole)
		name.count = 0;
	char *at = out->text;
	for (size_t i = 0; i < name.count; i++) {
		uint32_t point = name.units[i];
		if (point >> 10 == 0x36 && i + 1 < name.count && name.units[i + 1] >> 10 == 0x37)
			point = 0x10000 + ((point & 0x3ff) << 10 | (name.units[++i] & 0x3ff));
		at = put_utf8(at, point >> 11 == 0x1b ? 0xfffd : point);
	}
	*at = '\0';
	return is_whole || !v8_is_moving(heap, string);
}
