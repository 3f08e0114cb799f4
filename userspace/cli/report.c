/* `wick report`: options in, one query, one format out. */
#include "base/log.h"
#include "base/text.h"
#include "userspace/cli/commands.h"
#include "userspace/cli/output_file.h"
#include "userspace/cli/symbol_options.h"
#include "userspace/names/names.h"
#include "userspace/ui/page.h"

struct report_settings {
	struct query query;
	struct print_options print;
	string_list bases, where, group_by, source_dirs;
	const char *output;
	bool symbolize;
};

static void report_settings_drop(struct report_settings *settings)
{
	vec_free(&settings->bases);
	vec_free(&settings->where);
	vec_free(&settings->group_by);
	vec_free(&settings->source_dirs);
}

#define AT(field) offsetof(struct report_settings, field)

static const struct option_spec output_options[] = {
	{ "format", 'f', OPTION_CHOICE, AT(print.format), REPORT_FORMAT_NAMES,
	  "what to print (default: top, or by the name of the output)" },
	{ "output", 'o', OPTION_TEXT, AT(output), "FILE",
	  "write to FILE; pprof in a .zst file is zstd" },
	{ "sample-type", 0, OPTION_TEXT, AT(query.sample_type), "TYPE",
	  "the value to report, such as cpu or samples" },
	{ "group-by", 'g', OPTION_LIST, AT(group_by), "LABEL",
	  "split by a label, such as comm; may be repeated" },
	{ "granularity", 0, OPTION_CHOICE, AT(query.granularity), GRANULARITY_NAMES,
	  "what counts as one frame" },
	{ "noinlines", 0, OPTION_FLAG, AT(query.noinlines), NULL,
	  "give inlined calls' time to their callers" },
	{ "nodecount", 'n', OPTION_NUMBER, AT(print.nodecount), "N", "rows to show; 0 for all", 0,
	  INT32_MAX },
	{ "cum", 0, OPTION_FLAG, AT(print.cum), NULL, "rank by time including callees" },
	{ "list", 0, OPTION_TEXT, AT(print.list), "REGEX",
	  "show the annotated source of these functions" },
	{ "source-path", 0, OPTION_LIST, AT(source_dirs), "DIR", "where to look for source files" },
	{ "symbolize", 0, OPTION_FLAG, AT(symbolize), NULL,
	  "name frames from debug files, found by build id" },
	{ 0 },
};

static const struct option_spec sample_options[] = {
	{ "since", 0, OPTION_TEXT, AT(query.main.since), "TIME",
	  "from 10m ago, 14:02, or an RFC 3339 time" },
	{ "until", 0, OPTION_TEXT, AT(query.main.until), "TIME", "up to that time" },
	{ "where", 'w', OPTION_LIST, AT(where), "KEY=VALUE",
	  "by label; also KEY!=VALUE, KEY~REGEX and KEY!~REGEX" },
	{ "no-kernel", 0, OPTION_FLAG, AT(query.no_kernel), NULL,
	  "give kernel time to the code that entered the kernel" },
	{ "focus", 0, OPTION_TEXT, AT(query.focus), "REGEX", "keep samples with a matching frame" },
	{ "ignore", 0, OPTION_TEXT, AT(query.ignore), "REGEX",
	  "drop samples with a matching frame" },
	{ "hide", 0, OPTION_TEXT, AT(query.hide), "REGEX", "remove matching frames" },
	{ "show", 0, OPTION_TEXT, AT(query.show), "REGEX", "remove all other frames" },
	{ "show_from", 0, OPTION_TEXT, AT(query.show_from), "REGEX",
	  "start stacks at a matching frame" },
	{ "prune_from", 0, OPTION_TEXT, AT(query.prune_from), "REGEX",
	  "end stacks at a matching frame" },
	{ "tagfocus", 0, OPTION_TEXT, AT(query.tagfocus), "FILTER",
	  "keep samples by label, in pprof's syntax" },
	{ "tagignore", 0, OPTION_TEXT, AT(query.tagignore), "FILTER", "drop samples by label" },
	{ "tagshow", 0, OPTION_TEXT, AT(query.tagshow), "REGEX",
	  "keep only labels with a matching key" },
	{ "taghide", 0, OPTION_TEXT, AT(query.taghide), "REGEX",
	  "remove labels with a matching key" },
	{ 0 },
};

static const struct option_spec diff_options[] = {
	{ "base", 0, OPTION_LIST, AT(bases), "FILE|DIR", "show what has changed since this" },
	{ "base-since", 0, OPTION_TEXT, AT(query.base.since), "TIME",
	  "the base's range; without --base, in the same files" },
	{ "base-until", 0, OPTION_TEXT, AT(query.base.until), "TIME", "the end of that range" },
	{ "normalize", 0, OPTION_FLAG, AT(query.normalize), NULL,
	  "compare shares of the total, not rates" },
	{ 0 },
};

static struct text_list text_list_of(string_list list)
{
	return (struct text_list){ list.items, list.count };
}

static int add_names(struct wick_profile *profile, void *symbolizer, struct wick_error *err)
{
	return names_fill_recorded(symbolizer, profile, err);
}

static int report_run(int argc, char **argv)
{
	AUTO(report_settings)
	struct report_settings settings = {
		.query.granularity = -1,
		.output = "-",
		.print = { .format = -1, .nodecount = -1, .print_flame = page_print }
	};
	AUTO(symbol_options) struct symbol_options symbols = SYMBOL_OPTIONS_INIT;
	symbols.wait_for_downloads = true;
	const struct option_group groups[] = {
		{ "Output", output_options, &settings },
		{ "Choosing samples and frames", sample_options, &settings },
		{ "Comparing", diff_options, &settings },
		symbol_options_group(&symbols),
		{ 0 },
	};
	int first = options_parse(&report_command, groups, argc, argv);
	struct query *query = &settings.query;
	struct print_options *print = &settings.print;
	if ((int)print->format < 0)
		print->format = print->list ? REPORT_SOURCE
					    : report_format_of_name(settings.output, REPORT_TOP);
	if (first == argc)
		return options_usage_error(&report_command,
					   "name a profile, a directory, or - for standard input");
	if (print->format == REPORT_FLAME && output_file_is_stdout(settings.output) &&
	    isatty(STDOUT_FILENO))
		return options_usage_error(&report_command,
					   "flame is a web page: give -o FILE.html");
	if (print->format == REPORT_PPROF && output_file_is_stdout(settings.output) &&
	    isatty(STDOUT_FILENO))
		return options_usage_error(&report_command, "pprof is binary: give -o FILE");
	if ((print->format == REPORT_SOURCE) != (print->list && *print->list))
		return options_usage_error(&report_command,
					   "--format source and --list REGEX go together");
	query->main.paths = (struct text_list){ (const char *const *)argv + first, argc - first };
	query->base.paths = text_list_of(settings.bases);
	query->where = text_list_of(settings.where);
	query->group_by = text_list_of(settings.group_by);
	print->source_dirs = text_list_of(settings.source_dirs);
	print->zstd = text_ends_with(settings.output, ".zst");
	report_prepare(print, query);

	struct wick_error err;
	AUTO(output_file) struct output_file file = OUTPUT_FILE_INIT;
	if (output_file_open(&file, settings.output, &err) < 0)
		return command_fail(&err);
	AUTO(symbolizer) struct symbolizer *symbolizer = NULL;
	if (settings.symbolize || symbols.debug_dirs.count || symbols.debuginfod_urls.count) {
		if (symbol_options_open(&symbols, &symbolizer, &err) < 0)
			return command_fail(&err);
		query->symbolize = add_names;
		query->symbolize_context = symbolizer;
	}
	AUTO(query_result) struct query_result result = { 0 };
	int rc = query_run(query, &result, &err);
	vec_each(warning, &result.warnings)
		log_warning("%s", *warning);
	if (rc < 0)
		return rc == -EINVAL ? options_usage_error(&report_command, "%s", err.text)
				     : command_fail(&err);
	const struct query_side *side = &result.sides[SIDE_MAIN];
	bool is_partial = query->main.since || query->main.until || query_is_diff(&result) ||
			  side->gaps.count || wick_fact_count(side->profile, "lost.");
	if (is_partial && !report_has_summary(print->format))
		summary_print(&result, stderr);
	return output_file_save_report(&file, &result, print, &err) < 0 ? command_fail(&err)
									: EXIT_SUCCESS;
}

const struct command report_command = {
	.name = "report",
	.operands = "FILE|DIR...",
	.summary = "Merge, filter, compare and print profiles",
	.run = report_run,
};
