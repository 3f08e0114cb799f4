/* LLVM's MemProf YAML, event by event. Heap records are stepped over. */
#include <ctype.h>
#include <inttypes.h>
#include <yaml.h>

#include "base/text.h"
#include "userspace/pgo/data_profile.h"

enum {
	MAX_DEPTH = 16
};

struct source_line {
	char *file;
	uint64_t line;
};

struct source {
	struct data_profile *profile;
	const char *text;
	size_t size;
	yaml_parser_t parser;
	yaml_event_t event; /* the first of the node that is being read */
	struct wick_error *err;

	/* The record so far: its keys may come in any order. */
	char *symbol;
	uint64_t hash, count;
	VEC(struct source_line) places;
};

struct key {
	const char *name; /* NULL ends a table */
	int (*read)(struct source *source);
};

static void forget_record(struct source *source)
{
	free(MOVE(source->symbol));
	vec_each(place, &source->places)
		free(place->file);
	source->places.count = source->hash = source->count = 0;
}

static void source_drop(struct source *source)
{
	forget_record(source);
	vec_free(&source->places);
	yaml_event_delete(&source->event);
	yaml_parser_delete(&source->parser);
}

static int advance(struct source *source)
{
	yaml_parser_t *parser = &source->parser;
	yaml_event_delete(&source->event);
	if (yaml_parser_parse(parser, &source->event))
		return 0;
	source->event.start_mark = parser->problem_mark;
	if (!parser->problem)
		return error_no_memory(source->err);
	return error_set(source->err, -EBADMSG, "%s%s", parser->problem,
			 parser->error == YAML_READER_ERROR ? ": YAML must be UTF-8 text" : "");
}

/* NULL for a list, a map, an alias, or text with a NUL in it. */
static const char *text_of(const struct source *source)
{
	const yaml_event_t *event = &source->event;
	const char *text = (const char *)event->data.scalar.value;
	return event->type == YAML_SCALAR_EVENT && strlen(text) == event->data.scalar.length ? text
											     : NULL;
}

static bool is_blank(const struct source *source)
{
	return text_of(source) && !*text_of(source);
}

static int read_text(struct source *source, char **out)
{
	if (!text_of(source))
		return error_set(source->err, -EBADMSG, "expected a name");
	return (*out = strdup(text_of(source))) ? 0 : error_no_memory(source->err);
}

static int read_number(struct source *source, uint64_t *out, uint64_t most)
{
	const char *text = text_of(source) ?: "";
	char *end;
	errno = 0;
	*out = strtoull(text, &end, 0);
	if (isdigit((unsigned char)*text) && !*end && !errno && *out <= most)
		return 0;
	return error_set(source->err, -EBADMSG, "'%.40s' is not a whole number from 0 to %" PRIu64,
			 text, most);
}

static int read_list(struct source *source, int (*read_item)(struct source *source))
{
	if (is_blank(source))
		return 0;
	if (source->event.type != YAML_SEQUENCE_START_EVENT)
		return error_set(source->err, -EBADMSG, "expected a list");
	int rc;
	while ((rc = advance(source)) == 0 && source->event.type != YAML_SEQUENCE_END_EVENT &&
	       (rc = read_item(source)) == 0)
		continue;
	return rc;
}

/* @return a bit for each of `keys` that was there. */
static int read_map(struct source *source, const struct key *keys)
{
	if (is_blank(source))
		return 0;
	if (source->event.type != YAML_MAPPING_START_EVENT)
		return error_set(source->err, -EBADMSG, "expected a map with keys such as %s",
				 keys->name);
	int rc, seen = 0;
	while ((rc = advance(source)) == 0 && source->event.type != YAML_MAPPING_END_EVENT) {
		const char *name = text_of(source) ?: "";
		size_t i = 0;
		while (keys[i].name && strcasecmp(keys[i].name, name) != 0)
			i++;
		if (!keys[i].name)
			return error_set(source->err, -EBADMSG, "unknown key '%.40s'", name);
		if (seen & 1 << i)
			return error_set(source->err, -EBADMSG, "%s is given twice", keys[i].name);
		seen |= 1 << i;
		if ((rc = advance(source) ?: keys[i].read(source)) < 0)
			break;
	}
	return rc ?: seen;
}

static int read_file_name(struct source *source)
{
	return read_text(source, &source->places.items[source->places.count - 1].file);
}

static int read_line(struct source *source)
{
	return read_number(source, &source->places.items[source->places.count - 1].line,
			   UINT32_MAX);
}

static int read_location(struct source *source)
{
	static const struct key keys[] = { { "FileName", read_file_name },
					   { "Line", read_line },
					   { NULL } };
	if (vec_push(&source->places, (struct source_line){ 0 }) < 0)
		return error_no_memory(source->err);
	int seen = read_map(source, keys);
	return seen < 0	   ? seen
	       : seen == 3 ? 0
			   : error_set(source->err, -EBADMSG, "a location needs FileName and Line");
}

static int read_locations(struct source *source)
{
	return read_list(source, read_location);
}

static int read_symbol(struct source *source)
{
	return read_text(source, &source->symbol);
}

static int read_hash(struct source *source)
{
	return read_number(source, &source->hash, UINT64_MAX);
}

static int read_count(struct source *source)
{
	return read_number(source, &source->count, UINT64_MAX);
}

static int read_record(struct source *source)
{
	static const struct key keys[] = { { "Hash", read_hash },
					   { "Symbol", read_symbol },
					   { "AccessCount", read_count },
					   { "Locations", read_locations },
					   { NULL } };
	forget_record(source);
	yaml_mark_t start = source->event.start_mark;
	int seen = read_map(source, keys);
	if (seen < 0)
		return seen;
	source->event.start_mark = start;
	bool has_hash = seen & 1, has_count = seen & 4;
	if (has_hash == (source->symbol != NULL))
		return error_set(source->err, -EBADMSG, "a record needs either Symbol or Hash");
	if (!has_count)
		return error_set(source->err, -EBADMSG, "a record needs AccessCount");
	int position =
		data_profile_add(source->profile, (struct data_key){ source->symbol, source->hash },
				 source->count, source->err);
	int rc = MIN(position, 0);
	vec_each(place, &source->places)
		rc = rc
			     ?: data_profile_locate(source->profile, position, place->file,
						    place->line, source->err);
	return rc;
}

static int read_cold_symbol(struct source *source)
{
	return data_profile_add_cold(source->profile, (struct data_key){ text_of(source) ?: "" },
				     source->err);
}

static int read_cold_hash(struct source *source)
{
	struct data_key key = { 0 };
	return read_number(source, &key.hash, UINT64_MAX)
		       ?: data_profile_add_cold(source->profile, key, source->err);
}

static int read_records(struct source *source)
{
	return read_list(source, read_record);
}

static int read_cold_symbols(struct source *source)
{
	return read_list(source, read_cold_symbol);
}

static int read_cold_hashes(struct source *source)
{
	return read_list(source, read_cold_hash);
}

static int read_accesses(struct source *source)
{
	static const struct key keys[] = { { "SampledRecords", read_records },
					   { "KnownColdSymbols", read_cold_symbols },
					   { "KnownColdStrHashes", read_cold_hashes },
					   { NULL } };
	int seen = read_map(source, keys);
	return MIN(seen, 0);
}

static int skip(struct source *source)
{
	int rc = 0;
	for (int depth = 0; rc == 0; rc = advance(source)) {
		yaml_event_type_t type = source->event.type;
		depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
		depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
		if (!depth)
			break;
		if (depth > MAX_DEPTH) /* libyaml takes quadratic time over nesting */
			return error_set(source->err, -EBADMSG, "nested more than %d deep",
					 MAX_DEPTH);
	}
	return rc;
}

static int read_stream(struct source *source)
{
	static const struct key keys[] = { { "DataAccessProfiles", read_accesses },
					   { "HeapProfileRecords", skip },
					   { NULL } };
	bool has_accesses = false;
	int rc = advance(source);
	while (rc == 0 && (rc = advance(source)) == 0 &&
	       source->event.type == YAML_DOCUMENT_START_EVENT) {
		int seen = advance(source) ?: read_map(source, keys);
		has_accesses |= seen & 1;
		rc = seen < 0 ? seen : advance(source);
	}
	return rc || has_accesses
		       ? rc
		       : error_set(source->err, -ENODATA, "it has no DataAccessProfiles");
}

int data_yaml_read(struct data_profile *profile, const void *data, size_t size,
		   struct wick_error *err)
{
	AUTO(source) struct source source = { profile, size ? data : "", size, .err = err };
	if (!yaml_parser_initialize(&source.parser))
		return error_no_memory(err);
	yaml_parser_set_input_string(&source.parser, (const uint8_t *)source.text, size);
	int rc = read_stream(&source);
	if (rc == 0 || rc == -ENODATA || source.parser.error == YAML_READER_ERROR)
		return rc;
	size_t line = source.event.start_mark.line;
	const char *cause = text_paste_damage(source.text, size, line);
	if (cause && err) {
		struct wick_error plain = *err;
		error_set(err, rc, "%s, perhaps because of %s", plain.text, cause);
	}
	error_wrap(err, "line %zu", line + 1);
	return rc;
}
