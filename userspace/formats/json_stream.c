#include "userspace/formats/json_stream.h"

#include <stdarg.h>

#include "base/text.h"

void json_stream_raw(struct json_stream *json, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	vfprintf(json->out, fmt, args);
	va_end(args);
}

static int write_piece(const char *piece, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++) {
		if (piece[i] == '<')
			fputs_unlocked("\\u003c", out);
		else
			fputc_unlocked(piece[i], out);
	}
	return 0;
}

void json_stream_value(struct json_stream *json, json_t *value)
{
	/* ASCII, so that no name can reach a terminal as a control character. */
	size_t flags = JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII;
	if (!value || json_dump_callback(value, write_piece, json->out, flags) < 0)
		json->has_failed = true;
	json_decref(value);
}

json_t *json_of_text(const char *text)
{
	json_t *string = json_string(text);
	if (string)
		return string;
	AUTO(heap) char *escaped = NULL;
	FILE *out = open_memstream(&escaped, &(size_t){ 0 });
	if (out)
		text_print(out, text);
	return out && fclose(out) == 0 ? json_string(escaped) : NULL;
}

void json_stream_text(struct json_stream *json, const char *text)
{
	json_stream_value(json, json_of_text(text));
}

void json_stream_integer(struct json_stream *json, int64_t number)
{
	if (number >= 0 && number <= 9) /* most are */
		fputc_unlocked('0' + (int)number, json->out);
	else
		fprintf(json->out, "%" PRId64, number);
}

void json_stream_index(struct json_stream *json, int64_t index)
{
	if (index < 0)
		fputs_unlocked("null", json->out);
	else
		json_stream_integer(json, index);
}
