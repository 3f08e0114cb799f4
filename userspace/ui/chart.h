/** @file Rows of values over time, in buckets of equal length. */
#pragma once
#include "userspace/formats/json_stream.h"
#include "userspace/profile/string_table.h"
#include "userspace/query/query.h"

struct buckets {
	struct span range;
	int64_t width_ns;
	size_t count; /**< The last may be cut short by the range. */
};

/** At most `most` buckets, each a whole number of `grain_ns`. */
struct buckets buckets_of(struct span range, size_t most, int64_t grain_ns);
/** Share `value` out over the buckets of `span`; what falls outside the range is dropped. */
void buckets_add(const struct buckets *buckets, double *cells, struct span span, double value);

struct chart_row {
	wick_id name;
	double total;
	double *cells;
};

/** Named rows. Only so many are held: past that the lightest joins row 0, "the rest". */
struct chart {
	const struct buckets *buckets;
	struct strings names;
	id_list row_of; /* by name: its position, or 0 */
	VEC(struct chart_row) rows;
};

/** @return the id of a row's name, from 1; or -ENOMEM. */
wick_id chart_name(struct chart *chart, const char *name);
/** @return 0 or -ENOMEM. */
int chart_add(struct chart *chart, wick_id name, struct span span, double value);
/** An array of the `most` heaviest rows, as {name, values}, and one named null for the rest. */
void chart_print(struct chart *chart, size_t most, struct json_stream *json);
void chart_drop(struct chart *chart);
