#include "userspace/profile/string_table.h"

#include "base/text.h"

struct string_block {
	struct string_block *next;
	char bytes[];
};

int strings_init(struct strings *strings)
{
	return table_append(&strings->list, &(struct string){ .text = "" });
}

void strings_drop(struct strings *strings)
{
	while (strings->blocks)
		free(EXCHANGE(strings->blocks, strings->blocks->next));
	table_unindex(&strings->list.table);
	free(strings->list.items);
}

static int make_room(struct strings *strings, size_t size)
{
	if (size <= strings->room_size)
		return 0;
	size = MAX(size, CLAMP(strings->block_bytes / 2, 2 * KIB, 64 * KIB));
	struct string_block *block = malloc(sizeof(*block) + size);
	if (!block)
		return -ENOMEM;
	block->next = EXCHANGE(strings->blocks, block);
	strings->room = block->bytes;
	strings->room_size = size;
	strings->block_bytes += size;
	return 0;
}

static size_t clean_prefix(const char *text, size_t length)
{
	const uint64_t ones = 0x0101010101010101;
	size_t at = 0;
	for (uint64_t word; at + sizeof(word) <= length; at += sizeof(word)) {
		memcpy(&word, text + at, sizeof(word));
		if ((word | (word - ones)) & ones * 0x80) /* a NUL, or more than ASCII */
			break;
	}
	for (size_t step; at < length && text[at]; at += step) {
		step = text_utf8_length(text + at, length - at);
		if (!step)
			break;
	}
	return at;
}

static wick_id intern_repaired(struct strings *strings, const char *text, size_t length)
{
	static const char replacement[3] = "\xef\xbf\xbd";
	AUTO(heap) char *repaired = reallocarray(NULL, length, sizeof(replacement));
	if (!repaired)
		return -ENOMEM;
	char *end = repaired;
	for (size_t at = 0; at < length; at++) {
		size_t clean = clean_prefix(text + at, length - at);
		end = mempcpy(end, text + at, clean);
		at += clean;
		if (at < length)
			end = mempcpy(end, replacement, sizeof(replacement));
	}
	return strings_intern(strings, repaired, end - repaired);
}

static int index_rebuild(struct strings *strings)
{
	struct id_index *index = &strings->list.table.index;
	for (size_t id = index->count + 1; id < strings->list.count; id++) {
		struct string string = strings->list.items[id];
		if (id_index_add(index, hash_bytes(string.text, string.length), id) < 0)
			return -ENOMEM;
	}
	return 0;
}

static inline wick_id find_hashed(const struct strings *strings, const char *text, size_t length,
				  uint32_t hash)
{
	id_index_each(id, &strings->list.table.index, hash)
		if (string_equals(strings->list.items[id], text, length))
			return (wick_id)id;
	return 0;
}

wick_id strings_find(const struct strings *strings, const char *text, size_t length)
{
	return find_hashed(strings, text, length, hash_bytes(text, length));
}

wick_id strings_intern(struct strings *strings, const char *text, size_t length)
{
	struct table *table = &strings->list.table;
	if (!length)
		return 0;
	if (table->index.count + 1 < table->count && index_rebuild(strings) < 0)
		return -ENOMEM;
	uint32_t hash = hash_bytes(text, length);
	wick_id known = find_hashed(strings, text, length, hash);
	if (known)
		return known;
	if (clean_prefix(text, length) < length)
		return intern_repaired(strings, text, length);
	if (make_room(strings, length + 1) < 0)
		return -ENOMEM;
	struct string string = { strings->room, length };
	wick_id id = table_insert(table, &string, sizeof(string), hash);
	if (id < 0)
		return id;
	*(char *)mempcpy(strings->room, text, length) = '\0';
	strings->room += length + 1;
	strings->room_size -= length + 1;
	return id;
}
