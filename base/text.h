/** @file Text from targets made safe to show, and quantities as users type them. */
#pragma once
#include <stdio.h>
#include <string.h>

#include "base/error.h"

static inline bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), wanted = strlen(suffix);
	return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

/** What follows the last '/'. */
static inline const char *text_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

/** Cut off the white space at the end, in place. @return what follows that at the start. */
char *text_trim(char *text);
/** The same for a file's contents, which may start with a byte order mark. */
char *text_trim_file(char *text);

/** What pasting left on this line or the one before, which a YAML error would not reveal; or NULL.
 */
const char *text_paste_damage(const char *text, size_t size, size_t line_from_0);

/** The length of the valid UTF-8 character that starts `text`, or 0. `size` is at least 1. */
size_t text_utf8_length(const char *text, size_t size);
/** How much of the start of `text` is valid UTF-8 without control characters. */
size_t text_plain_length(const char *text, size_t size);
/** Print `text` with control characters and broken UTF-8 as \xNN, so a terminal only shows it. */
void text_print(FILE *out, const char *text);
/** Write `size` bytes as lower-case hex and a NUL: 2 * size + 1 characters. */
void text_hex(char *out, const uint8_t *bytes, size_t size);

/** "90s", "1.5m", "1h30m", "250ms", "7d"; a bare number is seconds. */
int text_parse_duration(const char *text, int64_t *out_ns, struct wick_error *err);
/** "64M", "64MiB", "1g", "512kB"; units are powers of 1,024 and a bare number is bytes. */
int text_parse_size(const char *text, int64_t *out_bytes, struct wick_error *err);
