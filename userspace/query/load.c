/* From paths and a time range to one merged profile, holding one file at a time. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <wick/pprof.h>

#include "base/clock.h"
#include "base/file.h"
#include "userspace/formats/window_name.h"
#include "userspace/query/coverage.h"
#include "userspace/query/levels.h"
#include "userspace/query/moment.h"
#include "userspace/query/rare.h"
#include "userspace/query/stages.h"

/* Windows abut; a shorter hole is a producer's rounding. */
#define SHORTEST_GAP_NS NS_PER_MS
#define ENTRY_PATH_SIZE (PATH_MAX + NAME_MAX + 2)

struct loader {
	struct plan *plan;
	struct query_side *side;
	struct span wanted;
	bool is_bounded;
	span_list windows;
	span_list parts; /* of the current file, if it has gaps */
	int64_t undated_ns;
	size_t approximate_files;     /* cut by the range, but without timestamps */
	struct wick_profile *outside; /* a file beyond the range, which still gives the types */
	struct levels levels;
	bool is_merged;

	/* The file that is being cut to the range. */
	struct wick_profile *current;
	size_t off_cpu; /* its column of waits, or 0 */
	bool keeps_sample_without_time, saw_sample_without_time;
};

static void loader_drop(struct loader *loader)
{
	vec_free(&loader->windows);
	vec_free(&loader->parts);
	levels_drop(&loader->levels);
	wick_profile_free(loader->outside);
}

/* A range gets its part of a wait, as a window does. @return whether it has one. */
static bool cut_wait(struct wick_profile *profile, size_t sample, struct span wait,
		     struct span wanted)
{
	int64_t inside_ns = MIN(wait.end_ns, wanted.end_ns) - MAX(wait.start_ns, wanted.start_ns);
	if (inside_ns <= 0)
		return false;
	int64_t *values = profile_values(profile, sample);
	for (size_t type = 0; type < profile->types.count; type++)
		values[type] = (int64_t)((__int128_t)values[type] * inside_ns /
					 (wait.end_ns - wait.start_ns));
	values[0] = MAX(values[0], 1);
	profile->samples.items[sample].time_ns = MIN(wait.end_ns, wanted.end_ns - 1);
	return true;
}

static bool is_in_range(const struct wick_sample *sample, void *context)
{
	struct loader *loader = context;
	size_t position = sample - loader->current->samples.items;
	struct span span = span_of_sample(loader->current, position, loader->off_cpu);
	if (span.start_ns < span.end_ns)
		return cut_wait(loader->current, position, span, loader->wanted);
	if (sample->time_ns)
		return sample->time_ns >= loader->wanted.start_ns &&
		       sample->time_ns < loader->wanted.end_ns;
	loader->saw_sample_without_time = true;
	return loader->keeps_sample_without_time;
}

/* Drop what lies outside the range. @return whether anything of the file is in it. */
static bool cut_to_range(struct loader *loader, struct wick_profile *profile)
{
	struct wick_header *header = &profile->header;
	header->start_ns = MAX(header->start_ns, 0);
	header->duration_ns = CLAMP(header->duration_ns, 0, INT64_MAX - header->start_ns);
	if (!loader->is_bounded)
		return true;
	struct span whole = { header->start_ns, header->start_ns + header->duration_ns };
	struct span part = { MAX(whole.start_ns, loader->wanted.start_ns),
			     MIN(whole.end_ns, loader->wanted.end_ns) };
	bool overlaps = whole.start_ns &&
			(header->duration_ns ? part.start_ns < part.end_ns
					     : part.start_ns == part.end_ns &&
						       part.start_ns < loader->wanted.end_ns);
	loader->current = profile;
	loader->off_cpu = kinds_find(profile, COLUMN_OFF_CPU);
	loader->keeps_sample_without_time = overlaps;
	loader->saw_sample_without_time = false;
	wick_profile_filter_samples(profile, is_in_range, loader);
	if (loader->saw_sample_without_time) {
		/* Such a file counts whole, with its whole duration, so that rates stay true. */
		loader->approximate_files +=
			!whole.start_ns || (overlaps && memcmp(&part, &whole, sizeof(part)) != 0);
		part = whole;
	}
	wick_profile_set_time(profile, overlaps ? part.start_ns : 0,
			      overlaps ? part.end_ns - part.start_ns : 0);
	return overlaps || profile->samples.count;
}

static int add_to_side(struct loader *loader, struct wick_profile **profile)
{
	struct query_side *side = loader->side;
	struct wick_error *err = loader->plan->err;
	if (!side->profile) {
		side->profile = MOVE(*profile);
		return 0;
	}
	if (kinds_align(side->profile, *profile) < 0)
		return error_no_memory(err);
	unsigned flags = loader->plan->keeps_times ? 0 : WICK_MERGE_DROP_TIMESTAMPS;
	if (!EXCHANGE(loader->is_merged, true)) {
		AUTO(wick_profile) struct wick_profile *first = MOVE(side->profile);
		if (wick_profile_merge(&side->profile, first, flags, err) < 0)
			return err->code;
	}
	size_t most_bytes = loader->plan->query->most_merged_bytes ?: SIZE_MAX;
	return wick_profile_merge(&side->profile, *profile, flags, err)
		       ?: rare_stacks_shrink(&side->profile, loader->plan->result->sample_type,
					     most_bytes, err);
}

static int add_windows(struct loader *loader, const struct wick_header *header)
{
	struct span whole = { header->start_ns, header->start_ns + header->duration_ns };
	if (!whole.start_ns) {
		loader->undated_ns = add_saturating(loader->undated_ns, header->duration_ns);
		return 0;
	}
	vec_each(part, &loader->parts) {
		struct span common = { MAX(part->start_ns, whole.start_ns),
				       MIN(part->end_ns, whole.end_ns) };
		if (common.start_ns < common.end_ns && vec_push(&loader->windows, common) < 0)
			return -ENOMEM;
	}
	return loader->parts.count ? 0 : vec_push(&loader->windows, whole);
}

static int add_samples(struct loader *loader, struct wick_profile **profile)
{
	struct query_side *side = loader->side;
	side->unfiltered_total = add_saturating(
		side->unfiltered_total, profile_total(*profile, loader->plan->result->sample_type));
	return plan_filter_file(loader->plan, side, *profile) ?: add_to_side(loader, profile);
}

static int accept_profile(struct loader *loader, struct wick_profile **owner)
{
	struct wick_profile *profile = *owner;
	struct query_side *side = loader->side;
	struct plan *plan = loader->plan;
	if (coverage_take(profile, &loader->parts) < 0)
		return error_no_memory(plan->err);
	int64_t end_ns = add_saturating(profile->header.start_ns, profile->header.duration_ns);
	if (!cut_to_range(loader, profile)) {
		loader->outside = loader->outside ?: MOVE(*owner);
		return 0;
	}
	if (!plan->result->sides[SIDE_MAIN].profile && plan_choose_type(plan, profile) < 0)
		return plan->err->code;
	side->file_count++;
	if (add_windows(loader, &profile->header) < 0 ||
	    (end_ns <= loader->wanted.end_ns && levels_take(&loader->levels, profile, end_ns) < 0))
		return error_no_memory(plan->err);
	return add_samples(loader, owner);
}

/* Failures that are the file's own. */
static int read_file(struct loader *loader, int fd, struct wick_profile **out)
{
	struct wick_error *err = loader->plan->err;
	if (fd < 0)
		return error_sys(err, fd, "open");
	int rc = wick_profile_read(fd, out, err);
	if (rc < 0)
		return rc;
	if (!(*out)->types.count)
		return error_set(err, -EBADMSG, "invalid pprof: missing sample type information");
	struct wick_profile *first = loader->plan->result->sides[SIDE_MAIN].profile;
	if (first && kinds_align(first, *out) < 0)
		return error_no_memory(err);
	if (first && profile_check_compatible(first, *out, err) < 0)
		return err->code = -EBADMSG;
	return 0;
}

static int open_entry(const char *directory, const char *name, char path[ENTRY_PATH_SIZE])
{
	snprintf(path, ENTRY_PATH_SIZE, "%s/%s", directory, name);
	return file_open_regular(AT_FDCWD, path);
}

static int load_entry(struct loader *loader, const char *directory, const char *name)
{
	struct plan *plan = loader->plan;
	char path[ENTRY_PATH_SIZE];
	AUTO(fd) int fd = open_entry(directory, name, path);
	if (fd == -ENOENT || fd == -ENODEV ||
	    fd == -EISDIR) /* the agent expires files as we read */
		return 0;
	AUTO(wick_profile) struct wick_profile *profile = NULL;
	int rc = read_file(loader, fd, &profile);
	if (rc == -ENOMEM)
		return rc;
	return rc < 0 ? plan_warn(plan, "skipped %s: %s", path, plan->err->text)
		      : accept_profile(loader, &profile);
}

static int is_listed(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && entry->d_type != DT_DIR;
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static bool reaches_range(const struct loader *loader, const char *directory, const char *name)
{
	char path[ENTRY_PATH_SIZE];
	AUTO(fd) int fd = open_entry(directory, name, path);
	AUTO(wick_profile) struct wick_profile *profile = NULL;
	return fd >= 0 && wick_profile_read(fd, &profile, NULL) == 0 &&
	       add_saturating(profile->header.start_ns, profile->header.duration_ns) >
		       loader->wanted.start_ns;
}

/*
 * Names give only the starts of windows. Those of several hosts overlap, as do those around a step
 * of the clock, so look back from the range until one has ended. @return the first entry to read.
 */
static int first_window(const struct loader *loader, const char *directory, struct dirent **entries,
			int count)
{
	int first = 0;
	for (int i = count - 1; i >= 0; i--) {
		int64_t start_ns;
		if (!window_name_parse(entries[i]->d_name, &start_ns) ||
		    start_ns + NS_PER_MS > loader->wanted.start_ns)
			continue;
		if (first && !reaches_range(loader, directory, entries[i]->d_name))
			return first;
		first = i;
	}
	return 0;
}

static bool is_ruled_out(const struct loader *loader, const char *name, int index, int first)
{
	int64_t start_ns;
	if (!loader->is_bounded || !window_name_parse(name, &start_ns))
		return false;
	/* The first is read in any case, for its sample types. */
	return index < first || (index > first && start_ns >= loader->wanted.end_ns);
}

static int load_directory(struct loader *loader, const char *path)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_listed, compare_entries), rc = 0;
	if (count < 0)
		return error_sys(loader->plan->err, -errno, "%s", path);
	int first = first_window(loader, path, entries, count);
	for (int i = 0; i < count; i++) {
		if (!rc && !is_ruled_out(loader, entries[i]->d_name, i, first))
			rc = load_entry(loader, path, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return rc;
}

static int load_path(struct loader *loader, const char *path)
{
	bool is_stdin = !strcmp(path, "-");
	AUTO(fd)
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_sys(loader->plan->err, -errno, "%s", path);
	if (S_ISDIR(status.st_mode))
		return load_directory(loader, path);
	AUTO(wick_profile) struct wick_profile *profile = NULL;
	if (read_file(loader, fd, &profile) < 0)
		return error_wrap(loader->plan->err, "%s", is_stdin ? "standard input" : path);
	return accept_profile(loader, &profile);
}

static int add_gap(struct query_side *side, int64_t start_ns, int64_t end_ns)
{
	return end_ns - start_ns < SHORTEST_GAP_NS
		       ? 0
		       : vec_push(&side->gaps, (struct span){ start_ns, end_ns });
}

static int measure_coverage(struct loader *loader)
{
	struct query_side *side = loader->side;
	spans_join(&loader->windows);
	side->covered_ns = loader->undated_ns;
	side->range.start_ns = loader->wanted.start_ns;
	if (!side->range.start_ns && loader->windows.count)
		side->range.start_ns = loader->windows.items[0].start_ns;
	int64_t reached = side->range.start_ns;
	vec_each(window, &loader->windows) {
		if (add_gap(side, reached, window->start_ns) < 0)
			return -ENOMEM;
		side->covered_ns =
			add_saturating(side->covered_ns, window->end_ns - window->start_ns);
		reached = MAX(reached, window->end_ns);
	}
	side->range.end_ns = loader->wanted.end_ns;
	if (side->range.end_ns == INT64_MAX) /* an open end is now, so that a dead agent shows */
		side->range.end_ns =
			loader->is_bounded ? MAX(reached, loader->plan->now_ns) : reached;
	return add_gap(side, reached, side->range.end_ns);
}

static int resolve_range(struct loader *loader, const struct selection *selection)
{
	struct span *wanted = &loader->wanted;
	struct wick_error *err = loader->plan->err;
	bool has_since = selection->since && *selection->since;
	bool has_until = selection->until && *selection->until;
	loader->is_bounded = has_since || has_until;
	wanted->end_ns = INT64_MAX;
	const char *prefix = loader->side == &loader->plan->result->sides[SIDE_BASE] ? "base-" : "";
	if (has_since &&
	    moment_parse(selection->since, loader->plan->now_ns, &wanted->start_ns, err) < 0)
		return error_wrap(err, "%ssince", prefix);
	if (has_until &&
	    moment_parse(selection->until, loader->plan->now_ns, &wanted->end_ns, err) < 0)
		return error_wrap(err, "%suntil", prefix);
	if (wanted->start_ns >= wanted->end_ns)
		return error_set(err, -EINVAL,
				 "the range is empty: %ssince is %s, and %suntil is %s", prefix,
				 moment_text(wanted->start_ns).text, prefix,
				 moment_text(wanted->end_ns).text);
	return 0;
}

static bool asks_for_level(const struct plan *plan, const struct query_side *side)
{
	uint32_t levels = kinds_find_levels(side->profile);
	return levels && levels >> plan->result->sample_type & 1;
}

int side_load(struct plan *plan, const struct selection *selection, struct query_side *side)
{
	AUTO(loader) struct loader loader = { .plan = plan, .side = side };
	int rc = resolve_range(&loader, selection);
	if (!rc && selection->profile)
		rc = accept_profile(&loader, selection->profile);
	for (size_t i = 0; !rc && i < selection->paths.count; i++)
		rc = load_path(&loader, selection->paths.items[i]);
	vec_each(latest, &loader.levels.by_host)
		rc = rc ?: add_samples(&loader, &latest->profile);
	if (rc < 0)
		return rc;
	if (!side->profile && !loader.outside)
		return error_set(plan->err, -ENODATA, "found no profile to read in %s",
				 selection->paths.count == 1 ? selection->paths.items[0]
							     : "those paths");
	if (!side->profile) {
		side->profile = wick_profile_new_like(loader.outside);
		rc = side->profile ? plan_choose_type(plan, side->profile)
				   : error_no_memory(plan->err);
	}
	if (!rc && loader.approximate_files)
		rc = plan_warn(plan,
			       "%zu file(s) have samples without timestamps: those that the range "
			       "touches count whole, and those with no start time are left out",
			       loader.approximate_files);
	if (!rc && side->file_count && !loader.levels.by_host.count && asks_for_level(plan, side))
		rc = plan_warn(plan, "live memory is known only at the end of a window, and none "
				     "ends in the range: choose a longer one");
	rc = rc ?: profile_error(plan->err, measure_coverage(&loader));
	if (!rc && plan->query->keep_detail && side == &plan->result->sides[SIDE_MAIN] &&
	    !loader.undated_ns)
		rc = profile_error(plan->err, coverage_save(side->profile, &loader.windows));
	return rc;
}
