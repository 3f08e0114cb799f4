#include "userspace/runtimes/v8/scripts.h"

#include "base/text.h"

enum {
	NO_END = 255,
	STEPS_PER_MARK = 64,
	MAX_SOURCE_LENGTH = 64 << 20,
	MAX_STEPS = 1 << 20,
};

struct line_scan {
	struct v8_script *script;
	struct v8_mark stored; /* what the steps add up to */
	uint32_t seen;
	uint32_t after_return; /* the position that follows the last CR */
	bool failed;
};

static void add_step(struct line_scan *scan, uint8_t step)
{
	struct v8_script *script = scan->script;
	scan->failed = scan->failed || script->steps.count == MAX_STEPS ||
		       (script->steps.count % STEPS_PER_MARK == 0 &&
			vec_push(&script->marks, scan->stored) < 0) ||
		       vec_push(&script->steps, step) < 0;
	scan->stored.position += step;
	scan->stored.line += step != NO_END;
	if (!scan->failed)
		script->length = scan->stored.position;
}

static void end_line(struct line_scan *scan, uint32_t end)
{
	while (end - scan->stored.position >= NO_END)
		add_step(scan, NO_END);
	add_step(scan, end - scan->stored.position);
}

/* The LF of a CRLF goes to the next line, which is harmless: no code is there. */
static void scan_unit(struct line_scan *scan, uint16_t unit, uint32_t position)
{
	if (unit == '\r')
		scan->after_return = position + 1;
	if (unit == '\r' || unit >> 1 == 0x2028 >> 1 ||
	    (unit == '\n' && scan->after_return != position))
		end_line(scan, position + 1);
}

static void scan_lines(const void *units, size_t count, size_t width, void *context)
{
	struct line_scan *scan = context;
	const uint8_t *bytes = units;
	if (width == 1 && !memchr(bytes, '\r', count)) {
		for (const uint8_t *at = bytes; (at = memchr(at, '\n', bytes + count - at)); at++)
			scan_unit(scan, '\n', scan->seen + (at - bytes));
	} else {
		for (size_t i = 0; i < count; i++) {
			uint16_t unit = width == 1 ? bytes[i] : ((const uint16_t *)units)[i];
			if (unit <= '\r' || unit >= 0x2028)
				scan_unit(scan, unit, scan->seen + i);
		}
	}
	scan->seen += count;
}

struct v8_script *v8_script_read(struct v8_heap *heap, const struct v8_object *object)
{
	static const char file_url[] = "file://";
	struct v8_name name;
	if (!v8_read_name(heap, v8_field(object, V8_SCRIPT_NAME), &name))
		return NULL;
	const char *path =
		name.text + (text_starts_with(name.text, file_url) ? strlen(file_url) : 0);
	struct v8_script *script = calloc(1, sizeof(*script) + strlen(path) + 1);
	if (!script)
		return NULL;
	memcpy(script->name, path, strlen(path) + 1);
	script->first_line =
		1 + CLAMP(v8_integer(v8_field(object, V8_SCRIPT_LINE_OFFSET)), -MAX_STEPS, 1 << 30);
	struct line_scan scan = { script, .after_return = UINT32_MAX };
	if (v8_string_visit(heap, v8_field(object, V8_SCRIPT_SOURCE), MAX_SOURCE_LENGTH,
			    &(struct v8_text_visitor){ scan_lines, &scan })) {
		end_line(&scan, scan.seen + 1);
	} else if (v8_is_moving(heap, v8_field(object, V8_SCRIPT_SOURCE))) {
		v8_script_free(script);
		return NULL;
	}
	return script;
}

void v8_script_free(struct v8_script *script)
{
	vec_free(&script->steps);
	vec_free(&script->marks);
	free(script);
}

size_t v8_script_bytes(const struct v8_script *script)
{
	return sizeof(*script) + strlen(script->name) + vec_bytes(&script->steps) +
	       vec_bytes(&script->marks);
}

int32_t v8_script_line(const struct v8_script *script, int32_t position)
{
	if (!script || (uint32_t)position >= script->length)
		return 0;
	size_t index =
		vec_count_while(&script->marks, mark, mark->position <= (uint32_t)position) - 1;
	struct v8_mark at = script->marks.items[index];
	for (const uint8_t *step = script->steps.items + index * STEPS_PER_MARK;
	     (at.position += *step) <= (uint32_t)position; step++)
		at.line += *step != NO_END;
	return MAX(script->first_line + (int32_t)at.line, 0);
}
