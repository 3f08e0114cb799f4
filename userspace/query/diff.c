/* Comparing two profiles that may come from different builds and spans of time. */
#include <math.h>

#include "base/hash.h"
#include "base/text.h"
#include "userspace/query/stages.h"

/* Sets of names, by hash, over both profiles. */
struct alignment {
	struct map without_inlines; /* functions and files for which a side knows of none */
	struct map builds[SIDE_COUNT];
};

static void alignment_drop(struct alignment *alignment)
{
	map_drop(&alignment->without_inlines);
	for (int i = 0; i < SIDE_COUNT; i++)
		map_drop(&alignment->builds[i]);
}

static uint64_t name_hash(const char *name)
{
	return hash_bytes(name, strlen(name));
}

static const char *mapping_name(const struct wick_profile *profile, wick_id mapping)
{
	return text_base_name(profile_text(profile, profile->mappings.items[mapping].file));
}

static const char *outermost_name(const struct wick_profile *profile, wick_id line)
{
	wick_id function = profile->lines.items[profile_outermost_line(profile, line)].function;
	return profile_text(profile, profile->functions.items[function].name);
}

/* The length of `name` without what a compiler adds to tell its copies and builds apart. */
static size_t source_name_length(const char *name)
{
	static const char *const marks[] = { " [clone .", " (.llvm.", ".constprop.",
					     ".isra.",	  ".part.",   ".lto_priv.",
					     ".llvm.",	  ".__uniq.", ".cold." };
	size_t length = strlen(name);
	for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
		const char *mark = strstr(name, marks[i]);
		bool is_numbered = mark && strspn(mark + strlen(marks[i]), "0123456789");
		if (mark && mark > name && (is_numbered || *marks[i] == ' '))
			length = MIN(length, (size_t)(mark - name));
	}
	if (length > 5 && !memcmp(name + length - 5, ".cold", 5))
		length -= 5;
	if (length > 19 && !memcmp(name + length - 19, "::h", 3) && /* Rust's hash */
	    strspn(name + length - 16, "0123456789abcdef") >= 16)
		length -= 19;
	return length;
}

static int use_source_names(struct wick_profile *profile)
{
	table_unindex(&profile->functions.table);
	vec_each(function, &profile->functions) {
		const char *name = profile_text(profile, function->name);
		size_t length = source_name_length(name);
		wick_id shorter =
			name[length] ? wick_string_n(profile, name, length) : function->name;
		if (shorter < 0)
			return shorter;
		function->name = shorter;
	}
	return 0;
}

static int survey(struct alignment *alignment, const struct wick_profile *profile, int side)
{
	AUTO(heap) bool *has_inlines = calloc(profile->mappings.count, sizeof(bool));
	if (!has_inlines)
		return -ENOMEM;
	vec_each(location, &profile->locations)
		if (profile->lines.items[location->line].caller ||
		    profile->mappings.items[location->mapping].flags & WICK_HAS_INLINE_FRAMES)
			has_inlines[location->mapping] = true;
	vec_each(location, &profile->locations) {
		if (has_inlines[location->mapping] || location == profile->locations.items)
			continue;
		const char *names[] = { outermost_name(profile, location->line),
					mapping_name(profile, location->mapping) };
		for (size_t i = 0; i < ARRAY_LEN(names); i++)
			if (*names[i] &&
			    map_put(&alignment->without_inlines, name_hash(names[i]), 1) < 0)
				return -ENOMEM;
	}
	vec_each(mapping, &profile->mappings)
		if (mapping->build_id && /* without one, two files cannot be known to be the same */
		    map_put(&alignment->builds[side],
			    name_hash(profile_text(profile, mapping->build_id)), 1) < 0)
			return -ENOMEM;
	return 0;
}

static void align(const struct alignment *alignment, struct wick_profile *profile, int side)
{
	table_unindex(&profile->locations.table);
	vec_each(location, &profile->locations) {
		const char *name = outermost_name(profile, location->line);
		const char *file = mapping_name(profile, location->mapping);
		if (map_get(&alignment->without_inlines, name_hash(name)) ||
		    map_get(&alignment->without_inlines, name_hash(file)))
			location->line = profile_outermost_line(profile, location->line);
		/* "libfoo.so+0x1234" means nothing in another build; "[libfoo.so]" does. */
		wick_id build_id = profile->mappings.items[location->mapping].build_id;
		if (*file && text_starts_with(name, file) &&
		    text_starts_with(name + strlen(file), "+0x") &&
		    !map_get(&alignment->builds[!side], name_hash(profile_text(profile, build_id))))
			location->line = 0;
	}
}

int diff_align(struct wick_profile *first, struct wick_profile *second)
{
	AUTO(alignment) struct alignment alignment = { 0 };
	int rc = use_source_names(first) ?: use_source_names(second)
	       ?: survey(&alignment, first, SIDE_MAIN) ?: survey(&alignment, second, SIDE_BASE);
	if (rc < 0)
		return rc;
	align(&alignment, first, SIDE_MAIN);
	align(&alignment, second, SIDE_BASE);
	return 0;
}

static bool accumulates(const struct wick_profile *profile, size_t type)
{
	return !sample_type_is_level(profile_text(profile, profile->types.items[type].type));
}

void diff_scale(struct query_result *result, bool normalize)
{
	struct query_side *main_side = &result->sides[SIDE_MAIN], *base = &result->sides[SIDE_BASE];
	bool has_rates = main_side->covered_ns && base->covered_ns &&
			 accumulates(base->profile, result->sample_type);
	result->normalized = normalize;
	if (normalize) {
		if (main_side->selected_total)
			main_side->scale =
				(double)base->selected_total / (double)main_side->selected_total;
		result->rate_ns = has_rates ? base->covered_ns : 0;
	} else if (has_rates) {
		base->scale = (double)main_side->covered_ns / (double)base->covered_ns;
		result->rate_ns = main_side->covered_ns;
	}
}

/* Each rounding error is carried to the next sample, so that small counts do not vanish. */
static void scale_keeping_totals(struct wick_profile *profile, double scale)
{
	for (size_t type = 0; type < profile->types.count; type++) {
		double carry = 0;
		for (size_t i = 0; i < profile->samples.count; i++) {
			int64_t *value = &profile_values(profile, i)[type];
			double exact = (double)*value * scale + carry;
			*value = truncate_saturating(round(exact));
			carry = exact - round(exact);
		}
	}
}

static int subtract_base(const struct query_result *result, struct wick_profile **into,
			 struct wick_error *err)
{
	AUTO(wick_profile) struct wick_profile *base = NULL;
	int rc = wick_profile_merge(&base, result->sides[SIDE_BASE].profile,
				    WICK_MERGE_DROP_TIMESTAMPS, err);
	if (rc < 0)
		return rc;
	scale_keeping_totals(*into, result->sides[SIDE_MAIN].scale);
	scale_keeping_totals(base, -result->sides[SIDE_BASE].scale);
	struct wick_label mark = { .key = wick_string(base, "pprof::base"),
				   .text = wick_string(base, "true") };
	vec_each(sample, &base->samples) {
		sample->labels = profile_push_label(base, sample->labels, mark);
		if (sample->labels < 0 || mark.key < 0 || mark.text < 0)
			return error_no_memory(err);
	}
	base->facts.count = 0; /* the times and losses are the main side's */
	wick_profile_set_time(base, 0, 0);
	return wick_profile_merge(into, base, 0, err);
}

int query_result_compact(const struct query_result *result, struct wick_profile **out,
			 struct wick_error *err)
{
	*out = NULL;
	if (!result->is_edited)
		return 0;
	int rc = wick_profile_merge(out, result->sides[SIDE_MAIN].profile,
				    result->keeps_times ? 0 : WICK_MERGE_DROP_TIMESTAMPS, err);
	return rc < 0 || !query_is_diff(result) ? rc : subtract_base(result, out, err);
}
