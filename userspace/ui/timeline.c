#include "userspace/ui/timeline.h"

#include "base/clock.h"
#include "userspace/query/comparison.h"
#include "userspace/query/moment.h"
#include "userspace/ui/catalog.h"
#include "userspace/ui/tally.h"

#define USUAL_RANGE_NS (24 * 3600 * NS_PER_SECOND)
/* About a third of a second's reading. */
#define MOST_EXACT_BYTES (6 * MIB)

enum {
	MOST_EXACT_FILES = 1000,
	ALWAYS_EXACT_FILES = 3,
	SHOWN_SERIES = 9,
	SHOWN_COUNTERS = 32,
	SHOWN_PROBES = 8,
	NEWEST_FILES_TRIED = 16,
};

struct wanted_run {
	struct file_run files;
	bool is_added;
};

struct timeline {
	const struct timeline_query *query;
	struct wick_error *err;
	int64_t deadline_ns;
	struct catalog catalog;
	struct wick_profile *newest; /* or NULL */
	struct span extent;	     /* of the store; 0 if nothing has a time */
	VEC(struct wanted_run) runs; /* what the range touches, by hour */
	size_t file_count, unread_count;
	bool is_exact;
	VEC(const char *) applied, ignored; /* conditions */
	struct tally tally;
};

static void timeline_drop(struct timeline *timeline)
{
	catalog_drop(&timeline->catalog);
	wick_profile_free(timeline->newest);
	vec_free(&timeline->runs);
	vec_free(&timeline->applied);
	vec_free(&timeline->ignored);
	tally_drop(&timeline->tally);
}

static void stretch(struct span *extent, struct span span)
{
	if (span.start_ns <= 0)
		return;
	extent->start_ns = MIN(extent->start_ns ?: INT64_MAX, span.start_ns);
	extent->end_ns = MAX(extent->end_ns, MAX(span.end_ns, add_saturating(span.start_ns, 1)));
}

static int find_extent(struct timeline *timeline)
{
	struct catalog *catalog = &timeline->catalog;
	struct listed_file *files = catalog->files.items;
	AUTO(summary) struct summary others = { 0 };
	/* Only their contents tell when they were recorded. */
	if (catalog->first_window &&
	    catalog_summarize(catalog, catalog_hour_of(catalog, files), INT64_MAX, &others) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < catalog->first_window; i++)
		stretch(&timeline->extent, files[i].span);
	for (size_t i = catalog->files.count, tries = 0;
	     i-- && !timeline->newest && tries++ < NEWEST_FILES_TRIED;) {
		catalog_stat(catalog, &files[i]);
		if (catalog_read(catalog, &files[i], &timeline->newest) < 0)
			return -ENOMEM;
	}
	if (!timeline->newest)
		return 0;
	const struct wick_header *header = &timeline->newest->header;
	stretch(&timeline->extent,
		(struct span){ header->start_ns,
			       add_saturating(header->start_ns, header->duration_ns) });
	if (catalog->first_window < catalog->files.count)
		stretch(&timeline->extent,
			(struct span){ files[catalog->first_window].span.start_ns });
	return 0;
}

static int resolve_range(const struct timeline *timeline, struct span *range)
{
	const struct timeline_query *query = timeline->query;
	int64_t now_ns = clock_ns(CLOCK_REALTIME);
	range->end_ns = timeline->extent.end_ns ?: now_ns;
	if (query->until && moment_parse(query->until, now_ns, &range->end_ns, timeline->err) < 0)
		return error_wrap(timeline->err, "until");
	range->start_ns = MAX(timeline->extent.start_ns, range->end_ns - USUAL_RANGE_NS);
	if (query->since && moment_parse(query->since, now_ns, &range->start_ns, timeline->err) < 0)
		return error_wrap(timeline->err, "since");
	return range->start_ns < range->end_ns
		       ? 0
		       : error_set(timeline->err, -EINVAL, "the range is empty");
}

static int choose_files(struct timeline *timeline, struct span range)
{
	/* Windows of several hosts overlap, so the next one's start is no sure end. */
	int64_t overlap_ns = timeline->newest ? MAX(timeline->newest->header.duration_ns, 0) : 0;
	uint64_t bytes = 0;
	vec_each(file, &timeline->catalog.files) {
		int64_t end_ns =
			MAX(file->span.end_ns, add_saturating(file->span.start_ns, overlap_ns));
		if (!file->span.start_ns || file->span.start_ns >= range.end_ns ||
		    end_ns <= range.start_ns)
			continue;
		catalog_stat(&timeline->catalog, file);
		bytes += file->size;
		timeline->file_count++;
		struct file_run *last =
			timeline->runs.count ? &timeline->runs.items[timeline->runs.count - 1].files
					     : NULL;
		if (last && last->end == file && last->first->hour == file->hour)
			last->end++;
		else if (vec_push(&timeline->runs, (struct wanted_run){ { file, file + 1 } }) < 0)
			return -ENOMEM;
	}
	timeline->is_exact =
		timeline->file_count <= ALWAYS_EXACT_FILES ||
		(bytes <= MOST_EXACT_BYTES && timeline->file_count <= MOST_EXACT_FILES);
	return 0;
}

static int compile_filter(struct timeline *timeline)
{
	struct text_list where = timeline->query->where;
	for (size_t i = 0; i < where.count; i++) {
		struct comparison parsed;
		if (comparison_parse(where.items[i], &parsed, timeline->err) < 0)
			return error_wrap(timeline->err, "where");
		AUTO(heap) char *key = strndup(where.items[i], parsed.key_length);
		if (!key || (!timeline->is_exact && summary_omits_label(key)
				     ? vec_push(&timeline->ignored, where.items[i])
				     : vec_push(&timeline->applied, where.items[i])) < 0)
			return error_no_memory(timeline->err);
	}
	const struct query query = { .where = { timeline->applied.items,
						timeline->applied.count } };
	return label_filter_compile(&query, &timeline->tally.filter, timeline->err);
}

static const char *usual_type(const struct wick_profile *profile)
{
	if (!profile || !profile->types.count)
		return "cpu";
	vec_each(type, &profile->types)
		if (!strcmp(profile_text(profile, type->type), "cpu"))
			return "cpu";
	return profile_text(profile,
			    profile->header.default_sample_type
				    ?: profile->types.items[profile->types.count - 1].type);
}

/* Buckets that held now one tick and now two would show a beat that is not there. */
static int64_t sampling_period_ns(const struct wick_profile *profile)
{
	return profile && !strcmp(profile_text(profile, profile->header.period_type.unit),
				  "nanoseconds")
		       ? profile->header.period
		       : 0;
}

static int add_windows(struct timeline *timeline, struct file_run files)
{
	for (struct listed_file *file = files.first; file < files.end; file++) {
		AUTO(wick_profile) struct wick_profile *window = NULL;
		if (catalog_read(&timeline->catalog, file, &window) < 0)
			return error_no_memory(timeline->err);
		timeline->tally.damaged_files += file->stamp && !window;
		if (window && tally_add_window(&timeline->tally, window) < 0)
			return timeline->err->code;
	}
	return 0;
}

/* With a deadline of 0, a run whose summary is not whole is left for later. */
static int add_summary(struct timeline *timeline, struct wanted_run *run, int64_t deadline_ns)
{
	AUTO(summary) struct summary summary = { 0 };
	ssize_t missing = catalog_summarize(&timeline->catalog, run->files, deadline_ns, &summary);
	if (missing < 0 || (missing && !deadline_ns))
		return missing < 0 ? error_no_memory(timeline->err) : 0;
	struct tally *tally = &timeline->tally;
	vec_each(window, &summary.windows)
		window->is_wanted = false;
	for (struct listed_file *file = run->files.first; file < run->files.end; file++) {
		struct summarized_window *window = summary_find(&summary, file->stamp);
		struct span span = { file->span.start_ns,
				     MIN(file->span.end_ns, timeline->extent.end_ns) };
		if (window)
			window->is_wanted = true;
		else if (file->stamp && span.start_ns < span.end_ns)
			buckets_add(&tally->buckets, tally->unread_ns, span,
				    (double)(span.end_ns - span.start_ns));
	}
	run->is_added = true;
	timeline->unread_count += missing;
	return tally_add_summary(tally, &summary);
}

static int add_summaries(struct timeline *timeline)
{
	int64_t runs_left = 0;
	vec_each(run, &timeline->runs) {
		if (add_summary(timeline, run, 0) < 0)
			return timeline->err->code;
		runs_left += !run->is_added;
	}
	for (size_t i = timeline->runs.count; runs_left && i--;) {
		int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		struct wanted_run *run = &timeline->runs.items[i];
		if (!run->is_added &&
		    add_summary(timeline, run,
				now_ns + (timeline->deadline_ns - now_ns) / runs_left--) < 0)
			return timeline->err->code;
	}
	catalog_prune(&timeline->catalog);
	return 0;
}

static void print_span(struct json_stream *json, const char *key, struct span span)
{
	json_stream_raw(json, ",\"%s\":[%.3f,%.3f]", key, (double)span.start_ns / NS_PER_MS,
			(double)span.end_ns / NS_PER_MS);
}

static void print_types(struct timeline *timeline, struct json_stream *json)
{
	const struct strings *types = &timeline->tally.types;
	json_stream_column(json, "types", i, types->list.count - 1) {
		const char *measure = types->list.items[i + 1].text, *slash = strrchr(measure, '/');
		struct unit_size size = unit_size_of(slash + 1);
		json_stream_value(json, json_pack("{ss% si sf sb}", "name", measure,
						  (size_t)(slash - measure), "quantity",
						  size.quantity, "factor", size.factor, "is_level",
						  sample_type_is_level(measure)));
	}
}

static int print(struct timeline *timeline, FILE *out)
{
	struct json_stream *json = &(struct json_stream){ out };
	struct tally *tally = &timeline->tally;
	json_stream_raw(json,
			"{\"is_exact\":%d,\"files\":%zu,\"unread_files\":%zu,\"damaged_files\":%zu,"
			"\"keeps_summaries\":%d,\"lacks_stack_label\":%d,\"bucket_ms\":%.6f",
			timeline->is_exact, timeline->file_count, timeline->unread_count,
			tally->damaged_files, !timeline->catalog.has_failed_to_keep,
			!timeline->is_exact && summary_omits_label(tally->stack_by),
			(double)tally->buckets.width_ns / NS_PER_MS);
	print_span(json, "store", timeline->extent);
	print_span(json, "range", tally->buckets.range);
	const char *const facts[] = { "host", "cpus" };
	for (size_t i = 0; timeline->newest && i < ARRAY_LEN(facts); i++) {
		json_stream_raw(json, ",\"%s\":", facts[i]);
		json_stream_text(json, wick_fact_text(timeline->newest, facts[i]) ?: "");
	}
	json_stream_raw(json, ",\"type\":");
	json_stream_text(json, tally->type);
	print_types(timeline, json);
	json_stream_column(json, "ignored", i, timeline->ignored.count)
		json_stream_text(json, timeline->ignored.items[i]);
	json_stream_column(json, "recorded_ns", i, tally->buckets.count)
		json_stream_raw(json, "%.0f", tally->recorded_ns[i]);
	json_stream_column(json, "unread_ns", i, tally->buckets.count)
		json_stream_raw(json, "%.0f", tally->unread_ns[i]);
	json_stream_raw(json, ",\"series\":");
	chart_print(&tally->series, SHOWN_SERIES, json);
	json_stream_raw(json, ",\"counters\":");
	chart_print(&tally->counters, SHOWN_COUNTERS, json);
	json_stream_raw(json, ",\"probes\":");
	chart_print(&tally->probes, SHOWN_PROBES, json);
	json_stream_raw(json, "}");
	return json->has_failed ? error_no_memory(timeline->err) : 0;
}

int timeline_print(const struct timeline_query *query, FILE *out, struct wick_error *err)
{
	AUTO(timeline)
	struct timeline timeline = { query, err, clock_ns(CLOCK_MONOTONIC) + query->patience_ns,
				     CATALOG_INIT };
	struct span range = { 0 };
	int rc = catalog_open(&timeline.catalog, query->path, query->cache_path, err)
			 ?: profile_error(err, find_extent(&timeline))
			 ?: resolve_range(&timeline, &range)
			 ?: profile_error(err, choose_files(&timeline, range));
	if (rc < 0)
		return rc;
	timeline.tally =
		(struct tally){ query->type ?: usual_type(timeline.newest), query->stack_by,
				.buckets = buckets_of(range, query->most_buckets,
						      sampling_period_ns(timeline.newest)),
				.err = err };
	rc = compile_filter(&timeline) ?: tally_start(&timeline.tally);
	if (!timeline.is_exact)
		return rc ?: add_summaries(&timeline) ?: print(&timeline, out);
	vec_each(run, &timeline.runs)
		rc = rc ?: add_windows(&timeline, run->files);
	return rc ?: print(&timeline, out);
}
