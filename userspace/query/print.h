/** @file The formats of a report. A new one is a function here and a row in print.c. */
#pragma once
#include <stdio.h>

#include "userspace/query/call_tree.h"
#include "userspace/query/units.h"

#define REPORT_FORMAT_NAMES "top|tree|folded|raw|pprof|json|source|flame|firefox|speedscope"
enum report_format {
	REPORT_TOP,
	REPORT_TREE,
	REPORT_FOLDED,
	REPORT_RAW,
	REPORT_PPROF,
	REPORT_JSON,
	REPORT_SOURCE,
	REPORT_FLAME,
	REPORT_FIREFOX,
	REPORT_SPEEDSCOPE,
};

struct print_options;
typedef int tree_printer(const struct call_tree *tree, const struct print_options *options,
			 FILE *out, struct wick_error *err);

struct print_options {
	enum report_format format;
	int64_t nodecount; /**< Rows to show: 0 for all, and -1 for the format's default. */
	bool cum;	   /**< Rank by total rather than own weight. */
	const char *list;  /**< A pattern for the functions whose source is shown. */
	struct text_list source_dirs;
	bool zstd;
	tree_printer *print_flame; /**< The viewer has it, and this folder cannot use that one. */
};

/** Adjust a query to what the format needs. Its granularity is -1 if the user chose none. */
void report_prepare(const struct print_options *options, struct query *query);
/** The format that a file's name stands for, or `otherwise`. */
enum report_format report_format_of_name(const char *path, enum report_format otherwise);
/** Whether the format says by itself where the samples came from, as summary_print does. */
bool report_has_summary(enum report_format format);
int report_print(const struct query_result *result, const struct print_options *options, FILE *out,
		 struct wick_error *err);
/** Hosts, time range, gaps, totals, completeness and losses. */
void summary_print(const struct query_result *result, FILE *out);

/** The same for one side, as `--format json` has it. NULL without memory. */
struct json_t *side_json(const struct query_side *side, size_t type);

tree_printer top_print, tree_print, folded_print, json_print, source_print;

/** A value with its unit; in a diff, signed if `is_change`, and per second where that is known. */
struct short_text amount_text(const struct call_tree *tree, double value, bool is_change);
/** As a percentage of the total; in a diff, of the base's. */
double amount_percent(const struct call_tree *tree, double value);
