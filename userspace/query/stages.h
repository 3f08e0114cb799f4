/** @file The parts of query_run. */
#pragma once
#include "userspace/query/label_filter.h"
#include "userspace/query/query.h"

#define MAX_GROUP_KEYS 16

/** A query with its patterns compiled. */
struct plan {
	const struct query *query;
	struct query_result *result;
	struct wick_error *err;
	int64_t now_ns;
	bool is_diff, keeps_times;
	struct wick_error
		missing_type; /* the first window lacks the sample type; later ones may not */
	unsigned groups_seen; /* a bit for each key */
	struct label_filter *where, *tags;
	struct pattern *focus, *ignore, *hide, *show, *show_from, *prune_from, *tagshow, *taghide;
};

/** @return 0 or -ENOMEM. */
int plan_warn(struct plan *plan, const char *fmt, ...) PRINTF_LIKE(2, 3);
/** Apply what can be decided on one file: label filters, and the labels to keep. */
int plan_filter_file(struct plan *plan, struct query_side *side, struct wick_profile *profile);
/** Set the result's sample type from the first profile. */
int plan_choose_type(struct plan *plan, struct wick_profile *profile);

/** Read the selection into `side`. A lone file is taken as it is, in its own order. */
int side_load(struct plan *plan, const struct selection *selection, struct query_side *side);

/** Make the names of two builds of a program comparable. */
int diff_align(struct wick_profile *first, struct wick_profile *second);
/** Set the sides' scales. */
void diff_scale(struct query_result *result, bool normalize);
