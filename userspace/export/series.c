#include "userspace/export/series.h"

#include <inttypes.h>

#include "base/text.h"
#include "userspace/profile/import.h"

void series_table_drop(struct series_table *table)
{
	wick_profile_free(MOVE(table->profile));
	vec_free(&table->rows);
	vec_free(&table->kinds);
}

/* Pyroscope shows no frame for a location without a function. */
static int name_locations(struct wick_profile *profile)
{
	for (size_t id = 1; id < profile->locations.count; id++) {
		struct wick_location location = profile->locations.items[id];
		if (location.line)
			continue;
		char text[300];
		snprintf(text, sizeof(text), "%.255s+0x%" PRIx64,
			 text_base_name(profile_text(
				 profile, profile->mappings.items[location.mapping].file)),
			 location.address);
		wick_id name = wick_string(profile, text);
		wick_id function =
			wick_function_add(profile, &(struct wick_function){ name, name });
		int rc = wick_location_set_line(
			profile, (wick_id)id,
			wick_line_add(profile, &(struct wick_line){ function }));
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	return COMPARE(a->kind, b->kind) ?: COMPARE(a->series, b->series) ?: COMPARE(a->stack, b->stack) ?: COMPARE(a->sample, b->sample);
}

/* One for each kind that the sample has a value of. */
static int add_rows(struct series_table *table, struct row row)
{
	const int64_t *values = profile_values(table->profile, row.sample);
	uint32_t added = 0;
	for (size_t type = 0; type < table->kinds.count; type++) {
		row.kind = table->kinds.items[type];
		if (!values[type] || added >> row.kind & 1)
			continue;
		added |= 1U << row.kind;
		if (vec_push(&table->rows, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int make_rows(struct series_table *table)
{
	const struct series_style *style = table->style;
	struct wick_profile *profile = table->profile;
	size_t set_count = profile->label_sets.count;
	AUTO(heap) struct {
		wick_id series, rest;
	} *halves = calloc(set_count, sizeof(*halves));
	if (!halves || vec_reserve(&table->rows, profile->samples.count) < 0)
		return -ENOMEM;
	for (size_t type = 0; type < profile->types.count; type++)
		if (vec_push(&table->kinds,
			     style->mixes_kinds ? KIND_EVENT : kind_at(profile, type)) < 0)
			return -ENOMEM;
	for (size_t id = 1; id < set_count; id++) {
		struct wick_node node = profile->label_sets.items[id];
		const char *key = profile_text(profile, profile->labels.items[node.item].key);
		halves[id] = halves[node.parent];
		wick_id *half = key_is_in(key, style->keys) != style->is_inverted
					? &halves[id].series
					: &halves[id].rest;
		*half = tree_push(&profile->label_sets, *half, node.item);
		if (*half < 0)
			return -ENOMEM;
	}
	for (size_t i = 0; i < profile->samples.count; i++) {
		struct wick_sample sample = profile->samples.items[i];
		wick_id labels = style->slices_keep_series_labels ? sample.labels
								  : halves[sample.labels].rest;
		if (add_rows(table, (struct row){ halves[sample.labels].series, sample.stack,
						  labels, i }) < 0)
			return -ENOMEM;
	}
	vec_sort(&table->rows, compare_rows);
	return 0;
}

int series_table_parse(struct series_table *table, struct reader file,
		       const struct series_style *style, const struct export_config *config)
{
	*table = (struct series_table){ style };
	int rc = window_file_parse(file, &style->window, config, &table->profile) ?: name_locations(table->profile) ?: make_rows(table);
	if (rc < 0)
		return rc;
	wick_profile_trim(table->profile);
	char name[LABEL_NAME_SIZE];
	bool wants_host =
		label_fate(&style->window.labels, config, "node", false, name) != LABEL_DROP;
	table->host = (wants_host ? wick_fact_text(table->profile, "host") : NULL) ?: "";
	return 0;
}

uint64_t series_table_samples(const struct series_table *table, struct row_range rows)
{
	uint64_t count = 0;
	for (uint32_t i = rows.from; i < rows.to; i++) {
		const struct row *row = &table->rows.items[i];
		int64_t of_event = profile_values(table->profile, row->sample)[0];
		/* How many samples of another kind have been summed in a row is not known. */
		count += !of_event ? 1 : row->kind == KIND_EVENT ? of_event : 0;
	}
	return count;
}

const char *series_label(const struct series_table *table, uint32_t row, const char *key)
{
	const struct wick_label *label =
		wick_labels_find(table->profile, table->rows.items[row].series, key);
	return label && label->text ? profile_text(table->profile, label->text) : NULL;
}

/* How much of a slice's tables has been charged for. The sizes below are those of usual records. */
struct meter {
	size_t strings, mappings, functions, locations;
};

static size_t meter_tables(struct meter *seen, const struct wick_profile *slice)
{
	size_t bytes =
		48 * (slice->mappings.count - EXCHANGE(seen->mappings, slice->mappings.count)) +
		28 * (slice->functions.count - EXCHANGE(seen->functions, slice->functions.count));
	for (; seen->strings < slice->strings.list.count; seen->strings++)
		bytes += 3 + slice->strings.list.items[seen->strings].length;
	for (; seen->locations < slice->locations.count; seen->locations++) {
		bytes += 16;
		line_each(line, slice, slice->locations.items[seen->locations].line)
			bytes += 11;
	}
	return bytes;
}

static size_t meter_sample(const struct wick_profile *slice, wick_id stack, wick_id labels)
{
	size_t bytes = 24 + 6 * slice->types.count,
	       frame_bytes = slice->locations.count < 1 << 14 ? 2 : 3;
	tree_each(node, &slice->stacks, stack)
		bytes += frame_bytes;
	tree_each(node, &slice->label_sets, labels)
		bytes += 9;
	return bytes;
}

/* A series' own labels are written out in full. */
static size_t meter_series(const struct wick_profile *profile, wick_id series)
{
	size_t bytes = 160;
	tree_each(node, &profile->label_sets, series) {
		const struct wick_label *label = &profile->labels.items[node->item];
		bytes += 10 + profile->strings.list.items[label->key].length +
			 profile->strings.list.items[label->text].length;
	}
	return bytes;
}

static struct wick_profile *new_slice(const struct series_table *table, enum sample_kind kind)
{
	const struct wick_profile *window = table->profile;
	AUTO(wick_profile) struct wick_profile *slice = wick_profile_new_like(window);
	if (!slice)
		return NULL;
	const struct kind_spec *spec = &kind_specs[kind];
	/* Parca takes a profile with a duration for a difference, and adds those up. */
	wick_profile_set_time(slice, window->header.start_ns,
			      spec->is_level ? 0 : window->header.duration_ns);
	slice->types.count = 0;
	for (size_t type = 0; type < window->types.count; type++)
		if (table->kinds.items[type] == kind)
			slice->types.items[slice->types.count++] = slice->types.items[type];
	if (kind == KIND_EVENT)
		return MOVE(slice);
	slice->header.default_sample_type = 0;
	return profile_set_period(slice, spec->period_type.type, spec->period_type.unit, 1) < 0
		       ? NULL
		       : MOVE(slice);
}

static const int64_t *values_of(const struct series_table *table, const struct row *row,
				int64_t *out)
{
	const int64_t *values = profile_values(table->profile, row->sample);
	for (size_t type = 0, count = 0; type < table->kinds.count; type++)
		if (table->kinds.items[type] == row->kind)
			out[count++] = values[type];
	return out;
}

struct wick_profile *series_slice(const struct series_table *table, struct allowance *left)
{
	const struct wick_profile *window = table->profile;
	const struct series_style *style = table->style;
	const struct row *first = &table->rows.items[left->rows.from], *row = first;
	AUTO(wick_profile) struct wick_profile *slice = new_slice(table, first->kind);
	if (!slice)
		return NULL;
	AUTO(importer) struct importer importer = { .into = slice, .from = window };
	struct meter meter = { 0 };
	int64_t values[WICK_MAX_SAMPLE_TYPES];
	do {
		if (row == first || row->series != row[-1].series)
			left->bytes -= (int64_t)meter_series(window, row->series);
		wick_id stack = import_stack(&importer, row->stack),
			labels = import_label_set(&importer, row->labels);
		if (wick_sample_add(slice, stack, labels,
				    window->samples.items[row->sample].time_ns,
				    values_of(table, row, values)) < 0)
			return NULL;
		left->bytes -=
			(int64_t)(meter_sample(slice, stack, labels) + meter_tables(&meter, slice));
		row++;
	} while (++left->rows.from < left->rows.to && left->bytes > 0 &&
		 slice->samples.count != style->max_rows && row->kind == first->kind &&
		 (style->slices_span_series || row->series == first->series));
	return MOVE(slice);
}
