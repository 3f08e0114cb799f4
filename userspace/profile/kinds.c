#include "userspace/profile/kinds.h"

#include "userspace/profile/model.h"

const struct column_spec column_specs[COLUMN_COUNT] = {
	[COLUMN_EVENTS] = { { "events", "count" }, KIND_PROBE, "tracepoint" },
	[COLUMN_ALLOC_OBJECTS] = { { "alloc_objects", "count" }, KIND_ALLOCATED, "alloc-samples" },
	[COLUMN_ALLOC_SPACE] = { { "alloc_space", "bytes" }, KIND_ALLOCATED, "alloc-space" },
	[COLUMN_INUSE_OBJECTS] = { { "inuse_objects", "count" }, KIND_LIVE, "inuse-objects" },
	[COLUMN_INUSE_SPACE] = { { "inuse_space", "bytes" }, KIND_LIVE, "inuse-space" },
	[COLUMN_OFF_CPU] = { { "off_cpu", "nanoseconds" }, KIND_OFF_CPU, "off-cpu-time" },
	[COLUMN_WALL] = { { "wall", "nanoseconds" }, KIND_WALL, "wall-time" },
	[COLUMN_CPU_DELTA] = { { "cpu_delta", "nanoseconds" }, KIND_OFF_CPU, "cpu-delta" },
};

const struct kind_spec kind_specs[KIND_COUNT] = {
	[KIND_PROBE] = { "events", { "events", "count" } },
	[KIND_ALLOCATED] = { "memory", { "space", "bytes" } },
	[KIND_LIVE] = { "memory", { "space", "bytes" }, true },
	[KIND_OFF_CPU] = { "off_cpu", { "off_cpu", "nanoseconds" } },
	[KIND_WALL] = { "wall", { "wall", "nanoseconds" } },
};

const struct column_spec *column_spec_at(const struct wick_profile *profile, size_t index)
{
	struct wick_value_type type = profile->types.items[index];
	for (const struct column_spec *spec = column_specs; spec < column_specs + COLUMN_COUNT;
	     spec++)
		if (!strcmp(spec->name.type, profile_text(profile, type.type)) &&
		    !strcmp(spec->name.unit, profile_text(profile, type.unit)))
			return spec;
	return NULL;
}

enum sample_kind kind_at(const struct wick_profile *profile, size_t index)
{
	const struct column_spec *spec = column_spec_at(profile, index);
	return spec ? spec->kind : KIND_EVENT;
}

/* Other producers' profiles are treated as pprof treats them. */
static bool is_window(const struct wick_profile *profile)
{
	return wick_fact_text(profile, "version") && profile->types.count >= EVENT_COLUMNS &&
	       profile->types.count <= EVENT_COLUMNS + COLUMN_COUNT && !column_spec_at(profile, 0);
}

bool kinds_are_mixed(const struct wick_profile *profile)
{
	return profile->types.count > EVENT_COLUMNS && is_window(profile);
}

uint32_t kinds_find_levels(const struct wick_profile *profile)
{
	uint32_t levels = 0;
	for (size_t type = 0; type < profile->types.count && is_window(profile); type++)
		levels |= (uint32_t)kind_specs[kind_at(profile, type)].is_level << type;
	return levels;
}

void kinds_clear_levels(struct wick_profile *window)
{
	uint32_t levels = kinds_find_levels(window);
	if (!levels)
		return;
	size_t kept = 0, count = window->types.count;
	for (size_t i = 0; i < window->samples.count; i++) {
		int64_t *values = profile_values(window, kept);
		for (size_t type = 0; type < count; type++)
			values[type] = levels >> type & 1 ? 0 : profile_values(window, i)[type];
		if (!values_are_zero(values, count))
			window->samples.items[kept++] = window->samples.items[i];
	}
	window->samples.count = kept;
	window->values.count = kept * count;
	profile_samples_changed(window);
}

int kinds_merge_next(struct wick_profile **into, const struct wick_profile *window, unsigned flags,
		     struct wick_error *err)
{
	if (*into && profile_check_compatible(*into, window, NULL) == 0)
		kinds_clear_levels(*into);
	return wick_profile_merge(into, window, flags, err);
}

static size_t position_of(const struct wick_profile *window, const struct column_spec *spec)
{
	size_t type = EVENT_COLUMNS;
	while (type < window->types.count && column_spec_at(window, type) != spec)
		type++;
	return type;
}

/* Make `specs` the further sample types. They include all that it has. */
static int set_columns(struct wick_profile *window, const struct column_spec *const *specs,
		       size_t count)
{
	size_t old_count = window->types.count, new_count = EVENT_COLUMNS + count;
	size_t sources[EVENT_COLUMNS + COLUMN_COUNT] = { 0, 1 };
	struct wick_value_type types[COLUMN_COUNT];
	bool is_same = old_count == new_count;
	for (size_t i = 0; i < count; i++) {
		sources[EVENT_COLUMNS + i] = position_of(window, specs[i]);
		is_same &= sources[EVENT_COLUMNS + i] == EVENT_COLUMNS + i;
		types[i] = (struct wick_value_type){ wick_string(window, specs[i]->name.type),
						     wick_string(window, specs[i]->name.unit) };
		if (types[i].type < 0 || types[i].unit < 0)
			return -ENOMEM;
	}
	if (is_same)
		return 0;
	if (vec_reserve(&window->types, new_count - old_count) < 0 ||
	    vec_reserve(&window->values, window->samples.count * (new_count - old_count)) < 0)
		return -ENOMEM;
	for (size_t i = window->samples.count; i--;) {
		int64_t row[EVENT_COLUMNS + COLUMN_COUNT + 1] = { 0 };
		memcpy(row, profile_values(window, i), old_count * sizeof(*row));
		for (size_t type = 0; type < new_count; type++)
			window->values.items[i * new_count + type] = row[sources[type]];
	}
	memcpy(window->types.items + EVENT_COLUMNS, types, count * sizeof(*types));
	window->types.count = new_count;
	window->values.count = window->samples.count * new_count;
	window->header.default_sample_type =
		window->header.default_sample_type ?: window->types.items[1].type;
	return 0;
}

struct column_list {
	const struct column_spec *specs[COLUMN_COUNT];
	size_t count;
	uint32_t seen;
};

static void list_column(struct column_list *list, const struct column_spec *spec)
{
	uint32_t bit = 1U << (spec - column_specs);
	if (!(list->seen & bit))
		list->specs[list->count++] = spec;
	list->seen |= bit;
}

/* @return false unless it is a window with known sample types, each of them once. */
static bool list_columns(struct column_list *list, const struct wick_profile *window)
{
	struct column_list own = { 0 };
	if (!is_window(window))
		return false;
	for (size_t type = EVENT_COLUMNS; type < window->types.count; type++) {
		const struct column_spec *spec = column_spec_at(window, type);
		if (!spec || own.seen >> (spec - column_specs) & 1)
			return false;
		list_column(&own, spec);
		list_column(list, spec);
	}
	return true;
}

int kinds_align(struct wick_profile *first, struct wick_profile *second)
{
	struct column_list list = { 0 };
	if (!list_columns(&list, first) || !list_columns(&list, second))
		return 0;
	return set_columns(first, list.specs, list.count)
		       ?: set_columns(second, list.specs, list.count);
}

int kinds_add_column(struct wick_profile *profile, const struct column_spec *spec)
{
	struct column_list list = { 0 };
	if (!list_columns(&list, profile))
		return 0;
	list_column(&list, spec);
	return set_columns(profile, list.specs, list.count);
}

size_t kinds_find(const struct wick_profile *profile, enum column column)
{
	size_t type = position_of(profile, &column_specs[column]);
	return type < profile->types.count && is_window(profile) ? type : 0;
}
