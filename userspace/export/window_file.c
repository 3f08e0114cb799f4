#include "userspace/export/window_file.h"

#include <inttypes.h>

#include "base/text.h"
#include "userspace/export/records.h"
#include "userspace/formats/message.h"
#include "userspace/formats/parsers.h"
#include "userspace/formats/pprof_fields.h"
#include "userspace/profile/kinds.h"

#define MAX_TABLE_BYTES (256 * MIB)

struct key {
	wick_id id; /* in the file's profile */
	bool is_number;
	enum label_fate fate;
	wick_id name;
	uint32_t value_count;
};

struct loader {
	const struct window_style *style;
	const struct export_config *config;
	struct wick_profile *profile;
	struct message tables; /* every record but the samples */
	uint64_t location_count;
	size_t type_count;   /* in the file */
	size_t off_cpu_type; /* or 0 */
	id_list strings;     /* by index in the file */
	wick_id timestamp_key, cut_location;
	VEC(struct key) keys;
	struct map key_positions;

	byte_list last_frames;
	wick_id last_stack;
	id_list frames, labels, doubtful_labels;
	tree_path stack_path, label_path;
};

static void loader_drop(struct loader *loader)
{
	wick_profile_free(loader->profile);
	message_drop(&loader->tables);
	vec_free(&loader->strings);
	vec_free(&loader->keys);
	map_drop(&loader->key_positions);
	vec_free(&loader->last_frames);
	vec_free(&loader->frames);
	vec_free(&loader->labels);
	vec_free(&loader->doubtful_labels);
	vec_free(&loader->stack_path);
	vec_free(&loader->label_path);
}

static int keep_table(struct proto_field *record, struct reader whole, void *context)
{
	struct loader *loader = context;
	if (record->id == PPROF_SAMPLE)
		return 0;
	if (record->id == PPROF_LOCATION) { /* the store numbers them in order, as the model does */
		uint64_t id = 0;
		for (struct proto_field field; !id && proto_next(&record->bytes, &field);)
			id = field.id == LOCATION_ID ? field.number : 0;
		if (id != ++loader->location_count)
			return -EBADMSG;
	}
	message_append(&loader->tables, whole.data, whole.size);
	return loader->tables.failed			      ? -ENOMEM
	       : loader->tables.bytes.count > MAX_TABLE_BYTES ? -EBADMSG
							      : 0;
}

/* To a server, a wait's weight and the CPU time before it would be more CPU time. */
static void find_wait_types(struct loader *loader)
{
	struct wick_profile *profile = loader->profile;
	loader->type_count = profile->types.count;
	loader->off_cpu_type = kinds_find(profile, COLUMN_OFF_CPU);
	if (loader->off_cpu_type && kinds_find(profile, COLUMN_CPU_DELTA) == loader->type_count - 1)
		profile->types.count--;
}

static int read_tables(struct loader *loader)
{
	struct reader tables = reader_of(loader->tables.bytes.items, loader->tables.bytes.count);
	struct wick_profile *profile = loader->profile = profile_new_empty();
	struct wick_error err;
	int rc = profile ? pprof_parse(tables, profile, &err) : -ENOMEM;
	if (rc < 0 || !profile->types.count)
		return rc == -ENOMEM ? rc : -EBADMSG;
	for (struct proto_field record; proto_next(&tables, &record);) {
		if (record.id != PPROF_STRING)
			continue;
		wick_id id =
			wick_string_n(profile, (const char *)record.bytes.data, record.bytes.size);
		if (id < 0 || vec_push(&loader->strings, id) < 0)
			return -ENOMEM;
	}
	message_drop(&loader->tables);
	find_wait_types(loader);
	loader->timestamp_key = wick_string(profile, WICK_KEY_TIMESTAMP);
	loader->cut_location = wick_location_named(profile, 0, "[truncated: server limit]");
	return loader->timestamp_key < 0 || loader->cut_location < 0 ? -ENOMEM : 0;
}

static struct key *key_find(struct loader *loader, wick_id id, bool is_number)
{
	uint64_t position = map_get(&loader->key_positions, 2ULL * id + is_number);
	if (position)
		return &loader->keys.items[position - 1];
	char name[LABEL_NAME_SIZE];
	struct key key = { id, is_number };
	key.fate = label_fate(&loader->style->labels, loader->config,
			      profile_text(loader->profile, id), is_number, name);
	key.name = key.fate == LABEL_DROP ? 0 : wick_string(loader->profile, name);
	if (key.name < 0 || vec_push(&loader->keys, key) < 0 ||
	    map_put(&loader->key_positions, 2ULL * id + is_number, loader->keys.count) < 0)
		return NULL;
	return &loader->keys.items[loader->keys.count - 1];
}

static wick_id shorten(struct wick_profile *profile, wick_id string)
{
	struct string text = profile->strings.list.items[string];
	if (text.length <= LABEL_MAX_VALUE_BYTES)
		return string;
	size_t length = LABEL_MAX_VALUE_BYTES;
	while ((text.text[length] & 0xc0) == 0x80)
		length--;
	return wick_string_n(profile, text.text, length);
}

static int read_label(struct loader *loader, struct reader bytes, int64_t *time_ns)
{
	enum {
		KEY = 1,
		TEXT,
		NUMBER,
		UNIT
	};
	uint64_t n[UNIT + 1] = { 0 };
	for (struct proto_field field; proto_next(&bytes, &field);)
		n[field.id <= UNIT ? field.id : 0] = field.number;
	if (bytes.failed || MAX(MAX(n[KEY], n[TEXT]), n[UNIT]) >= loader->strings.count)
		return -EBADMSG;
	struct wick_profile *profile = loader->profile;
	const wick_id *strings = loader->strings.items;
	if (strings[n[KEY]] == loader->timestamp_key) {
		*time_ns = loader->style->keeps_times ? (int64_t)n[NUMBER] : 0;
		return 0;
	}
	struct key *key = key_find(loader, strings[n[KEY]], !strings[n[TEXT]]);
	if (!key || key->fate == LABEL_DROP || (key->is_number && !n[NUMBER] && !n[UNIT]))
		return key ? 0 : -ENOMEM;
	struct wick_label label = { .key = key->name, .text = shorten(profile, strings[n[TEXT]]) };
	if (key->is_number && loader->style->labels.is_prometheus) {
		char digits[24];
		snprintf(digits, sizeof(digits), "%" PRId64, (int64_t)n[NUMBER]);
		label.text = wick_string(profile, digits);
	} else if (key->is_number) {
		label.number = (int64_t)n[NUMBER];
		label.unit = n[UNIT] == n[KEY] ? 0 : strings[n[UNIT]];
	}
	size_t known = profile->labels.count;
	wick_id id = label.text < 0 ? -ENOMEM : table_intern(&profile->labels, &label);
	key->value_count += profile->labels.count - known;
	id_list *list = key->fate == LABEL_KEEP ? &loader->labels : &loader->doubtful_labels;
	return id < 0 ? id : list->count == WICK_MAX_LABELS ? -EBADMSG : vec_push(list, id);
}

/* Renaming can make two keys one. The first stays, and known labels come first. */
static wick_id make_label_set(struct loader *loader)
{
	id_list *ids = &loader->labels;
	const struct wick_label *labels = loader->profile->labels.items;
	vec_each(id, &loader->doubtful_labels)
		if (ids->count < LABEL_MAX_FOR_SAMPLE && vec_push(ids, *id) < 0)
			return -ENOMEM;
	profile_sort_labels(loader->profile, ids);
	size_t kept = 0;
	vec_each(id, ids)
		if (!kept || labels[*id].key != labels[ids->items[kept - 1]].key)
			ids->items[kept++] = *id;
	return tree_push_path(&loader->profile->label_sets, &loader->label_path, ids->items, kept);
}

/* Append the numbers of a repeated field, which come packed or one at a time. */
static size_t unpack(struct proto_field *field, int64_t *out, size_t count, size_t room)
{
	if (field->wire == WIRE_VARINT && count < room)
		out[count] = (int64_t)field->number;
	count += field->wire == WIRE_VARINT;
	for (; reader_left(&field->bytes) && count < room; count++)
		out[count] = (int64_t)proto_read_varint(&field->bytes);
	return count + (field->bytes.failed || reader_left(&field->bytes) ? room : 0);
}

static int add_frame(struct loader *loader, uint64_t id)
{
	if (!id || id > loader->location_count || loader->frames.count == WICK_MAX_STACK_DEPTH)
		return -EBADMSG;
	return vec_push(&loader->frames, (wick_id)id);
}

/* `packed` follows any frames that came one at a time. The store puts equal stacks together. */
static wick_id make_stack(struct loader *loader, struct reader packed)
{
	byte_list *last = &loader->last_frames;
	id_list *frames = &loader->frames;
	bool is_whole = !frames->count && packed.size;
	if (is_whole && packed.size == last->count &&
	    !memcmp(packed.data, last->items, last->count))
		return loader->last_stack;
	last->count = 0;
	if (is_whole && vec_reserve(last, packed.size) == 0)
		memcpy(last->items, packed.data, last->count = packed.size);
	while (reader_left(&packed)) {
		int rc = add_frame(loader, proto_read_varint(&packed));
		if (rc < 0)
			return rc;
	}
	size_t max_depth = loader->style->max_depth;
	if (max_depth && frames->count > max_depth) {
		frames->count = max_depth;
		frames->items[max_depth - 1] = loader->cut_location;
	}
	id_list_reverse(frames);
	return loader->last_stack = tree_push_path(&loader->profile->stacks, &loader->stack_path,
						   frames->items, frames->count);
}

static int read_sample(struct proto_field *record, struct reader whole, void *context)
{
	struct loader *loader = context;
	if (record->id != PPROF_SAMPLE)
		return 0;
	loader->frames.count = loader->labels.count = loader->doubtful_labels.count = 0;
	int64_t values[WICK_MAX_SAMPLE_TYPES], time_ns = 0;
	size_t value_count = 0, type_count = loader->type_count;
	struct reader packed = { 0 };
	int rc = 0;
	for (struct proto_field field; !rc && proto_next(&record->bytes, &field);) {
		if (field.id == SAMPLE_LABEL)
			rc = read_label(loader, field.bytes, &time_ns);
		else if (field.id == SAMPLE_VALUES)
			value_count = unpack(&field, values, value_count,
					     type_count + (type_count < ARRAY_LEN(values)));
		else if (field.id == SAMPLE_LOCATIONS && packed.size)
			rc = -EBADMSG;
		else if (field.id == SAMPLE_LOCATIONS && field.wire == WIRE_BYTES)
			packed = field.bytes;
		else if (field.id == SAMPLE_LOCATIONS)
			rc = add_frame(loader, field.number);
	}
	if (rc < 0 || record->bytes.failed || value_count != type_count)
		return rc ?: -EBADMSG;
	if (loader->off_cpu_type && values[loader->off_cpu_type])
		values[0] = 0;
	return wick_sample_add(loader->profile, make_stack(loader, packed), make_label_set(loader),
			       time_ns, values);
}

static bool is_too_varied(const char *name, void *context)
{
	const struct loader *loader = context;
	vec_each(key, &loader->keys)
		if (key->fate == LABEL_KEEP_IF_FEW && key->value_count > LABEL_MAX_VALUES &&
		    (!name || !strcmp(name, profile_text(loader->profile, key->name))))
			return true;
	return false;
}

int window_file_parse(struct reader file, const struct window_style *style,
		      const struct export_config *config, struct wick_profile **out)
{
	AUTO(loader) struct loader loader = { .style = style, .config = config };
	int rc = records_each(file, keep_table, &loader) ?: read_tables(&loader) ?: records_each(file, read_sample, &loader);
	if (rc == 0 && is_too_varied(NULL, &loader))
		rc = wick_profile_filter_labels(loader.profile, NULL,
						&(struct wick_matcher){ is_too_varied, &loader });
	if (rc < 0)
		return rc;
	*out = MOVE(loader.profile);
	return 0;
}

struct tally {
	uint64_t samples;
	bool has_strings;
};

static int count_sample(struct proto_field *record, struct reader whole, void *context)
{
	struct tally *tally = context;
	tally->has_strings |= record->id == PPROF_STRING;
	for (struct proto_field field;
	     record->id == PPROF_SAMPLE && proto_next(&record->bytes, &field);) {
		if (field.id == SAMPLE_VALUES) {
			uint64_t count =
				field.wire == WIRE_BYTES ? reader_uleb(&field.bytes) : field.number;
			/* One of another kind has no period of the event, and may have a weight. */
			bool is_other = reader_left(&field.bytes) && !reader_uleb(&field.bytes);
			tally->samples += is_other || !count ? 1 : count;
			break;
		}
	}
	return 0;
}

int window_file_count(struct reader file, uint64_t *samples)
{
	struct tally tally = { 0 };
	int rc = records_each(file, count_sample, &tally);
	*samples = tally.samples;
	return rc ?: tally.has_strings ? 0 : -EBADMSG;
}
