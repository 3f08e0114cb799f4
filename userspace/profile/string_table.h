/** @file Interned UTF-8 strings that never move. */
#pragma once
#include "userspace/profile/table.h"

struct string {
	const char *text;
	size_t length;
};

struct strings {
	TABLE(struct string) list;
	struct string_block *blocks;
	char *room; /* in the newest block */
	size_t room_size, block_bytes;
};

/** Add string 0 to a table of zeros. @return 0 or -ENOMEM. */
int strings_init(struct strings *strings);
void strings_drop(struct strings *strings);
wick_id strings_intern(struct strings *strings, const char *text, size_t length);
/** The id of `text`, or 0. The index must not have been dropped. */
wick_id strings_find(const struct strings *strings, const char *text, size_t length);

static inline bool string_equals(struct string string, const char *text, size_t length)
{
	return string.length == length && !memcmp(string.text, text, length);
}
