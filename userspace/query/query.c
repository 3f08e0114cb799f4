#include <stdarg.h>

#include "base/clock.h"
#include "base/text.h"
#include "userspace/profile/kinds.h"
#include "userspace/query/moment.h"
#include "userspace/query/rare.h"
#include "userspace/query/stages.h"

#define TRUNCATED_PREFIX "[truncated"
/* So that a store full of damage does not bury the report. */
#define MAX_WARNINGS 100

static bool is_set(const char *text)
{
	return text && *text;
}

int plan_warn(struct plan *plan, const char *fmt, ...)
{
	message_list *warnings = &plan->result->warnings;
	if (warnings->count > MAX_WARNINGS)
		return 0;
	char *message = NULL;
	va_list args;
	va_start(args, fmt);
	int rc = vec_reserve(warnings, 1)
			 ?: vasprintf(&message,
				      warnings->count < MAX_WARNINGS
					      ? fmt
					      : "further warnings are not shown",
				      args);
	va_end(args);
	return rc < 0 ? error_no_memory(plan->err) : vec_push(warnings, message);
}

#define EACH_PATTERN(apply)                                                                        \
	apply(focus) apply(ignore) apply(hide) apply(show) apply(show_from) apply(prune_from)      \
		apply(tagshow) apply(taghide)

static void plan_drop(struct plan *plan)
{
	label_filter_free(plan->where);
	label_filter_free(plan->tags);
#define RELEASE(name) pattern_free(plan->name);
	EACH_PATTERN(RELEASE)
}

static int plan_compile(struct plan *plan)
{
	const struct query where = { .where = plan->query->where };
	const struct query tags = { .tagfocus = plan->query->tagfocus,
				    .tagignore = plan->query->tagignore };
	int rc = label_filter_compile(&where, &plan->where, plan->err)
			 ?: label_filter_compile(&tags, &plan->tags, plan->err);
#define COMPILE(name)                                                                              \
	rc = rc ?: pattern_compile(#name, plan->query->name, false, &plan->name, plan->err);
	EACH_PATTERN(COMPILE)
	return rc;
}

static int plan_check_patterns(struct plan *plan)
{
	int rc = 0;
#define CHECK(name) rc = rc ?: pattern_status(plan->name, plan->err);
	EACH_PATTERN(CHECK)
	return rc;
}

/* Whether the result can differ from the input. */
static bool query_changes_samples(const struct query *query)
{
	bool changes = query->where.count || query->group_by.count || is_set(query->tagfocus) ||
		       is_set(query->tagignore) || is_set(query->main.since) ||
		       is_set(query->main.until) || query->no_kernel || query->noinlines ||
		       query->granularity != GRANULARITY_ADDRESSES || query->symbolize;
#define ASKED(name) changes = changes || is_set(query->name);
	EACH_PATTERN(ASKED)
	return changes;
}

int plan_choose_type(struct plan *plan, struct wick_profile *profile)
{
	const char *wanted = plan->query->sample_type;
	bool is_asked = is_set(wanted);
	if (!is_asked)
		wanted = plan->query->prefers_counts && !plan->is_diff &&
					 (plan->query->counts_waits ||
					  !kinds_find(profile, COLUMN_OFF_CPU))
				 ? "samples"
				 : profile_text(profile, profile->header.default_sample_type);
	char names[256] = "";
	for (size_t i = 0; i < profile->types.count; i++) {
		const char *name = profile_text(profile, profile->types.items[i].type);
		char position[24];
		snprintf(position, sizeof(position), "%zu", i);
		plan->result->sample_type = i;
		if (!strcasecmp(name, wanted) || !strcmp(position, wanted))
			return 0;
		size_t used = strlen(names);
		snprintf(names + used, sizeof(names) - used, "%s%s", i ? ", " : "", name);
	}
	if (!is_asked)
		return 0;
	error_set(&plan->missing_type, -EINVAL, "no sample type '%s': choose from %s", wanted,
		  names);
	size_t position = plan->result->sample_type = profile->types.count;
	for (enum column column = 0; column < COLUMN_COUNT; column++)
		if (!strcasecmp(wanted, column_specs[column].name.type) &&
		    kinds_add_column(profile, &column_specs[column]) < 0)
			return error_no_memory(plan->err);
	return position < profile->types.count ? 0 : (*plan->err = plan->missing_type).code;
}

static bool is_group_key(const char *key, void *context)
{
	struct plan *plan = context;
	for (size_t i = 0; i < plan->query->group_by.count; i++) {
		if (!strcmp(key, plan->query->group_by.items[i])) {
			plan->groups_seen |= 1U << i;
			return true;
		}
	}
	return false;
}

struct type_of_profile {
	struct wick_profile *profile;
	size_t type;
};

static bool has_value(const struct wick_sample *sample, void *context)
{
	const struct type_of_profile *wanted = context;
	return profile_values(wanted->profile,
			      sample - wanted->profile->samples.items)[wanted->type];
}

/* Counts of stacks are to be of what is shown, and samples of some kinds have no count. */
static void narrow_to_type(struct wick_profile *profile, size_t type)
{
	wick_profile_filter_samples(profile, has_value, &(struct type_of_profile){ profile, type });
	for (size_t i = 0; i < profile->samples.count; i++)
		*profile_values(profile, i) = *profile_values(profile, i) ?: 1;
}

int plan_filter_file(struct plan *plan, struct query_side *side, struct wick_profile *profile)
{
	const struct query *query = plan->query;
	int rc = label_filter_apply(plan->where, profile, plan->err);
	side->selected_total = add_saturating(side->selected_total,
					      profile_total(profile, plan->result->sample_type));
	rc = rc ?: label_filter_apply(plan->tags, profile, plan->err);
	if (!rc && query->visit)
		rc = query->visit(profile, query->visit_context, plan->err);
	if (rc < 0)
		return rc;
	if (query->for_graph || (!query->keep_detail && kinds_are_mixed(profile)))
		narrow_to_type(profile, plan->result->sample_type);
	if (query->for_graph && !query->symbolize &&
	    unnamed_stacks_count(&side->unnamed, profile) < 0)
		return error_no_memory(plan->err);
	if (query->group_by.count)
		rc = wick_profile_filter_labels(profile,
						&(struct wick_matcher){ is_group_key, plan }, NULL);
	if (rc >= 0 && (plan->tagshow || plan->taghide))
		rc = wick_profile_filter_labels(profile, pattern_matcher(plan->tagshow),
						pattern_matcher(plan->taghide));
	if (!query->group_by.count && !query->keep_detail)
		vec_each(sample, &profile->samples)
			sample->labels = 0;
	return profile_error(plan->err, rc);
}

static int count_cut_stack(struct query_side *side, const char *reason, int64_t count)
{
	vec_each(end, &side->cut_stacks) {
		if (end->reason == reason || side->cut_stacks.count == 64) {
			end->count = add_saturating(end->count, count);
			return 0;
		}
	}
	return vec_push(&side->cut_stacks, (struct stack_end){ reason, count });
}

/* From the stacks rather than the files' counters, so that it holds for any range and labels. */
static int count_stack_ends(struct query_side *side)
{
	const struct wick_profile *profile = side->profile;
	AUTO(heap) wick_id *roots = calloc(profile->stacks.count, sizeof(*roots));
	if (!roots)
		return -ENOMEM;
	for (size_t id = 1; id < profile->stacks.count; id++)
		roots[id] =
			roots[profile->stacks.items[id].parent] ?: profile->stacks.items[id].item;
	for (size_t i = 0; i < profile->samples.count; i++) {
		wick_id line =
			profile->locations.items[roots[profile->samples.items[i].stack]].line;
		wick_id name = profile->functions.items[profile->lines.items[line].function].name;
		int64_t count = profile_values(profile, i)[0];
		side->stack_count = add_saturating(side->stack_count, count);
		if (text_starts_with(profile_text(profile, name), TRUNCATED_PREFIX) &&
		    count_cut_stack(side, profile_text(profile, name), count) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* The producer's own frames, such as its signal handler or allocator. */
static int drop_producer_frames(struct plan *plan, struct wick_profile *profile)
{
	AUTO(pattern) struct pattern *drop = NULL;
	AUTO(pattern) struct pattern *keep = NULL;
	struct wick_error *err = plan->err;
	int rc = pattern_compile("drop_frames", profile_text(profile, profile->header.drop_frames),
				 true, &drop, err)
			 ?: pattern_compile("keep_frames",
					    profile_text(profile, profile->header.keep_frames),
					    true, &keep, err);
	if (!rc && drop)
		rc = profile_error(err, wick_profile_prune(profile, pattern_matcher(drop),
							   pattern_matcher(keep)));
	rc = rc ?: pattern_status(drop, err) ?: pattern_status(keep, err);
	return rc == -EINVAL ? plan_warn(plan, "could not apply the profile's %s", err->text) : rc;
}

static int warn_unmatched(struct plan *plan, const struct pattern *pattern, bool matched,
			  const char *name)
{
	return pattern && !matched ? plan_warn(plan, "%s matched no frame", name) : 0;
}

static int filter_frames(struct plan *plan, struct wick_profile *profile, bool warns)
{
	struct wick_frame_filter filter = { pattern_matcher(plan->focus),
					    pattern_matcher(plan->ignore),
					    pattern_matcher(plan->hide),
					    pattern_matcher(plan->show) };
	int matched = wick_profile_filter_frames(profile, &filter);
	int found = plan->show_from
			    ? wick_profile_show_from(profile, pattern_matcher(plan->show_from))
			    : 0;
	if (matched < 0 || found < 0 ||
	    (plan->prune_from &&
	     wick_profile_prune_from(profile, pattern_matcher(plan->prune_from)) < 0) ||
	    (plan->query->no_kernel && wick_profile_hide_kind(profile, WICK_FRAME_KERNEL) < 0))
		return error_no_memory(plan->err);
	int rc = plan_check_patterns(plan);
	if (rc < 0 || !warns)
		return rc;
	return warn_unmatched(plan, plan->focus, matched & WICK_MATCHED_FOCUS, "focus")
		       ?: warn_unmatched(plan, plan->ignore, matched & WICK_MATCHED_IGNORE, "ignore")
		       ?: warn_unmatched(plan, plan->hide, matched & WICK_MATCHED_HIDE, "hide")
		       ?: warn_unmatched(plan, plan->show, matched & WICK_MATCHED_SHOW, "show")
		       ?: warn_unmatched(plan, plan->show_from, found, "show_from");
}

static int side_prepare(struct plan *plan, const struct selection *selection,
			struct query_side *side)
{
	const struct query *query = plan->query;
	side->scale = 1;
	int rc = side_load(plan, selection, side);
	if (!rc && plan->missing_type.code && !plan->result->sides[SIDE_MAIN].unfiltered_total)
		rc = (*plan->err = plan->missing_type).code;
	if (!rc && query->symbolize)
		rc = query->symbolize(side->profile, query->symbolize_context, plan->err);
	if (!rc && query->symbolize && query->for_graph)
		rc = profile_error(plan->err, unnamed_stacks_count(&side->unnamed, side->profile));
	if (rc < 0)
		return rc;
	wick_profile_trim(side->profile);
	return profile_error(plan->err, count_stack_ends(side))
		       ?: (query->keep_detail ? 0 : drop_producer_frames(plan, side->profile));
}

static unsigned detail_to_keep(const struct query *query, const struct query_result *result)
{
	static const unsigned by_granularity[] = {
		[GRANULARITY_FUNCTIONS] = WICK_KEEP_FUNCTIONS,
		[GRANULARITY_FILE_FUNCTIONS] = WICK_KEEP_FUNCTIONS | WICK_KEEP_FILES,
		[GRANULARITY_FILES] = WICK_KEEP_FILES,
		[GRANULARITY_LINES] = WICK_KEEP_FUNCTIONS | WICK_KEEP_FILES | WICK_KEEP_LINES,
		[GRANULARITY_ADDRESSES] = WICK_KEEP_ALL & ~WICK_KEEP_INLINES,
	};
	return by_granularity[result->hides_sources ? GRANULARITY_LINES : query->granularity] |
	       (query->noinlines ? 0 : WICK_KEEP_INLINES);
}

static int warn_about_labels(struct plan *plan)
{
	int rc = 0;
	const struct label_filter *filters[] = { plan->where, plan->tags };
	for (size_t i = 0; i < ARRAY_LEN(filters); i++) {
		size_t position = 0;
		for (const char *unmet;
		     !rc && (unmet = label_filter_next_unmet(filters[i], &position));)
			rc = plan_warn(plan, "no label matches '%s'", unmet);
	}
	for (size_t i = 0; !rc && i < plan->query->group_by.count; i++)
		if (!(plan->groups_seen >> i & 1))
			rc = plan_warn(plan, "no sample has the label '%s'",
				       plan->query->group_by.items[i]);
	return rc;
}

static size_t count_stdin(struct text_list paths)
{
	size_t count = 0;
	for (size_t i = 0; i < paths.count; i++)
		count += !strcmp(paths.items[i], "-");
	return count;
}

int query_run(const struct query *query, struct query_result *result, struct wick_error *err)
{
	struct selection base = query->base;
	bool is_diff = base.paths.count || is_set(base.since) || is_set(base.until);
	if (!base.paths.count)
		base.paths = query->main.paths;
	if (query->normalize && !is_diff)
		return error_set(err, -EINVAL, "normalize needs a base to compare with");
	if (count_stdin(query->main.paths) + (is_diff ? count_stdin(base.paths) : 0) > 1)
		return error_set(err, -EINVAL,
				 "standard input can be read only once; save it to a file");
	if (query->group_by.count > MAX_GROUP_KEYS)
		return error_set(err, -EINVAL, "group-by takes at most %d labels", MAX_GROUP_KEYS);
	AUTO(plan)
	struct plan plan = { query,
			     result,
			     err,
			     .now_ns = query->now_ns ?: clock_ns(CLOCK_REALTIME),
			     .is_diff = is_diff,
			     .keeps_times =
				     query->keep_detail && !query->group_by.count && !is_diff };
	struct query_side *sides = result->sides;
	result->group_by = query->group_by;
	result->is_edited = is_diff || query_changes_samples(query);
	result->keeps_times = plan.keeps_times;
	result->for_graph = query->for_graph;
	result->hides_sources = query->for_graph && query->granularity == GRANULARITY_FUNCTIONS;
	int rc = plan_compile(&plan) ?: side_prepare(&plan, &query->main, &sides[SIDE_MAIN]);
	if (!rc && is_diff)
		rc = side_prepare(&plan, &base, &sides[SIDE_BASE])
			     ?: profile_error(err, diff_align(sides[SIDE_MAIN].profile,
							      sides[SIDE_BASE].profile));
	for (int i = 0; !rc && is_diff && i < SIDE_COUNT; i++)
		if (!sides[i].file_count)
			rc = error_set(err, -ENODATA,
				       "nothing to compare: the %s has no window from %s to %s",
				       i == SIDE_BASE ? "base" : "profile",
				       moment_text(sides[i].range.start_ns).text,
				       moment_text(sides[i].range.end_ns).text);
	if (!rc && is_diff)
		diff_scale(result, query->normalize);
	for (int i = 0; !rc && i <= is_diff; i++) {
		rc = filter_frames(&plan, sides[i].profile,
				   i == SIDE_MAIN && sides[i].profile->samples.count);
		wick_profile_aggregate(sides[i].profile, detail_to_keep(query, result));
		if (!rc && query->most_stack_nodes)
			rc = profile_error(err,
					   rare_stacks_fold(sides[i].profile, result->sample_type,
							    query->most_stack_nodes));
	}
	return rc < 0 || !sides[SIDE_MAIN].file_count ? rc : warn_about_labels(&plan);
}

void query_result_drop(struct query_result *result)
{
	for (int i = 0; i < SIDE_COUNT; i++) {
		wick_profile_free(result->sides[i].profile);
		vec_free(&result->sides[i].gaps);
		vec_free(&result->sides[i].cut_stacks);
		unnamed_stacks_drop(&result->sides[i].unnamed);
	}
	vec_each(message, &result->warnings)
		free(*message);
	vec_free(&result->warnings);
}
