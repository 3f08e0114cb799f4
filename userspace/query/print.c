#include "userspace/query/print.h"

#include <wick/pprof.h>

#include "userspace/formats/raw.h"
#include "userspace/formats/timelines.h"

/* A browser takes about a second for each million. */
#define MOST_FLAME_NODES 1000000

typedef int profile_printer(const struct wick_profile *profile, const struct print_options *options,
			    FILE *out, struct wick_error *err);

static int print_raw(const struct wick_profile *profile, const struct print_options *options,
		     FILE *out, struct wick_error *err)
{
	return profile_error(err, raw_print(profile, out));
}

static int print_pprof(const struct wick_profile *profile, const struct print_options *options,
		       FILE *out, struct wick_error *err)
{
	struct wick_write_options how = { options->zstd ? WICK_ZSTD : WICK_GZIP };
	AUTO(heap) void *data = NULL;
	size_t size;
	int rc = wick_pprof_encode(profile, &how, &data, &size, err);
	if (!rc)
		fwrite(data, 1, size, out);
	return rc;
}

static int print_flame(const struct call_tree *tree, const struct print_options *options, FILE *out,
		       struct wick_error *err)
{
	return options->print_flame(tree, options, out, err);
}

static struct weighing weighing_of(const struct query_result *result)
{
	const struct wick_profile *profile = result->sides[SIDE_MAIN].profile;
	struct unit_size size =
		unit_size_of(profile_text(profile, profile->types.items[result->sample_type].unit));
	return (struct weighing){ result->sample_type,
				  size.quantity == QUANTITY_TIME ? size.factor : 0,
				  size.quantity == QUANTITY_BYTES ? size.factor : 0 };
}

static const struct format {
	tree_printer *print_tree;
	profile_printer *print_profile;
	int (*print_timeline)(const struct wick_profile *profile, struct weighing weighing,
			      FILE *out);
	bool starts_with_summary;
} formats[] = {
	[REPORT_TOP] = { top_print, .starts_with_summary = true },
	[REPORT_TREE] = { tree_print, .starts_with_summary = true },
	[REPORT_FOLDED] = { folded_print },
	[REPORT_RAW] = { .print_profile = print_raw },
	[REPORT_PPROF] = { .print_profile = print_pprof },
	[REPORT_JSON] = { json_print },
	[REPORT_SOURCE] = { source_print, .starts_with_summary = true },
	[REPORT_FLAME] = { print_flame },
	[REPORT_FIREFOX] = { .print_timeline = firefox_print },
	[REPORT_SPEEDSCOPE] = { .print_timeline = speedscope_print },
};

void report_prepare(const struct print_options *options, struct query *query)
{
	query->keep_detail = !formats[options->format].print_tree;
	query->for_graph = options->format == REPORT_FLAME;
	query->most_stack_nodes = query->for_graph ? MOST_FLAME_NODES : 0;
	if (options->format == REPORT_SOURCE) {
		query->granularity = GRANULARITY_LINES;
		query->group_by.count = 0;
	} else if ((int)query->granularity < 0) {
		query->granularity =
			query->keep_detail ? GRANULARITY_ADDRESSES : GRANULARITY_FUNCTIONS;
	}
	query->counts_waits = options->format == REPORT_FIREFOX;
	query->prefers_counts = options->format == REPORT_FOLDED || query->counts_waits;
}

enum report_format report_format_of_name(const char *path, enum report_format otherwise)
{
	static const struct {
		const char *suffix;
		enum report_format format;
	} by_name[] = { { ".gz", REPORT_PPROF },
			{ ".zst", REPORT_PPROF },
			{ ".pb", REPORT_PPROF },
			{ ".pprof", REPORT_PPROF },
			{ ".firefox.json", REPORT_FIREFOX },
			{ ".speedscope.json", REPORT_SPEEDSCOPE },
			{ ".json", REPORT_JSON },
			{ ".folded", REPORT_FOLDED },
			{ ".html", REPORT_FLAME },
			{ ".htm", REPORT_FLAME } };
	for (size_t i = 0; i < ARRAY_LEN(by_name); i++) {
		size_t length = strlen(path), wanted = strlen(by_name[i].suffix);
		if (length >= wanted && !strcasecmp(path + length - wanted, by_name[i].suffix))
			return by_name[i].format;
	}
	return otherwise;
}

bool report_has_summary(enum report_format format)
{
	return formats[format].starts_with_summary || format == REPORT_JSON;
}

static int print_body(const struct query_result *result, const struct print_options *options,
		      FILE *out, struct wick_error *err)
{
	const struct format *format = &formats[options->format];
	if (format->print_timeline && query_is_diff(result))
		return error_set(err, -EINVAL,
				 "a timeline cannot show a comparison: use flame, folded or pprof");
	if (format->print_timeline)
		return profile_error(err, format->print_timeline(result->sides[SIDE_MAIN].profile,
								 weighing_of(result), out));
	if (format->print_profile) {
		AUTO(wick_profile) struct wick_profile *compact = NULL;
		return query_result_compact(result, &compact, err)
			       ?: format->print_profile(compact ?: result->sides[SIDE_MAIN].profile,
							options, out, err);
	}
	AUTO(call_tree) struct call_tree tree = { 0 };
	if (call_tree_build(&tree, result) < 0)
		return error_no_memory(err);
	if (format->starts_with_summary) {
		summary_print(result, out);
		fputc('\n', out);
	}
	return format->print_tree(&tree, options, out, err);
}

int report_print(const struct query_result *result, const struct print_options *options, FILE *out,
		 struct wick_error *err)
{
	int rc = print_body(result, options, out, err);
	if (!rc && (fflush(out) != 0 || ferror(out)))
		return error_sys(err, errno ? -errno : -EIO, "write the report");
	return rc;
}

struct short_text amount_text(const struct call_tree *tree, double value, bool is_change)
{
	int64_t rate_ns = tree->result->rate_ns;
	struct short_text plain = value_text(rate_ns ? value * 1e9 / (double)rate_ns : value,
					     tree->unit),
			  out;
	bool is_signed = is_change && query_is_diff(tree->result) && value > 0;
	snprintf(out.text, sizeof(out.text), "%s%.40s%s", is_signed ? "+" : "", plain.text,
		 rate_ns && value != 0 ? "/s" : "");
	return out;
}

double amount_percent(const struct call_tree *tree, double value)
{
	int side = tree->weights[0].total[SIDE_BASE] ? SIDE_BASE : SIDE_MAIN;
	double total = (double)tree->weights[0].total[side] * tree->result->sides[side].scale;
	return total == 0 ? 0 : 100 * value / (total < 0 ? -total : total);
}
