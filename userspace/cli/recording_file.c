#include "userspace/cli/recording_file.h"

#include "userspace/profile/kinds.h"
#include "userspace/ui/page.h"

/*
 * The file holds one sample type, and nothing else is kept, so it is the one that was asked for.
 * Firefox's counts and markers hold waits and probes beside the CPU's samples.
 */
static const char *type_to_show(const struct wick_profile *profile, enum report_format format)
{
	static const enum column columns[] = { COLUMN_WALL, COLUMN_OFF_CPU, COLUMN_ALLOC_SPACE,
					       COLUMN_EVENTS };
	for (size_t i = 0; i < ARRAY_LEN(columns); i++)
		if (kinds_find(profile, columns[i]) &&
		    (format != REPORT_FIREFOX || columns[i] == COLUMN_ALLOC_SPACE))
			return column_specs[columns[i]].name.type;
	return NULL;
}

static int save_view(struct output_file *file, const struct wick_profile *profile,
		     enum report_format format, struct wick_error *err)
{
	const struct print_options print = { format, .print_flame = page_print };
	AUTO(wick_profile) struct wick_profile *copy = NULL;
	AUTO(query_result) struct query_result result = { 0 };
	struct query query = { .main.profile = &copy,
			       .sample_type = type_to_show(profile, format),
			       .granularity = -1,
			       .group_by = { &(const char *){ "comm" },
					     format == REPORT_FLAME && profile->samples.count } };
	report_prepare(&print, &query);
	return wick_profile_merge(&copy, profile, 0, err) ?: query_run(&query, &result, err) ?: output_file_save_report(file, &result, &print, err);
}

int recording_file_save(struct output_file *file, const struct wick_profile *profile,
			enum wick_compression compression, struct wick_error *err)
{
	enum report_format format = report_format_of_name(file->path, REPORT_PPROF);
	if (format == REPORT_FLAME || format == REPORT_FIREFOX || format == REPORT_SPEEDSCOPE)
		return save_view(file, profile, format, err);
	if (wick_pprof_write(profile, file->draft.fd, &(struct wick_write_options){ compression },
			     err) < 0)
		return error_wrap(err, "%s", file->path);
	return output_file_commit(file, err);
}
