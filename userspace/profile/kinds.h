/**
 * @file The kinds of sample that a window may hold beside its event's, and their sample types.
 * Servers take each kind as a profile of its own.
 */
#pragma once
#include <wick/profile.h>

enum sample_kind {
	KIND_EVENT, /* and every sample type that is not listed here */
	KIND_PROBE,
	KIND_MEMORY,
	KIND_OFF_CPU,
	KIND_WALL,
	KIND_COUNT,
};

enum column {
	COLUMN_EVENTS,
	COLUMN_ALLOC_OBJECTS,
	COLUMN_ALLOC_SPACE,
	COLUMN_INUSE_OBJECTS,
	COLUMN_INUSE_SPACE,
	COLUMN_OFF_CPU,
	COLUMN_WALL,
	COLUMN_CPU_DELTA,
	COLUMN_COUNT,
};

enum {
	/** A window begins with its event's: the number of samples, and the sum of their periods.
	 */
	EVENT_COLUMNS = 2
};

struct column_values {
	int64_t of[COLUMN_COUNT];
	int64_t samples; /* for the first column: the weight of a wait */
};

struct column_spec {
	struct wick_type_name name;
	enum sample_kind kind;
	const char *datadog_type;
	bool is_level; /* a state at the window's end: windows do not add up */
};

struct kind_spec {
	const char *series_name; /* `__name__`, for Pyroscope and Parca */
	struct wick_type_name period_type;
};

extern const struct column_spec column_specs[COLUMN_COUNT];
extern const struct kind_spec kind_specs[KIND_COUNT];

/** What the profile's sample type at `index` is; NULL for one of KIND_EVENT. */
const struct column_spec *column_spec_at(const struct wick_profile *profile, size_t index);
