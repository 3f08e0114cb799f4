/**
 * @file The one pipeline behind every report: read, cut to a time range, filter and merge.
 * It prints nothing, and queries may run in several threads at once.
 */
#pragma once
#include "base/text.h"
#include "userspace/query/unnamed.h"

typedef VEC(char *) message_list;

struct text_list {
	const char *const *items;
	size_t count;
};

/** Which samples to read. Times are as users type them; NULL leaves that end open. */
struct selection {
	struct text_list paths; /**< Files, directories, or "-" for standard input. */
	const char *since, *until;
	struct wick_profile **profile; /**< Or NULL. One more, which the query takes over. */
};

#define GRANULARITY_NAMES "functions|filefunctions|files|lines|addresses"
enum granularity {
	GRANULARITY_FUNCTIONS,
	GRANULARITY_FILE_FUNCTIONS,
	GRANULARITY_FILES,
	GRANULARITY_LINES,
	GRANULARITY_ADDRESSES,
};

/** Options are as docs/report.md describes them. NULL, "" and empty lists do nothing. */
struct query {
	struct selection main;
	struct selection base; /**< Any part set asks for a diff; no paths means those of `main`. */
	bool normalize;
	const char *sample_type;
	bool prefers_counts; /**< Default to "samples", if it counts no waits, outside diffs. */
	bool counts_waits;   /**< Also if it does. */
	struct text_list where, group_by;
	const char *tagfocus, *tagignore, *tagshow, *taghide;
	const char *focus, *ignore, *hide, *show, *show_from, *prune_from;
	bool no_kernel, noinlines;
	enum granularity granularity;
	/** The result is to be saved: keep labels, timestamps and the producer's own frames. */
	bool keep_detail;
	/** The result is to be drawn: find each node's source line, and count unnamed stacks. */
	bool for_graph;
	/** Past these, on each side, rare stacks are folded (rare.h). 0 is no limit. */
	size_t most_merged_bytes, most_stack_nodes;
	int64_t now_ns; /**< What relative times count from; 0 for the clock. */

	/** If set, called on each file's chosen samples, before they are merged. It may edit them.
	 */
	int (*visit)(struct wick_profile *profile, void *context, struct wick_error *err);
	void *visit_context;
	/** If set, called on each side once it is merged, before anything looks at names. */
	int (*symbolize)(struct wick_profile *profile, void *context, struct wick_error *err);
	void *symbolize_context;
};

struct span {
	int64_t start_ns, end_ns;
};

struct stack_end {
	const char *reason; /**< The root frame of cut stacks, which lives in the profile. */
	int64_t count;
};

/** What one selection gave. */
struct query_side {
	struct wick_profile *profile;
	size_t file_count;
	struct span range; /**< As resolved, with open ends closed by the data; 0 without times. */
	VEC(struct span) gaps;	  /**< The parts of `range` that no window covers. */
	int64_t covered_ns;	  /**< The rest of it. */
	int64_t unfiltered_total; /**< Of the sample type, in `range`. */
	int64_t selected_total;	  /**< The same after `where`, but before pprof's filters. */
	int64_t stack_count;	  /**< Samples whose labels passed, by the first sample type. */
	VEC(struct stack_end) cut_stacks;
	struct unnamed_stacks unnamed; /**< Only for a graph. */
	double scale; /**< Makes this side's values comparable with the other's; 1 outside diffs. */
};

enum {
	SIDE_MAIN,
	SIDE_BASE,
	SIDE_COUNT,
};

struct query_result {
	struct query_side sides[SIDE_COUNT]; /**< Outside diffs the base has no profile. */
	size_t sample_type;
	/** In diffs: the time that scaled values are spread over, or 0 if a side has none. */
	int64_t rate_ns;
	bool normalized;
	bool is_edited, keeps_times;
	bool for_graph, hides_sources; /**< The latter: profiles have lines that names leave out. */
	struct text_list group_by;     /**< Borrowed from the query. */
	message_list warnings;	       /**< Such as damaged files that were skipped. */
};

/**
 * `*result` starts as zeros and is dropped even after a failure. -EINVAL is the asker's fault.
 * Here and in printing, `err` is never NULL.
 */
int query_run(const struct query *query, struct query_result *result, struct wick_error *err);
void query_result_drop(struct query_result *result);

/** What is in use at a moment does not grow with the time for which it was watched. */
static inline bool sample_type_is_level(const char *type)
{
	return text_starts_with(type, "inuse_");
}

static inline bool query_is_diff(const struct query_result *result)
{
	return result->sides[SIDE_BASE].profile;
}

/**
 * The result as a profile to save, without what filters removed. In a diff the base is negated and
 * labelled, as by pprof's -diff_base. `*out` is NULL if the main side's profile will do as it is.
 */
int query_result_compact(const struct query_result *result, struct wick_profile **out,
			 struct wick_error *err);
