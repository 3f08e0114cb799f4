#include "userspace/ui/chart.h"

#include <math.h>

#define MOST_ROWS 256

struct buckets buckets_of(struct span range, size_t most, int64_t grain_ns)
{
	int64_t length_ns = range.end_ns - range.start_ns;
	int64_t width_ns = (length_ns - 1) / (int64_t)most + 1;
	if (grain_ns > 1 && grain_ns < length_ns && length_ns < INT64_MAX / 2)
		width_ns = roundup(width_ns, grain_ns);
	return (struct buckets){ range, width_ns, (length_ns - 1) / width_ns + 1 };
}

void buckets_add(const struct buckets *buckets, double *cells, struct span span, double value)
{
	int64_t origin_ns = buckets->range.start_ns;
	if (span.end_ns == span.start_ns) {
		if (span.start_ns >= origin_ns && span.start_ns < buckets->range.end_ns)
			cells[(span.start_ns - origin_ns) / buckets->width_ns] += value;
		return;
	}
	double each_ns = value / (double)(span.end_ns - span.start_ns);
	int64_t end_ns = MIN(span.end_ns, buckets->range.end_ns) - origin_ns;
	for (int64_t at_ns = MAX(span.start_ns, origin_ns) - origin_ns; at_ns < end_ns;) {
		int64_t part_ns =
			MIN(end_ns - at_ns, buckets->width_ns - at_ns % buckets->width_ns);
		cells[at_ns / buckets->width_ns] += each_ns * (double)part_ns;
		at_ns += part_ns;
	}
}

static int add_row(struct chart *chart, wick_id name)
{
	double *cells = vec_reserve(&chart->rows, 1) < 0
				? NULL
				: calloc(chart->buckets->count, sizeof(double));
	return cells ? vec_push(&chart->rows, (struct chart_row){ name, 0, cells }) : -ENOMEM;
}

wick_id chart_name(struct chart *chart, const char *name)
{
	if (!chart->rows.count && (strings_init(&chart->names) < 0 || add_row(chart, 0) < 0))
		return -ENOMEM;
	wick_id id = strings_intern(&chart->names, name, strlen(name));
	while (id >= 0 && chart->row_of.count < chart->names.list.count)
		if (vec_push(&chart->row_of, 0) < 0)
			return -ENOMEM;
	return id;
}

static void move_to_rest(struct chart *chart, struct chart_row *row)
{
	struct chart_row *rest = chart->rows.items;
	for (size_t i = 0; i < chart->buckets->count; i++)
		rest->cells[i] += EXCHANGE(row->cells[i], 0);
	rest->total += EXCHANGE(row->total, 0);
	chart->row_of.items[row->name] = 0;
}

static struct chart_row *find_row(struct chart *chart, wick_id name)
{
	wick_id *position = &chart->row_of.items[name];
	if (*position || !name)
		return &chart->rows.items[*position];
	if (chart->rows.count < MOST_ROWS && add_row(chart, name) < 0)
		return NULL;
	struct chart_row *lightest = &chart->rows.items[chart->rows.count - 1];
	for (struct chart_row *row = chart->rows.items + 1;
	     row < chart->rows.items + chart->rows.count; row++)
		if (row->total < lightest->total)
			lightest = row;
	move_to_rest(chart, lightest);
	lightest->name = name;
	*position = (wick_id)(lightest - chart->rows.items);
	return lightest;
}

int chart_add(struct chart *chart, wick_id name, struct span span, double value)
{
	struct span range = chart->buckets->range;
	if (name < 0 || value == 0 || span.end_ns < range.start_ns || span.start_ns >= range.end_ns)
		return MIN(name, 0);
	struct chart_row *row = find_row(chart, name);
	if (!row)
		return -ENOMEM;
	row->total += fabs(value);
	buckets_add(chart->buckets, row->cells, span, value);
	return 0;
}

static int compare_rows(const void *left, const void *right)
{
	const struct chart_row *a = left, *b = right;
	return COMPARE(!!a->name, !!b->name) ?: COMPARE(b->total, a->total) ?: COMPARE(a->name, b->name);
}

void chart_print(struct chart *chart, size_t most, struct json_stream *json)
{
	vec_sort(&chart->rows, compare_rows);
	size_t named = chart->rows.count ? MIN(chart->rows.count - 1, most) : 0;
	for (size_t i = named + 1; i < chart->rows.count; i++)
		move_to_rest(chart, &chart->rows.items[i]);
	bool has_rest = chart->rows.count && chart->rows.items[0].total > 0;
	json_stream_raw(json, "[");
	for (size_t i = 0; json_stream_continue(json, i, named + has_rest); i++) {
		const struct chart_row *row = &chart->rows.items[i < named ? i + 1 : 0];
		json_stream_raw(json, "{\"name\":");
		json_stream_value(json,
				  row->name ? json_of_text(chart->names.list.items[row->name].text)
					    : json_null());
		json_stream_column(json, "values", bucket, chart->buckets->count)
			json_stream_raw(json, "%.7g", row->cells[bucket]);
		json_stream_raw(json, "}");
	}
}

void chart_drop(struct chart *chart)
{
	vec_each(row, &chart->rows)
		free(row->cells);
	vec_free(&chart->rows);
	vec_free(&chart->row_of);
	strings_drop(&chart->names);
}
