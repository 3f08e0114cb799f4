/** @file Adding windows, or their summaries, to the charts of a timeline. */
#pragma once
#include "userspace/query/label_filter.h"
#include "userspace/ui/chart.h"
#include "userspace/ui/summary.h"

struct tally {
	/* Set by the caller. */
	const char *type, *stack_by;
	struct label_filter *filter; /**< Owned. */
	struct buckets buckets;
	struct wick_error *err;

	struct chart series;		 /**< Of `type`, by the value of `stack_by`. */
	struct chart counters;		 /**< Stalls and losses. */
	struct chart probes;		 /**< Hits, by probe. */
	double *recorded_ns, *unread_ns; /**< By bucket. */
	struct strings types;		 /**< Every "TYPE/UNIT" that was met. */
	size_t damaged_files;
};

/* Each gives 0, or a negative errno and `err`. */

int tally_start(struct tally *tally);
void tally_drop(struct tally *tally);
/** By each sample's own time. Changes `window`. */
int tally_add_window(struct tally *tally, struct wick_profile *window);
/** The windows of `summary` that `is_wanted`, each spread over its whole time. */
int tally_add_summary(struct tally *tally, struct summary *summary);
