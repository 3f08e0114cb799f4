#include "userspace/ui/tally.h"

#include "base/text.h"
#include "userspace/profile/kinds.h"
#include "userspace/query/coverage.h"

#define PROBE_MEASURE "events/count"

enum measure_use {
	USE_UNKNOWN,
	USE_NONE,
	USE_SERIES = 2,
	USE_PROBES = 4,
	USE_COUNTER = 8,
};

/* What a label set stands for; the names are 0 until they are looked up. */
struct set_names {
	wick_id series, probe;
	bool is_selected;
};

int tally_start(struct tally *tally)
{
	tally->series.buckets = tally->counters.buckets = tally->probes.buckets = &tally->buckets;
	tally->recorded_ns = calloc(tally->buckets.count, sizeof(double));
	tally->unread_ns = calloc(tally->buckets.count, sizeof(double));
	return tally->recorded_ns && tally->unread_ns && strings_init(&tally->types) == 0
		       ? 0
		       : error_no_memory(tally->err);
}

void tally_drop(struct tally *tally)
{
	label_filter_free(tally->filter);
	chart_drop(&tally->series);
	chart_drop(&tally->counters);
	chart_drop(&tally->probes);
	free(tally->recorded_ns);
	free(tally->unread_ns);
	strings_drop(&tally->types);
}

/* @return USE_* bits, or -ENOMEM. */
static int use_of(struct tally *tally, const char *measure)
{
	const char *slash = strrchr(measure, '/');
	if (!slash)
		return text_starts_with(measure, "stall.") || text_starts_with(measure, "lost.")
			       ? USE_COUNTER
			       : USE_NONE;
	if (strings_intern(&tally->types, measure, strlen(measure)) < 0)
		return -ENOMEM;
	bool is_chosen =
		text_starts_with(measure, tally->type) && measure + strlen(tally->type) == slash;
	return USE_NONE | (is_chosen ? USE_SERIES : 0) |
	       (strcmp(measure, PROBE_MEASURE) ? 0 : USE_PROBES);
}

static wick_id name_by(struct chart *chart, const struct wick_profile *profile, wick_id labels,
		       const char *key)
{
	char scratch[24];
	const struct wick_label *label = wick_labels_find(profile, labels, key);
	return chart_name(chart, label ? label_value_text(profile, label, scratch) : "(none)");
}

struct contribution {
	const struct wick_profile *profile;
	struct set_names *sets;
	wick_id labels;
	int use;
	struct span span;
	double value;
};

static int contribute(struct tally *tally, const struct contribution *part)
{
	struct set_names *names = &part->sets[part->labels];
	if (part->value == 0)
		return 0;
	if (part->use & USE_SERIES) {
		names->series = names->series
					?: name_by(&tally->series, part->profile, part->labels,
						   tally->stack_by);
		/* A level holds for the whole window, so it is weighted by time as rates are. */
		double weight = sample_type_is_level(tally->type)
					? (double)(part->span.end_ns - part->span.start_ns)
					: 1;
		if (chart_add(&tally->series, names->series, part->span, part->value * weight) < 0)
			return -ENOMEM;
	}
	if (!(part->use & USE_PROBES))
		return 0;
	names->probe =
		names->probe ?: name_by(&tally->probes, part->profile, part->labels, "probe");
	return chart_add(&tally->probes, names->probe, part->span, part->value);
}

static int add_counter(struct tally *tally, const char *key, struct span span, int64_t count)
{
	return chart_add(&tally->counters, chart_name(&tally->counters, key), span, (double)count);
}

static void add_recorded(struct tally *tally, struct span span)
{
	buckets_add(&tally->buckets, tally->recorded_ns, span,
		    (double)(span.end_ns - span.start_ns));
}

int tally_add_window(struct tally *tally, struct wick_profile *window)
{
	struct span whole = { MAX(window->header.start_ns, 0) };
	whole.end_ns = add_saturating(whole.start_ns, MAX(window->header.duration_ns, 0));
	AUTO(heap) struct set_names *sets = calloc(window->label_sets.count, sizeof(*sets));
	int rc = sets ? label_filter_apply(tally->filter, window, tally->err)
		      : error_no_memory(tally->err);
	if (rc < 0)
		return rc;
	bool has_type = false;
	size_t off_cpu = kinds_find(window, COLUMN_OFF_CPU);
	for (size_t type = 0; !rc && type < window->types.count; type++) {
		char text[256];
		struct contribution part = {
			window, sets, .use = use_of(tally, summary_measure(window, type, text))
		};
		rc = MIN(part.use, 0);
		has_type = has_type || part.use & USE_SERIES;
		for (size_t i = 0; !rc && part.use != USE_NONE && i < window->samples.count; i++) {
			struct wick_sample sample = window->samples.items[i];
			bool has_own_time =
				sample.time_ns > 0 &&
				!(part.use & USE_SERIES && sample_type_is_level(tally->type));
			part.labels = sample.labels;
			part.span = has_own_time ? span_of_sample(window, i, off_cpu) : whole;
			part.value = (double)profile_values(window, i)[type];
			rc = contribute(tally, &part);
		}
	}
	if (has_type)
		add_recorded(tally, whole);
	vec_each(fact, &window->facts) {
		const char *key = profile_text(window, fact->key);
		if (!rc && fact->count && use_of(tally, key) == USE_COUNTER)
			rc = add_counter(tally, key, whole, fact->count);
	}
	return profile_error(tally->err, rc);
}

/* The filter works on samples, so each label set gets one. */
static int select_sets(struct tally *tally, struct wick_profile *names, struct set_names *sets)
{
	for (size_t id = 0; id < names->label_sets.count; id++)
		if (profile_append_sample(names, (struct wick_sample){ .labels = (wick_id)id },
					  &(int64_t){ 1 }) < 0)
			return error_no_memory(tally->err);
	int rc = label_filter_apply(tally->filter, names, tally->err);
	vec_each(sample, &names->samples)
		sets[sample->labels].is_selected = true;
	return rc;
}

static int add_summarized(struct tally *tally, const struct summary *summary,
			  const struct summarized_window *window, struct set_names *sets, int *uses)
{
	struct contribution part = { summary->names, sets,
				     .span = { window->start_ns,
					       window->start_ns + window->duration_ns } };
	bool has_type = false;
	int rc = 0;
	for (size_t i = 0; !rc && i < window->row_count; i++) {
		const struct summary_row *row = &summary->rows.items[window->first_row + i];
		const char *measure = profile_text(summary->names, row->measure);
		part.use = uses[row->measure] = uses[row->measure] ?: use_of(tally, measure);
		part.labels = row->labels;
		part.value = (double)row->value;
		has_type = has_type || part.use & USE_SERIES;
		if (part.use < 0)
			rc = part.use;
		else if (part.use == USE_COUNTER)
			rc = add_counter(tally, measure, part.span, row->value);
		else if (sets[row->labels].is_selected)
			rc = contribute(tally, &part);
	}
	if (has_type)
		add_recorded(tally, part.span);
	return profile_error(tally->err, rc);
}

int tally_add_summary(struct tally *tally, struct summary *summary)
{
	struct wick_profile *names = summary->names;
	AUTO(heap) struct set_names *sets = calloc(names->label_sets.count, sizeof(*sets));
	AUTO(heap) int *uses = calloc(names->strings.list.count, sizeof(*uses));
	int rc = sets && uses ? select_sets(tally, names, sets) : error_no_memory(tally->err);
	vec_each(window, &summary->windows) {
		if (rc < 0 || !window->is_wanted)
			continue;
		if (window->duration_ns < 0)
			tally->damaged_files++;
		else
			rc = add_summarized(tally, summary, window, sets, uses);
	}
	return rc;
}
