#include "userspace/query/unnamed.h"

#include "base/text.h"

#define MAX_CAUSES 256

/* wick calls such a frame "libfoo.so+0x1234". */
static bool is_unnamed(const struct wick_profile *profile, const struct wick_location *location)
{
	const struct wick_function *function =
		&profile->functions.items[profile->lines.items[location->line].function];
	const char *name = profile_text(profile, function->name ?: function->system_name);
	const char *plus = strrchr(name, '+');
	return !*name || (plus && text_starts_with(plus, "+0x"));
}

static int add_cause(struct unnamed_stacks *unnamed, const struct wick_profile *profile,
		     const struct wick_mapping *mapping, int64_t count)
{
	const char *path = profile_text(profile, mapping->file), *binary = text_base_name(path);
	const char *why = !*path || (*path == '[' && !mapping->build_id)
				  ? "code outside any file, as a JIT compiler makes"
			  : mapping->flags & WICK_HAS_FUNCTIONS
				  ? "no symbol covers the address"
				  : "the file is stripped or was gone, and has no debug file";
	if (unnamed->causes.count >= MAX_CAUSES) {
		binary = "";
		why = "further binaries";
	}
	vec_each(cause, &unnamed->causes) {
		if (cause->why == why && !strcmp(cause->binary, binary)) {
			cause->count = add_saturating(cause->count, count);
			return 0;
		}
	}
	char *copy = vec_reserve(&unnamed->causes, 1) < 0 ? NULL : strdup(binary);
	return copy ? vec_push(&unnamed->causes, (struct unnamed_cause){ copy, why, count })
		    : -ENOMEM;
}

int unnamed_stacks_count(struct unnamed_stacks *unnamed, const struct wick_profile *profile)
{
	AUTO(heap) bool *lacks_name = calloc(profile->locations.count, sizeof(bool));
	AUTO(heap) wick_id *innermost = calloc(profile->stacks.count, sizeof(wick_id));
	AUTO(heap) int64_t *by_mapping = calloc(profile->mappings.count, sizeof(int64_t));
	if (!lacks_name || !innermost || !by_mapping)
		return -ENOMEM;
	for (size_t id = 1; id < profile->locations.count; id++)
		lacks_name[id] = is_unnamed(profile, &profile->locations.items[id]);
	for (size_t id = 1; id < profile->stacks.count; id++) {
		struct wick_node node = profile->stacks.items[id];
		innermost[id] = lacks_name[node.item] ? node.item : innermost[node.parent];
	}
	for (size_t i = 0; i < profile->samples.count; i++) {
		wick_id stack = profile->samples.items[i].stack;
		int64_t count = profile_values(profile, i)[0];
		if (!innermost[stack])
			continue;
		int64_t *sum = &by_mapping[profile->locations.items[innermost[stack]].mapping];
		*sum = add_saturating(*sum, count);
		unnamed->with_any = add_saturating(unnamed->with_any, count);
		if (lacks_name[profile->stacks.items[stack].item])
			unnamed->with_leaf = add_saturating(unnamed->with_leaf, count);
	}
	for (size_t id = 0; id < profile->mappings.count; id++)
		if (by_mapping[id] &&
		    add_cause(unnamed, profile, &profile->mappings.items[id], by_mapping[id]) < 0)
			return -ENOMEM;
	return 0;
}

void unnamed_stacks_drop(struct unnamed_stacks *unnamed)
{
	vec_each(cause, &unnamed->causes)
		free(cause->binary);
	vec_free(&unnamed->causes);
}
