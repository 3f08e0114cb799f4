#include "userspace/query/rare.h"

#include <math.h>

/* Weights are ranked in classes, four to each doubling, which spares a sort. */
#define CLASS_COUNT 256
#define FEWEST_NODES 256

static int64_t magnitude(int64_t value)
{
	return value < 0 ? -MAX(value, -INT64_MAX) : value;
}

int64_t *stack_totals(const struct wick_profile *profile, size_t type)
{
	int64_t *totals = calloc(profile->stacks.count, sizeof(*totals));
	if (!totals)
		return NULL;
	for (size_t i = 0; i < profile->samples.count; i++) {
		int64_t *total = &totals[profile->samples.items[i].stack];
		*total = add_saturating(*total, magnitude(profile_values(profile, i)[type]));
	}
	for (size_t id = profile->stacks.count; --id;) {
		int64_t *total = &totals[profile->stacks.items[id].parent];
		*total = add_saturating(*total, totals[id]);
	}
	return totals;
}

static int class_of(int64_t total)
{
	return total ? 1 + (int)(4 * log2((double)total)) : 0;
}

/* The lightest class that, with all above it, has at most `most` members. */
static int lightest_class(const size_t *members, size_t most)
{
	int class = CLASS_COUNT;
	for (size_t count = 0; class > 1 && (count += members[class - 1]) <= most;)
		class --;
	return class;
}

static wick_id leaf_function(const struct wick_profile *profile, wick_id stack)
{
	wick_id location = profile->stacks.items[stack].item;
	return profile->lines.items[profile->locations.items[location].line].function;
}

/* By function: the magnitude of its own samples. */
static int64_t *leaf_totals(const struct wick_profile *profile, size_t type)
{
	int64_t *totals = calloc(profile->functions.count, sizeof(*totals));
	for (size_t i = 0; totals && i < profile->samples.count; i++) {
		int64_t *total = &totals[leaf_function(profile, profile->samples.items[i].stack)];
		*total = add_saturating(*total, magnitude(profile_values(profile, i)[type]));
	}
	return totals;
}

int rare_stacks_fold(struct wick_profile *profile, size_t type, size_t most)
{
	size_t count = profile->stacks.count, members[CLASS_COUNT] = { 0 };
	if (count <= most)
		return 0;
	AUTO(heap) int64_t *totals = stack_totals(profile, type);
	if (!totals)
		return -ENOMEM;
	for (size_t id = 1; id < count; id++)
		members[class_of(totals[id])]++;
	if (lightest_class(members, most) == 1)
		return 0;
	int lightest = lightest_class(members, most / 2);
	wick_id rare = wick_location_named(profile, 0, RARE_FRAME);
	AUTO(heap) int64_t *leaves = leaf_totals(profile, type);
	if (rare < 0 || !leaves)
		return -ENOMEM;

	/* From here on, each stack's nearest caller that stays. */
	int64_t *kept = totals;
	kept[0] = 0;
	for (size_t id = 1; id < count; id++) {
		struct wick_node node = profile->stacks.items[id];
		bool says_how_it_ends = !node.parent && wick_location_kind(profile, node.item) ==
								WICK_FRAME_SYNTHETIC;
		kept[id] = says_how_it_ends || class_of(totals[id]) >= lightest ? (int64_t)id
										: kept[node.parent];
	}
	profile_samples_changed(profile);
	vec_each(sample, &profile->samples) {
		wick_id stack = (wick_id)kept[sample->stack];
		if (stack == sample->stack)
			continue;
		if (profile->stacks.items[stack].item != rare)
			stack = wick_stack_push(profile, stack, rare);
		wick_id leaf = profile->stacks.items[sample->stack].item;
		if (leaf != rare && profile->stacks.count < count + most / 2 &&
		    class_of(leaves[leaf_function(profile, sample->stack)]) >= lightest)
			stack = wick_stack_push(profile, stack, leaf);
		if (stack < 0)
			return stack;
		sample->stack = stack;
	}
	return 0;
}

int rare_stacks_shrink(struct wick_profile **profile, size_t type, size_t most_bytes,
		       struct wick_error *err)
{
	size_t bytes = wick_profile_bytes(*profile);
	if (bytes <= most_bytes)
		return 0;
	size_t most =
		(size_t)((double)(*profile)->stacks.count * (double)most_bytes / (double)bytes / 2);
	AUTO(wick_profile) struct wick_profile *old = MOVE(*profile);
	if (rare_stacks_fold(old, type, MAX(most, FEWEST_NODES)) < 0)
		return error_no_memory(err);
	wick_profile_trim(old);
	return wick_profile_merge(profile, old, WICK_MERGE_DROP_TIMESTAMPS, err);
}
