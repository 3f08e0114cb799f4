/* The encoding is varints: strings, labels, label sets, and then windows with their rows. */
#include "userspace/ui/summary.h"

#include <stdio.h>

#include "userspace/formats/protobuf.h"
#include "userspace/profile/import.h"

bool summary_omits_label(const char *key)
{
	static const char *const keys[] = {
		"pid", "tid", "cpu", "thread_name", "trace_id", "span_id", WICK_KEY_ROOT_SPAN
	};
	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		if (!strcmp(key, keys[i]))
			return true;
	return false;
}

const char *summary_measure(const struct wick_profile *profile, size_t type, char text[256])
{
	snprintf(text, 256, "%s/%s", profile_text(profile, profile->types.items[type].type),
		 profile_text(profile, profile->types.items[type].unit));
	return text;
}

int summary_init(struct summary *summary)
{
	*summary = (struct summary){ wick_profile_new(&(struct wick_type_name){ "", "" }, 1, NULL,
						      0) };
	return summary->names ? 0 : -ENOMEM;
}

void summary_drop(struct summary *summary)
{
	wick_profile_free(MOVE(summary->names));
	vec_free(&summary->windows);
	vec_free(&summary->rows);
	map_drop(&summary->by_stamp);
}

struct summarized_window *summary_find(const struct summary *summary, uint64_t stamp)
{
	size_t position = map_get(&summary->by_stamp, stamp);
	return position ? &summary->windows.items[position - 1] : NULL;
}

static int end_window(struct summary *summary, struct summarized_window window)
{
	window.row_count = summary->rows.count - window.first_row;
	return vec_push(&summary->windows, window)
		       ?: map_put(&summary->by_stamp, window.stamp, summary->windows.count);
}

static int add_value(struct summary *summary, struct map *rows, struct summary_row row)
{
	if (row.labels < 0 || row.measure < 0)
		return -ENOMEM;
	uint64_t key = (uint64_t)row.labels << 32 | (uint32_t)row.measure;
	size_t position = map_get(rows, key);
	if (!position)
		return vec_push(&summary->rows, row) ?: map_put(rows, key, summary->rows.count);
	int64_t *sum = &summary->rows.items[position - 1].value;
	*sum = add_saturating(*sum, row.value);
	return 0;
}

static bool is_omitted(const char *key, void *context)
{
	return summary_omits_label(key);
}

static int add_rows(struct summary *summary, struct wick_profile *window)
{
	AUTO(importer) struct importer importer = { .into = summary->names, .from = window };
	AUTO(map) struct map rows = { 0 };
	int rc = wick_profile_filter_labels(window, NULL, &(struct wick_matcher){ is_omitted });
	for (size_t type = 0; rc >= 0 && type < window->types.count; type++) {
		char text[256];
		wick_id measure = wick_string(summary->names, summary_measure(window, type, text));
		rc = add_value(summary, &rows,
			       (struct summary_row){ 0, measure }); /* it has the type */
		for (size_t i = 0; !rc && i < window->samples.count; i++) {
			struct summary_row row = { 0, measure, profile_values(window, i)[type] };
			if (!row.value)
				continue;
			row.labels = import_label_set(&importer, window->samples.items[i].labels);
			rc = add_value(summary, &rows, row);
		}
	}
	vec_each(fact, &window->facts)
		if (rc >= 0 && fact->count)
			rc = add_value(summary, &rows,
				       (struct summary_row){ 0, import_string(&importer, fact->key),
							     fact->count });
	return MIN(rc, 0);
}

int summary_add(struct summary *summary, uint64_t stamp, struct wick_profile *window)
{
	struct summarized_window added = { stamp, 0, -1, summary->rows.count, .is_wanted = true };
	if (!window)
		return end_window(summary, added);
	added.start_ns = MAX(window->header.start_ns, 0);
	added.duration_ns = CLAMP(window->header.duration_ns, 0, INT64_MAX - added.start_ns);
	return add_rows(summary, window) ?: end_window(summary, added);
}

static int put_numbers(byte_list *out, const int64_t *numbers, size_t count)
{
	if (vec_reserve(out, 10 * count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		out->count = proto_varint(out->items + out->count, numbers[i]) - out->items;
	return 0;
}

#define PUT(out, ...)                                                                              \
	put_numbers(out, (int64_t[]){ __VA_ARGS__ }, ARRAY_LEN(((int64_t[]){ __VA_ARGS__ })))

static int encode_names(const struct wick_profile *names, byte_list *out)
{
	int rc = PUT(out, names->strings.list.count, names->labels.count, names->label_sets.count);
	for (size_t id = 1; id < names->strings.list.count; id++) {
		struct string string = names->strings.list.items[id];
		if (rc < 0 || vec_reserve(out, string.length + 1) < 0)
			return -ENOMEM;
		memcpy(out->items + out->count, string.text, string.length + 1);
		out->count += string.length + 1;
	}
	for (size_t id = 1; !rc && id < names->labels.count; id++) {
		const struct wick_label *label = &names->labels.items[id];
		rc = PUT(out, label->number, label->key, label->text, label->unit);
	}
	for (size_t id = 1; !rc && id < names->label_sets.count; id++)
		rc = PUT(out, names->label_sets.items[id].parent, names->label_sets.items[id].item);
	return rc;
}

int summary_encode(const struct summary *summary, byte_list *out)
{
	int rc = encode_names(summary->names, out);
	vec_each(window, &summary->windows) {
		if (rc < 0 || !window->is_wanted)
			continue;
		rc = PUT(out, window->stamp, window->start_ns, window->duration_ns,
			 window->row_count);
		for (size_t i = 0; !rc && i < window->row_count; i++) {
			const struct summary_row *row = &summary->rows.items[window->first_row + i];
			rc = PUT(out, row->labels, row->measure, row->value);
		}
	}
	return rc;
}

static wick_id read_id(struct reader *input, size_t count)
{
	uint64_t id = proto_read_varint(input);
	input->failed = input->failed || id >= count;
	return input->failed ? 0 : (wick_id)id;
}

static int decode_names(struct wick_profile *names, struct reader *input)
{
	uint64_t strings = reader_uleb(input), labels = reader_uleb(input),
		 sets = reader_uleb(input);
	for (size_t id = 1; !input->failed && id < strings; id++) {
		wick_id string = wick_string(names, reader_string(input));
		if (string < 0)
			return string;
		input->failed = input->failed || (size_t)string != id;
	}
	while (!input->failed && names->labels.count < labels) {
		struct wick_label label = { (int64_t)reader_uleb(input) };
		label.key = read_id(input, names->strings.list.count);
		label.text = read_id(input, names->strings.list.count);
		label.unit = read_id(input, names->strings.list.count);
		if (table_append(&names->labels, &label) < 0)
			return -ENOMEM;
	}
	while (!input->failed && names->label_sets.count < sets) {
		struct wick_node node = { read_id(input, names->label_sets.count) };
		node.item = read_id(input, names->labels.count);
		if (table_append(&names->label_sets, &node) < 0)
			return -ENOMEM;
	}
	return 0;
}

int summary_decode(struct summary *summary, struct reader input)
{
	const struct wick_profile *names = summary->names;
	int rc = decode_names(summary->names, &input);
	while (!rc && reader_left(&input)) {
		struct summarized_window window = { reader_uleb(&input),
						    .first_row = summary->rows.count };
		window.start_ns = (int64_t)reader_uleb(&input);
		window.duration_ns = (int64_t)reader_uleb(&input);
		if (window.start_ns < 0 || window.duration_ns < -1 ||
		    window.duration_ns > INT64_MAX - window.start_ns)
			return -EBADMSG;
		for (uint64_t left = reader_uleb(&input); !rc && !input.failed && left; left--) {
			struct summary_row row = { read_id(&input, names->label_sets.count) };
			row.measure = read_id(&input, names->strings.list.count);
			row.value = (int64_t)proto_read_varint(&input);
			rc = vec_push(&summary->rows, row);
		}
		rc = rc ?: end_window(summary, window);
	}
	return rc ?: input.failed ? -EBADMSG : 0;
}
