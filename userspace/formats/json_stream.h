/** @file JSON that is too large to build as a tree. No '<' is written, so HTML can hold it. */
#pragma once
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "base/macros.h"

struct json_stream {
	FILE *out;
	bool has_failed; /**< Memory ran out. The caller checks `out` for its own errors. */
};

/** Write punctuation, keys and numbers as they are. */
void json_stream_raw(struct json_stream *json, const char *fmt, ...) PRINTF_LIKE(2, 3);
/** Write `value` and release it. NULL is a failure. */
void json_stream_value(struct json_stream *json, json_t *value);
void json_stream_text(struct json_stream *json, const char *text);
void json_stream_integer(struct json_stream *json, int64_t number);
/** A position in a table; null if it is negative. */
void json_stream_index(struct json_stream *json, int64_t index);
/** A JSON string of any bytes: what is not UTF-8 reads \xNN. NULL without memory. */
json_t *json_of_text(const char *text);

/** Write `"key":[`, the statement that follows for each `i` below `count`, and `]`. */
#define json_stream_array(json, key, i, count)                                                     \
	for (size_t i = (json_stream_raw(json, "\"%s\":[", key), 0);                               \
	     json_stream_continue(json, i, count); i++)

static inline bool json_stream_continue(struct json_stream *json, size_t position, size_t count)
{
	if (position || !count)
		fputc_unlocked(position == count ? ']' : ',', json->out);
	return position < count;
}

/** The same after a comma. */
#define json_stream_column(json, key, i, count)                                                    \
	json_stream_raw(json, ",");                                                                \
	json_stream_array(json, key, i, count)
