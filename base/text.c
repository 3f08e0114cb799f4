#include "base/text.h"

#include <ctype.h>

char *text_trim(char *text)
{
	for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

char *text_trim_file(char *text)
{
	return text_trim(text + (text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0));
}

size_t text_utf8_length(const char *text, size_t size)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	if (bytes[0] < 0x80)
		return 1;
	size_t length = __builtin_clz(~((uint32_t)bytes[0] << 24));
	if (length < 2 || length > 4 || length > size)
		return 0;
	uint32_t code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

/* Line and paragraph separators, and the marks that reorder the text after them. */
static bool is_layout_mark(const uint8_t *c)
{
	return c[0] == 0xe2 && ((c[1] == 0x80 && c[2] >= 0xa8 && c[2] <= 0xae) ||
				(c[1] == 0x81 && c[2] >= 0xa6 && c[2] <= 0xa9));
}

static bool is_control(const uint8_t *c)
{
	return c[0] < 0x20 || c[0] == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0) || is_layout_mark(c);
}

size_t text_plain_length(const char *text, size_t size)
{
	const uint64_t ones = 0x0101010101010101;
	size_t at = 0;
	/* Eight bytes at a time, while none is below ' ' or above '~'. */
	for (uint64_t word; size - at >= sizeof(word); at += sizeof(word)) {
		memcpy(&word, text + at, sizeof(word));
		if ((word | (word + ones) | (word - ones * ' ')) & ones * 0x80)
			break;
	}
	for (size_t length; at < size && (length = text_utf8_length(text + at, size - at)) &&
			    !is_control((const uint8_t *)text + at);)
		at += length;
	return at;
}

void text_print(FILE *out, const char *text)
{
	for (const char *end = text + strlen(text); text < end;) {
		size_t length = text_plain_length(text, end - text);
		fwrite(text, 1, length, out);
		if ((text += length) < end)
			fprintf(out, "\\x%02x", (uint8_t)*text++);
	}
}

void text_hex(char *out, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		*out++ = "0123456789abcdef"[bytes[i] >> 4];
		*out++ = "0123456789abcdef"[bytes[i] & 15];
	}
	*out = '\0';
}

struct unit {
	const char *name;
	double factor;
};

static const struct unit *unit_find(const struct unit *units, const char *name, size_t length)
{
	for (; units->name; units++)
		if (strlen(units->name) == length && strncasecmp(units->name, name, length) == 0)
			return units;
	return NULL;
}

/* A sum of numbers with units. Only a number that stands alone may lack one. */
static bool parse_quantity(const char *text, const struct unit *units, int64_t *out)
{
	double total = 0;
	const char *at = text;
	do {
		char *name;
		double number = strtod(at, &name);
		if (name == at || name != at + strspn(at, "0123456789."))
			return false;
		name += strspn(name, " ");
		size_t length = 0;
		while (isalpha((unsigned char)name[length]))
			length++;
		const struct unit *unit = unit_find(units, name, length);
		if (!unit || (!length && (at != text || *name)))
			return false;
		total += number * unit->factor;
		at = name + length + strspn(name + length, " ");
	} while (*at);
	if (total >= 0x1p62)
		return false;
	*out = (int64_t)(total + 0.5);
	return true;
}

int text_parse_duration(const char *text, int64_t *out_ns, struct wick_error *err)
{
	static const struct unit units[] = {
		{ "", 1e9 },	 { "ns", 1 },	   { "us", 1e3 }, { "ms", 1e6 },
		{ "s", 1e9 },	 { "sec", 1e9 },   { "m", 60e9 }, { "min", 60e9 },
		{ "h", 3600e9 }, { "d", 86400e9 }, { 0 },
	};
	if (!parse_quantity(text, units, out_ns))
		return error_set(err, -EINVAL, "'%s' is not a duration such as 500ms, 10s or 1h30m",
				 text);
	return 0;
}

int text_parse_size(const char *text, int64_t *out_bytes, struct wick_error *err)
{
	static const struct unit units[] = {
		{ "", 1 },	  { "b", 1 },	     { "k", 0x1p10 }, { "kb", 0x1p10 },
		{ "ki", 0x1p10 }, { "kib", 0x1p10 }, { "m", 0x1p20 }, { "mb", 0x1p20 },
		{ "mi", 0x1p20 }, { "mib", 0x1p20 }, { "g", 0x1p30 }, { "gb", 0x1p30 },
		{ "gi", 0x1p30 }, { "gib", 0x1p30 }, { 0 },
	};
	if (!parse_quantity(text, units, out_bytes))
		return error_set(err, -EINVAL, "'%s' is not a size such as 512KiB, 64MiB or 2GiB",
				 text);
	return 0;
}

static const char *damage_in_line(const char *text, size_t size, size_t line_from_0)
{
	static const struct {
		const char *bytes, *cause;
	} causes[] = {
		{ "\t", "a tab: indent with spaces" },
		{ "\xc2\xa0", "a no-break space: type a plain one" },
		{ "```", "a Markdown fence: remove it" },
	};
	const char *end = text + size;
	for (; line_from_0 && text < end; text++)
		line_from_0 -= *text == '\n';
	end = memchr(text, '\n', end - text) ?: end;
	for (size_t i = 0; i < ARRAY_LEN(causes); i++)
		if (memmem(text, end - text, causes[i].bytes, strlen(causes[i].bytes)))
			return causes[i].cause;
	return NULL;
}

const char *text_paste_damage(const char *text, size_t size, size_t line_from_0)
{
	return damage_in_line(text, size, line_from_0)
		       ?: damage_in_line(text, size, line_from_0 - (line_from_0 > 0));
}
