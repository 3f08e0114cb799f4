#include "userspace/profile/kinds.h"

#include "userspace/profile/model.h"

const struct column_spec column_specs[COLUMN_COUNT] = {
	[COLUMN_EVENTS] = { { "events", "count" }, KIND_PROBE, "tracepoint" },
	[COLUMN_ALLOC_OBJECTS] = { { "alloc_objects", "count" }, KIND_MEMORY, "alloc-samples" },
	[COLUMN_ALLOC_SPACE] = { { "alloc_space", "bytes" }, KIND_MEMORY, "alloc-space" },
	[COLUMN_INUSE_OBJECTS] = { { "inuse_objects", "count" },
				   KIND_MEMORY,
				   "inuse-objects",
				   true },
	[COLUMN_INUSE_SPACE] = { { "inuse_space", "bytes" }, KIND_MEMORY, "inuse-space", true },
	[COLUMN_OFF_CPU] = { { "off_cpu", "nanoseconds" }, KIND_OFF_CPU, "off-cpu-time" },
	[COLUMN_WALL] = { { "wall", "nanoseconds" }, KIND_WALL, "wall-time" },
	[COLUMN_CPU_DELTA] = { { "cpu_delta", "nanoseconds" }, KIND_OFF_CPU },
};

const struct kind_spec kind_specs[KIND_COUNT] = {
	[KIND_PROBE] = { "events", { "events", "count" } },
	[KIND_MEMORY] = { "memory", { "space", "bytes" } },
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
