/** @file A script's name and lines. V8 works lines out only on demand, so wick reads the source. */
#pragma once
#include "userspace/runtimes/v8/heap.h"

struct v8_mark {
	uint32_t position, line;
};

struct v8_script {
	/** The length of each line. 255 is that many characters with no end of line. */
	byte_list steps;
	VEC(struct v8_mark) marks; /* before every 64th step */
	uint32_t length;
	int32_t first_line;
	char name[];
};

/** NULL without memory, or while it moves. If its source cannot be read, it has no lines. */
struct v8_script *v8_script_read(struct v8_heap *heap, const struct v8_object *object);
void v8_script_free(struct v8_script *script);
size_t v8_script_bytes(const struct v8_script *script);
/** The line of a character, or 0. `script` may be NULL. */
int32_t v8_script_line(const struct v8_script *script, int32_t position);
