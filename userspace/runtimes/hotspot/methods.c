#include "userspace/runtimes/hotspot/methods.h"

#include <stdio.h>

enum {
	MAX_SYMBOL_SIZE = 512,
	/* A line table has no length, and is followed by the method's other tables. */
	MAX_LINES_SIZE = 32 << 10,
	HAS_LINES = 1,
};

struct jvm_class {
	uint64_t key;
	const char *name, *file;
	uint32_t epoch;
	int64_t doubted_ns;
};

struct symbol {
	char text[MAX_SYMBOL_SIZE];
};

/* A longer one is cut. */
static bool read_symbol(struct jvm *jvm, uint64_t address, struct symbol *out)
{
	uint8_t bytes[JVM_OBJECT_SIZE + MAX_SYMBOL_SIZE];
	size_t body = jvm->layout.at[SYMBOL_BODY];
	size_t header = jvm_extent(&jvm->layout, SYMBOL_LENGTH, SYMBOL_BODY);
	/* The lowest bit of a constant pool's slot is a mark. */
	size_t size = target_read_some(jvm->attachment.memory, address & ~1ULL, bytes,
				       body + MAX_SYMBOL_SIZE);
	if (!address || size < header)
		return false;
	size_t length = MIN(jvm_member(&jvm->layout, bytes, SYMBOL_LENGTH), MAX_SYMBOL_SIZE - 1);
	if (!length || body + length > size || memchr(bytes + body, '\0', length))
		return false;
	*(char *)mempcpy(out->text, bytes + body, length) = '\0';
	return true;
}

static bool read_pool_symbol(struct jvm *jvm, uint64_t pool, uint64_t index, struct symbol *out)
{
	uint64_t slot = pool + jvm->layout.at[SIZE_OF_POOL] + index * sizeof(uint64_t);
	return index && read_symbol(jvm, target_word(jvm->attachment.memory, slot), out);
}

static void *keep(struct jvm *jvm, const void *data, size_t size)
{
	void *copy = jvm_allocate(jvm, size);
	return copy ? memcpy(copy, data, size) : NULL;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	return hash_word(hash, hash_bytes(text, strlen(text)));
}

/* A hidden class's name ends in an address, and before Java 15 in a hash, which no other run has.
 */
static void cut_hidden_suffix(char *name)
{
	char *last_part = strrchr(name, '/'), *address = strstr(name, "+0x");
	if (address)
		*address = '\0';
	else if (last_part && last_part[1] >= '0' && last_part[1] <= '9')
		*last_part = '\0';
}

/* `file` becomes the source's path below the root of the packages, or "". */
static bool read_class(struct jvm *jvm, uint64_t pool, struct symbol *name, char *file, size_t size)
{
	struct jvm_object header, holder;
	if (!jvm_read(jvm, pool, POOL_HOLDER, POOL_SOURCE_INDEX, &header) ||
	    !jvm_read(jvm, jvm_get(jvm, &header, POOL_HOLDER), CLASS_NAME, CLASS_SOURCE_INDEX,
		      &holder) ||
	    !read_symbol(jvm, jvm_get(jvm, &holder, CLASS_NAME), name))
		return false;
	cut_hidden_suffix(name->text);
	struct symbol source;
	const char *package_end = strrchr(name->text, '/');
	*file = '\0';
	if (read_pool_symbol(jvm, pool,
			     jvm_get(jvm, &header, POOL_SOURCE_INDEX)
				     ?: jvm_get(jvm, &holder, CLASS_SOURCE_INDEX),
			     &source))
		snprintf(file, size, "%.*s%s",
			 package_end ? (int)(package_end + 1 - name->text) : 0, name->text,
			 source.text);
	for (char *at = name->text; (at = strchr(at, '/'));)
		*at = '.';
	return true;
}

static const struct jvm_class *class_of_pool(struct jvm *jvm, uint64_t pool, bool rereads)
{
	struct jvm_class *known = map_get_pointer(&jvm->classes, pool);
	if (known && known->epoch == jvm->unloads.epoch && !rereads)
		return known;
	struct symbol name;
	char file[2 * MAX_SYMBOL_SIZE];
	if (!read_class(jvm, pool, &name, file, sizeof(file)))
		return NULL;
	struct jvm_class found = { .key = hash_text(hash_text(0, name.text), file),
				   .epoch = jvm->unloads.epoch };
	if (known && known->key == found.key) {
		known->epoch = found.epoch;
		return known;
	}
	/* It may have been loaded since the samples were taken, where their class was. */
	if (known || jvm->unloads.has_moved)
		found.doubted_ns = jvm->drain_ns;
	found.name = keep(jvm, name.text, strlen(name.text) + 1);
	found.file = keep(jvm, file, strlen(file) + 1);
	struct jvm_class *kept = found.name && found.file ? keep(jvm, &found, sizeof(found)) : NULL;
	return kept && map_put_pointer(&jvm->classes, pool, kept) == 0 ? kept : NULL;
}

struct line_cursor {
	struct reader packed;
	uint32_t bytecode, line;
};

static uint32_t unpack_signed(const struct jvm *jvm, struct reader *packed)
{
	uint32_t zigzag = jvm_unpack(jvm, packed);
	return zigzag >> 1 ^ -(zigzag & 1);
}

static bool next_line(const struct jvm *jvm, struct line_cursor *cursor)
{
	enum {
		LONG_FORM = 0xff
	};
	uint8_t first = reader_u8(&cursor->packed);
	cursor->bytecode += first == LONG_FORM ? unpack_signed(jvm, &cursor->packed) : first >> 3U;
	cursor->line += first == LONG_FORM ? unpack_signed(jvm, &cursor->packed) : first & 7U;
	return first && !cursor->packed.failed;
}

/* @return the size of the table, which follows the bytecodes. */
static size_t read_lines(struct jvm *jvm, uint64_t address, uint64_t end, uint8_t *lines)
{
	size_t size = target_read_some(jvm->attachment.memory, address, lines,
				       MIN(end - address, MAX_LINES_SIZE));
	struct line_cursor cursor = { reader_of(lines, size) };
	while (next_line(jvm, &cursor))
		;
	return cursor.packed.failed ? 0 : cursor.packed.pos;
}

static const struct jvm_method *read_method(struct jvm *jvm, uint64_t address,
					    struct jvm_method *known, bool rereads)
{
	uint64_t start = address % 8 ? 0 : jvm_fetch(jvm, address, METHOD_CONST_METHOD);
	struct jvm_object header;
	if (!jvm_read(jvm, start, CONST_METHOD_POOL, CONST_METHOD_NAME_INDEX, &header))
		return NULL;
	uint64_t pool = jvm_get(jvm, &header, CONST_METHOD_POOL);
	struct jvm_method found = {
		.bytecodes = start + jvm->layout.at[SIZE_OF_CONST_METHOD],
		.bytecodes_size = jvm_get(jvm, &header, CONST_METHOD_CODE_SIZE),
		.holder = class_of_pool(jvm, pool, rereads),
		.epoch = jvm->unloads.epoch,
	};
	struct symbol name;
	if (!found.holder ||
	    !read_pool_symbol(jvm, pool, jvm_get(jvm, &header, CONST_METHOD_NAME_INDEX), &name))
		return NULL;
	uint8_t lines[MAX_LINES_SIZE];
	if (jvm_get(jvm, &header, CONST_METHOD_FLAGS) & HAS_LINES)
		found.lines_size =
			read_lines(jvm, found.bytecodes + found.bytecodes_size,
				   start + 8 * jvm_get(jvm, &header, CONST_METHOD_WORDS), lines);
	found.key = hash_word(hash_text(found.holder->key, name.text),
			      hash_bytes(lines, found.lines_size));
	if (known && known->key == found.key && known->bytecodes == found.bytecodes) {
		known->epoch = found.epoch;
		return known;
	}
	if (jvm_is_gone(jvm))
		return NULL;
	found.doubted_ns = known ? jvm->drain_ns : found.holder->doubted_ns;
	found.name = keep(jvm, name.text, strlen(name.text) + 1);
	found.lines = keep(jvm, lines, found.lines_size);
	struct jvm_method *kept =
		found.name && found.lines ? keep(jvm, &found, sizeof(found)) : NULL;
	return kept && map_put_pointer(&jvm->methods, address, kept) == 0 ? kept : NULL;
}

const struct jvm_method *jvm_method_at(struct jvm *jvm, uint64_t address, bool rereads)
{
	struct jvm_method *known = map_get_pointer(&jvm->methods, address);
	if (known && known->epoch == jvm->unloads.epoch && !rereads)
		return known;
	return read_method(jvm, address, known, rereads)
		       ?: known && jvm_left_it(jvm, known->epoch == jvm->unloads.epoch) ? known
											: NULL;
}

/* The table is in the order of the class file, which need not be that of the bytecodes. */
static void find_lines(const struct jvm *jvm, const struct jvm_call *call, struct source_frame *out)
{
	struct line_cursor cursor = { reader_of(call->method->lines, call->method->lines_size) };
	uint32_t wanted = MAX(call->bytecode, 0), best = 0;
	while (next_line(jvm, &cursor)) {
		int32_t line = (uint16_t)cursor.line;
		out->start_line = out->start_line ? MIN(out->start_line, line) : line;
		if (call->bytecode != JVM_NO_BYTECODE && cursor.bytecode <= wanted &&
		    cursor.bytecode >= best) {
			best = cursor.bytecode;
			out->line = line;
		}
	}
}

uint64_t jvm_calls_key(const struct jvm_call *calls, size_t count)
{
	uint64_t key = 0;
	for (size_t i = 0; i < count; i++)
		key = hash_word(hash_word(key, calls[i].method->key), (uint32_t)calls[i].bytecode);
	return key;
}

uint64_t jvm_frame_of_calls(const struct jvm *jvm, struct frame_sink *sink, uint64_t key,
			    const struct jvm_call *calls, size_t count)
{
	uint64_t frame = runtime_frame_find(sink, key);
	if (frame)
		return frame;
	char names[JVM_MAX_INLINED][2 * MAX_SYMBOL_SIZE];
	struct source_frame frames[JVM_MAX_INLINED];
	for (size_t i = 0; i < count; i++) {
		const struct jvm_method *method = calls[i].method;
		stpcpy(stpcpy(stpcpy(names[i], method->holder->name), "."), method->name);
		frames[i] = (struct source_frame){ names[i], method->holder->file };
		find_lines(jvm, &calls[i], &frames[i]);
	}
	return runtime_frame_add(sink, key, JVM_LANGUAGE, frames, count);
}

uint64_t jvm_frame_named(struct frame_sink *sink, const char *name)
{
	uint64_t key = hash_text(RUNTIME_HOTSPOT, name);
	return runtime_frame_find(sink, key)
		       ?: runtime_frame_add(sink, key, JVM_LANGUAGE, &(struct source_frame){ name },
					    1);
}
