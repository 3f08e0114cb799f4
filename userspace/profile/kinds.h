/**
 * @file The kinds of sample that a window may hold beside its event's, and their sample types.
 * Servers take each kind as a profile of its own.
 */
#pragma once
#include <wick/profile.h>

enum sample_kind {
	KIND_EVENT, /* and every sample type that is not listed here */
	KIND_PROBE,
	KIND_ALLOCATED,
	KIND_LIVE,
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
};

struct kind_spec {
	const char *series_name; /* `__name__`, for Pyroscope and Parca */
	struct wick_type_name period_type;
	bool is_level; /* a state at the window's end: windows do not add up */
};

extern const struct column_spec column_specs[COLUMN_COUNT];
extern const struct kind_spec kind_specs[KIND_COUNT];

/** What the profile's sample type at `index` is; NULL for one of KIND_EVENT. */
const struct column_spec *column_spec_at(const struct wick_profile *profile, size_t index);
enum sample_kind kind_at(const struct wick_profile *profile, size_t index);

/** Whether wick recorded the profile, with further kinds beside its event. */
bool kinds_are_mixed(const struct wick_profile *profile);
/** A bit for each sample type that is a level; 0 unless wick recorded the profile. */
uint32_t kinds_find_levels(const struct wick_profile *profile);
void kinds_clear_levels(struct wick_profile *window);
/** As wick_profile_merge(), for a window that follows the others: its levels replace theirs. */
int kinds_merge_next(struct wick_profile **into, const struct wick_profile *window, unsigned flags,
		     struct wick_error *err);

/* Both leave other profiles than windows alone, and only add types at the end of the first. */

/** Give two windows the same sample types, as after a reload. @return 0 or -ENOMEM. */
int kinds_align(struct wick_profile *first, struct wick_profile *second);
int kinds_add_column(struct wick_profile *profile, const struct column_spec *spec);
/** Where a column is among the sample types; 0 if the profile is no window that has it. */
size_t kinds_find(const struct wick_profile *profile, enum column column);
