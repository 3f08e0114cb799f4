/** @file Lines of "START SIZE NAME", with both numbers in hex. */
#include "base/text.h"
#include "userspace/runtimes/jit/formats.h"

enum {
	MAX_HEAD = 64 /* of a line, up to its name */
};

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

/* strtoull() would take most of the time of a scan. @return what follows the blanks after it. */
static const char *take_hex(const char *at, uint64_t *out)
{
	static const uint8_t digits[256] = {
		['0'] = 1, 2,  3,  4,  5,  6,	       7,  8,  9,  10, ['a'] = 11,
		12,	   13, 14, 15, 16, ['A'] = 11, 12, 13, 14, 15, 16
	};
	at += at[0] == '0' && (at[1] | 0x20) == 'x' ? 2 : 0;
	const char *first = at;
	uint64_t value = 0;
	for (unsigned digit; (digit = digits[(uint8_t)*at]); at++)
		value = value << 4 | (digit - 1);
	if (at == first || at - first > 16 || !is_blank(*at))
		return NULL;
	while (is_blank(*at))
		at++;
	*out = value;
	return at;
}

/* The text ends with a NUL. @return the name, or NULL. */
static const char *parse_line(const char *line, struct jit_entry *out)
{
	uint64_t size;
	const char *at = take_hex(line, &out->start);
	if (!at || !(at = take_hex(at, &size)) || at - line > MAX_HEAD)
		return NULL;
	out->end = out->start + size;
	return out->end > out->start ? at : NULL;
}

void perf_map_scan(struct jit_file *file, uint64_t from, uint64_t to,
		   const struct jit_visitor *visitor)
{
	enum {
		CHUNK = 32 << 10
	};
	/* A line starts in the range if the byte before it, which is read too, ends another. */
	char text[1 + CHUNK + MAX_HEAD + 2];
	for (; from < to; from += CHUNK) {
		size_t wanted = MIN(to - from, CHUNK), skip = !from;
		*text = '\n';
		size_t size = skip + jit_read(file, text + skip, 1 + wanted + MAX_HEAD + 1 - skip,
					      from + skip - 1);
		text[MIN(size, sizeof(text) - 1)] = '\0';
		const char *end = text + MIN(size, wanted);
		for (const char *at = text; at < end && (at = memchr(at, '\n', end - at));) {
			struct jit_entry entry = { .offset = from + (at - text) };
			entry.first = entry.offset;
			const char *name = parse_line(++at, &entry);
			if (name) {
				visitor->visit(&entry, visitor->context);
				at = name;
			}
		}
	}
}

uint64_t perf_map_end(struct jit_file *file, uint64_t size)
{
	char text[8192];
	uint64_t from = size - MIN(size, sizeof(text));
	const char *last = memrchr(text, '\n', jit_read(file, text, size - from, from));
	return last ? from + (last - text) + 1 : 0;
}

bool perf_map_describe(struct jit_file *file, const struct jit_entry *entry, struct jit_source *out)
{
	char line[sizeof(out->function)];
	line[jit_read(file, line, sizeof(line) - 1, entry->offset)] = '\0';
	line[strcspn(line, "\n")] = '\0';
	struct jit_entry again;
	const char *name = parse_line(text_trim(line), &again);
	if (!name || again.start != entry->start || again.end != entry->end)
		return false;
	memcpy(out->function, name, strlen(name) + 1);
	*out->file = '\0';
	out->line = 0;
	return true;
}
