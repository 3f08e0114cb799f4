/* Strings, mappings and locations keep their ids: entry 0 is "none" in OTLP too. */
#include "userspace/formats/otlp.h"

#include "base/text.h"
#include "userspace/profile/kinds.h"
#include "userspace/profile/model.h"

enum {
	REQUEST_RESOURCE_PROFILES = 1,
	REQUEST_DICTIONARY
};
enum {
	MAPPING_TABLE = 1,
	LOCATION_TABLE,
	FUNCTION_TABLE,
	LINK_TABLE,
	STRING_TABLE,
	ATTRIBUTE_TABLE,
	STACK_TABLE
};
enum {
	RESOURCE = 1,
	SCOPE_PROFILES
};
enum {
	RESOURCE_ATTRIBUTES = 1
};
enum {
	SCOPE = 1,
	PROFILES
};
enum {
	SCOPE_NAME = 1,
	SCOPE_VERSION
};
enum {
	PROFILE_TYPE = 1,
	PROFILE_SAMPLES,
	PROFILE_TIME,
	PROFILE_DURATION,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD
};
enum {
	SAMPLE_STACK = 1,
	SAMPLE_ATTRIBUTES,
	SAMPLE_LINK,
	SAMPLE_VALUES
};
enum {
	STACK_LOCATIONS = 1
};
enum {
	LOCATION_MAPPING = 1,
	LOCATION_ADDRESS,
	LOCATION_LINES,
	LOCATION_ATTRIBUTES
};
enum {
	MAPPING_START = 1,
	MAPPING_LIMIT,
	MAPPING_OFFSET,
	MAPPING_FILE,
	MAPPING_ATTRIBUTES
};
enum {
	LINK_TRACE = 1,
	LINK_SPAN
};
enum {
	PAIR_KEY = 1,
	PAIR_VALUE,
	PAIR_UNIT
};
enum {
	VALUE_STRING = 1,
	VALUE_BOOL,
	VALUE_INT
};

const char *const otlp_sample_keys[] = {
	"trace_id",	   "span_id",	       "thread.name", "thread.id", "cpu.logical_number",
	WICK_KEY_ENDPOINT, WICK_KEY_ROOT_SPAN, "probe",	      "state",	   NULL
};

/* The first two are positions in otlp_sample_keys. */
enum role {
	ROLE_TRACE,
	ROLE_SPAN,
	ROLE_SAMPLE,
	ROLE_RESOURCE
};

struct encoder {
	struct wick_profile *profile;
	struct message *out;
	struct message tables; /* entries that are numbered as they are first used */
	struct map attributes, stacks, links;
	uint8_t *roles; /* by label */
	size_t function_copies;
	bool counts_cpu; /* so that "cpu" follows from "samples" */
};

static void encoder_drop(struct encoder *encoder)
{
	message_drop(&encoder->tables);
	map_drop(&encoder->attributes);
	map_drop(&encoder->stacks);
	map_drop(&encoder->links);
	free(encoder->roles);
}

/* @return true if `key` has just been given its index, and the caller must write the entry. */
static bool claim(struct encoder *encoder, struct map *table, uint64_t key, uint64_t *index)
{
	*index = map_get(table, key);
	if (*index)
		return false;
	*index = table->count + 1;
	encoder->out->failed |= map_put(table, key, *index) < 0;
	return true;
}

static void write_value(struct message *out, unsigned kind, const char *text, int64_t number)
{
	size_t value = message_open(out, PAIR_VALUE);
	if (kind == VALUE_STRING)
		message_text(out, kind, text);
	else
		message_number(out, kind, number);
	message_close(out, value);
}

/* Values are written out, since neither Pyroscope nor Parca looks one up by index. */
static uint64_t attribute_index(struct encoder *encoder, struct wick_label label, unsigned kind)
{
	wick_id id = label.key < 0 || label.text < 0
			     ? -ENOMEM
			     : table_intern(&encoder->profile->labels, &label);
	uint64_t index = 0;
	encoder->out->failed |= id < 0;
	if (id < 0 || !claim(encoder, &encoder->attributes, id, &index))
		return index;
	size_t entry = message_open(&encoder->tables, ATTRIBUTE_TABLE);
	message_number(&encoder->tables, PAIR_KEY, label.key);
	write_value(&encoder->tables, kind, profile_text(encoder->profile, label.text),
		    label.number);
	if (label.unit)
		message_number(&encoder->tables, PAIR_UNIT, label.unit);
	message_close(&encoder->tables, entry);
	return index;
}

static uint64_t text_attribute(struct encoder *encoder, const char *key, const char *text)
{
	struct wick_label label = { .key = wick_string(encoder->profile, key),
				    .text = wick_string(encoder->profile, text) };
	return attribute_index(encoder, label, VALUE_STRING);
}

static uint64_t stack_index(struct encoder *encoder, wick_id stack)
{
	uint64_t index = 0;
	if (!stack || !claim(encoder, &encoder->stacks, stack, &index))
		return index;
	size_t entry = message_open(&encoder->tables, STACK_TABLE);
	size_t list = message_open(&encoder->tables, STACK_LOCATIONS);
	tree_each(node, &encoder->profile->stacks, stack)
		message_varint(&encoder->tables, node->item);
	message_close(&encoder->tables, list);
	message_close(&encoder->tables, entry);
	return index;
}

static bool parse_hex(const char *text, uint8_t *out, size_t size)
{
	if (strlen(text) != 2 * size || text[strspn(text, "0123456789abcdefABCDEF")])
		return false;
	for (size_t i = 0; i < size; i++)
		out[i] = strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	return true;
}

/* A link needs both ids. @return 0 if they do not make one. */
static uint64_t link_index(struct encoder *encoder, wick_id set)
{
	const struct wick_profile *profile = encoder->profile;
	wick_id ids[2] = { 0 };
	tree_each(node, &profile->label_sets, set)
		if (encoder->roles[node->item] <= ROLE_SPAN)
			ids[encoder->roles[node->item]] = profile->labels.items[node->item].text;
	uint8_t trace[16], span[8];
	uint64_t index = 0;
	if (!parse_hex(profile_text(profile, ids[ROLE_TRACE]), trace, sizeof(trace)) ||
	    !parse_hex(profile_text(profile, ids[ROLE_SPAN]), span, sizeof(span)) ||
	    !claim(encoder, &encoder->links, (uint64_t)ids[ROLE_TRACE] << 32 | ids[ROLE_SPAN],
		   &index))
		return index;
	size_t entry = message_open(&encoder->tables, LINK_TABLE);
	message_bytes(&encoder->tables, LINK_TRACE, trace, sizeof(trace));
	message_bytes(&encoder->tables, LINK_SPAN, span, sizeof(span));
	message_close(&encoder->tables, entry);
	return index;
}

static void write_sample(struct encoder *encoder, struct wick_sample sample, int64_t value)
{
	struct message *out = encoder->out;
	size_t entry = message_open(out, PROFILE_SAMPLES);
	message_number(out, SAMPLE_STACK, stack_index(encoder, sample.stack));
	uint64_t link = link_index(encoder, sample.labels);
	tree_each(node, &encoder->profile->label_sets, sample.labels) {
		enum role role = encoder->roles[node->item];
		struct wick_label label = encoder->profile->labels.items[node->item];
		if (role == ROLE_SAMPLE || (role < ROLE_SAMPLE && !link))
			message_number(out, SAMPLE_ATTRIBUTES,
				       attribute_index(encoder, label,
						       label.text ? VALUE_STRING : VALUE_INT));
	}
	if (link)
		message_number(out, SAMPLE_LINK, link);
	size_t values = message_open(out, SAMPLE_VALUES);
	message_varint(out, value);
	message_close(out, values);
	message_close(out, entry);
}

static bool type_is(const struct wick_profile *profile, size_t type, const char *name)
{
	return type < profile->types.count &&
	       !strcmp(profile_text(profile, profile->types.items[type].type), name);
}

/* Servers read samples/count with a period as CPU time, so sending both would double it. */
static bool counts_cpu(const struct wick_profile *profile)
{
	if (!type_is(profile, 0, "samples") || !type_is(profile, 1, "cpu"))
		return false;
	for (size_t i = 0; i < profile->samples.count; i++) {
		const int64_t *values = profile_values(profile, i);
		if ((__int128)values[0] * profile->header.period != values[1])
			return false;
	}
	return true;
}

static void write_profile(struct encoder *encoder, size_t type, size_t from, size_t to)
{
	const struct wick_profile *profile = encoder->profile;
	const struct wick_header *header = &profile->header;
	struct message *out = encoder->out;
	while (from < to && !profile_values(profile, from)[type])
		from++;
	if (from == to) /* Parca refuses a profile without samples */
		return;
	size_t entry = message_open(out, PROFILES);
	struct wick_value_type own = profile->types.items[type];
	MESSAGE_NUMBERS(out, PROFILE_TYPE, own.type, own.unit);
	message_varint(out, PROFILE_TIME << 3 | WIRE_FIXED64);
	message_append(out, &(uint64_t){ htole64(header->start_ns) }, sizeof(uint64_t));
	if (!kind_specs[kind_at(profile, type)].is_level) /* or Parca would add windows up */
		message_number(out, PROFILE_DURATION, header->duration_ns);
	bool has_period = type_is(profile, type, "samples") || own.type == header->period_type.type;
	struct wick_value_type period = has_period ? header->period_type : own;
	MESSAGE_NUMBERS(out, PROFILE_PERIOD_TYPE, period.type, period.unit);
	if (has_period)
		message_number(out, PROFILE_PERIOD, header->period);
	for (; from < to; from++)
		if (profile_values(profile, from)[type])
			write_sample(encoder, profile->samples.items[from],
				     profile_values(profile, from)[type]);
	message_close(out, entry);
}

static void write_pair(struct message *out, const char *key, const char *text, int64_t number)
{
	size_t pair = message_open(out, RESOURCE_ATTRIBUTES);
	message_text(out, PAIR_KEY, key);
	write_value(out, *text ? VALUE_STRING : VALUE_INT, text, number);
	message_close(out, pair);
}

static void write_resource(struct encoder *encoder, size_t from, size_t to)
{
	const struct wick_profile *profile = encoder->profile;
	struct message *out = encoder->out;
	wick_id set = profile->samples.items[from].labels;
	size_t entry = message_open(out, REQUEST_RESOURCE_PROFILES);
	size_t resource = message_open(out, RESOURCE);
	tree_each(node, &profile->label_sets, set) {
		const struct wick_label *label = &profile->labels.items[node->item];
		if (encoder->roles[node->item] == ROLE_RESOURCE)
			write_pair(out, profile_text(profile, label->key),
				   profile_text(profile, label->text), label->number);
	}
	const char *host = wick_fact_text(profile, "host");
	if (host && !wick_labels_find(profile, set, "host.name"))
		write_pair(out, "host.name", host, 0);
	message_close(out, resource);

	size_t profiles = message_open(out, SCOPE_PROFILES), scope = message_open(out, SCOPE);
	message_text(out, SCOPE_NAME, "wick");
	message_text(out, SCOPE_VERSION, WICK_VERSION);
	message_close(out, scope);
	bool has_count = type_is(profile, 0, "samples") && profile->types.count > 1;
	for (size_t type = 0; type < profile->types.count; type++)
		if (!has_count || type != encoder->counts_cpu)
			write_profile(encoder, type, from, to);
	message_close(out, profiles);
	message_close(out, entry);
}

static wick_id next_resource_node(const struct encoder *encoder, wick_id set)
{
	const struct wick_node *nodes = encoder->profile->label_sets.items;
	while (set && encoder->roles[nodes[set].item] != ROLE_RESOURCE)
		set = nodes[set].parent;
	return set;
}

static bool same_resource(const struct encoder *encoder, wick_id a, wick_id b)
{
	const struct wick_node *nodes = encoder->profile->label_sets.items;
	for (; a != b; a = nodes[a].parent, b = nodes[b].parent) {
		a = next_resource_node(encoder, a);
		b = next_resource_node(encoder, b);
		if (nodes[a].item != nodes[b].item)
			return false;
	}
	return true;
}

static const char *frame_type(const struct wick_profile *profile, wick_id location)
{
	static const char *const languages[][2] = {
		{ "[runtime:python]", "cpython" }, { "[runtime:java]", "jvm" },
		{ "[runtime:jvm]", "jvm" },	   { "[runtime:javascript]", "v8js" },
		{ "[runtime:node]", "v8js" },	   { "[runtime:v8]", "v8js" },
		{ "[runtime:ruby]", "ruby" },	   { "[runtime:php]", "php" },
		{ "[runtime:perl]", "perl" },	   { "[runtime:dotnet]", "dotnet" },
		{ "[runtime:erlang]", "beam" },	   { "[runtime:luajit]", "luajit" },
	};
	enum wick_frame_kind kind = wick_location_kind(profile, location);
	wick_id file = profile->mappings.items[profile->locations.items[location].mapping].file;
	for (size_t i = 0; kind == WICK_FRAME_RUNTIME && i < ARRAY_LEN(languages); i++)
		if (!strcmp(profile_text(profile, file), languages[i][0]))
			return languages[i][1];
	if (kind == WICK_FRAME_GO)
		return "go";
	return kind == WICK_FRAME_NATIVE ? "native" : kind == WICK_FRAME_KERNEL ? "kernel" : NULL;
}

static void write_mapping(struct encoder *encoder, struct wick_mapping mapping)
{
	static const char *const flags[] = { "pprof.mapping.has_functions",
					     "pprof.mapping.has_filenames",
					     "pprof.mapping.has_line_numbers",
					     "pprof.mapping.has_inline_frames" };
	struct message *out = encoder->out;
	size_t entry = message_open(out, MAPPING_TABLE);
	message_number(out, MAPPING_START, mapping.start);
	message_number(out, MAPPING_LIMIT, mapping.limit);
	message_number(out, MAPPING_OFFSET, mapping.offset);
	message_number(out, MAPPING_FILE, mapping.file);
	if (mapping.build_id)
		message_number(out, MAPPING_ATTRIBUTES,
			       text_attribute(encoder, "process.executable.build_id.gnu",
					      profile_text(encoder->profile, mapping.build_id)));
	for (size_t bit = 0; bit < ARRAY_LEN(flags); bit++) {
		if (!(mapping.flags >> bit & 1))
			continue;
		struct wick_label flag = { .key = wick_string(encoder->profile, flags[bit]),
					   .number = true };
		message_number(out, MAPPING_ATTRIBUTES, attribute_index(encoder, flag, VALUE_BOOL));
	}
	message_close(out, entry);
}

static void write_locations(struct encoder *encoder)
{
	const struct wick_profile *profile = encoder->profile;
	struct message *out = encoder->out;
	wick_id last_mapping = 0;
	uint64_t type = 0;
	for (size_t id = 1; id < profile->locations.count; id++) {
		const struct wick_location *location = &profile->locations.items[id];
		if (location->mapping != EXCHANGE(last_mapping, location->mapping)) {
			const char *name =
				location->mapping ? frame_type(profile, (wick_id)id) : NULL;
			type = name ? text_attribute(encoder, "profile.frame.type", name) : 0;
		}
		size_t entry = message_open(out, LOCATION_TABLE);
		message_number(out, LOCATION_MAPPING, location->mapping);
		message_number(out, LOCATION_ADDRESS, location->address);
		line_each(line, profile, location->line)
			MESSAGE_NUMBERS(out, LOCATION_LINES,
					line->function * encoder->function_copies, line->line,
					line->column);
		if (type)
			message_number(out, LOCATION_ATTRIBUTES, type);
		message_close(out, entry);
	}
}

static void write_dictionary(struct encoder *encoder)
{
	const struct wick_profile *profile = encoder->profile;
	struct message *out = encoder->out;
	size_t dictionary = message_open(out, REQUEST_DICTIONARY);
	for (unsigned table = MAPPING_TABLE; table <= STACK_TABLE; table++)
		message_bytes(out, table, NULL, 0);
	for (size_t id = 1; id < profile->mappings.count; id++)
		write_mapping(encoder, profile->mappings.items[id]);
	write_locations(encoder);
	for (size_t id = 1; id < profile->functions.count; id++) {
		const struct wick_function *function = &profile->functions.items[id];
		for (size_t copy = 0; copy < encoder->function_copies; copy++)
			MESSAGE_NUMBERS(out, FUNCTION_TABLE, function->name, function->system_name,
					function->file, function->start_line);
	}
	for (size_t id = 1; id < profile->strings.list.count; id++)
		message_text(out, STRING_TABLE, profile_text(profile, (wick_id)id));
	message_append(out, encoder->tables.bytes.items, encoder->tables.bytes.count);
	message_close(out, dictionary);
}

static enum role role_of(const char *key)
{
	for (size_t i = 0; otlp_sample_keys[i]; i++)
		if (!strcmp(key, otlp_sample_keys[i]))
			return MIN(i, ROLE_SAMPLE);
	return ROLE_RESOURCE;
}

int otlp_write(struct wick_profile *profile, bool doubles_functions, struct message *out)
{
	AUTO(encoder)
	struct encoder encoder = { .profile = profile,
				   .out = out,
				   .function_copies = 1 + doubles_functions,
				   .roles = malloc(profile->labels.count),
				   .counts_cpu = counts_cpu(profile) };
	if (!encoder.roles)
		return -ENOMEM;
	for (size_t id = 0; id < profile->labels.count; id++)
		encoder.roles[id] = role_of(profile_text(profile, profile->labels.items[id].key));
	const struct wick_sample *samples = profile->samples.items;
	for (size_t from = 0, to = 0; from < profile->samples.count; from = to) {
		while (to < profile->samples.count &&
		       same_resource(&encoder, samples[from].labels, samples[to].labels))
			to++;
		write_resource(&encoder, from, to);
	}
	write_dictionary(&encoder);
	return out->failed || encoder.tables.failed ? -ENOMEM : 0;
}
