/**
 * @file What the timeline needs of an hour's windows: their totals by label set, without stacks.
 * A summary is only a cache. One that is missing or damaged is made again from the windows.
 */
#pragma once
#include "base/reader.h"
#include "userspace/formats/output.h"
#include "userspace/profile/model.h"

struct summarized_window {
	uint64_t stamp;		       /**< Stands for the file's name, size and time of change. */
	int64_t start_ns, duration_ns; /**< The duration is -1 if the file is no profile. */
	size_t first_row, row_count;
	bool is_wanted; /**< Others are not encoded. */
};

struct summary_row {
	wick_id labels;
	wick_id measure; /**< A string: "TYPE/UNIT", or the key of a counter. */
	int64_t value;
};

struct summary {
	struct wick_profile *names; /**< Strings and label sets. */
	VEC(struct summarized_window) windows;
	VEC(struct summary_row) rows;
	struct map by_stamp;
};

/** Whether summaries leave a label out, because it has too many values. */
bool summary_omits_label(const char *key);
/** "TYPE/UNIT" */
const char *summary_measure(const struct wick_profile *profile, size_t type, char text[256]);

/* Those that return int give 0 or -ENOMEM. */

int summary_init(struct summary *summary);
void summary_drop(struct summary *summary);
/** Valid until the next is added; or NULL. */
struct summarized_window *summary_find(const struct summary *summary, uint64_t stamp);
/** Changes `window`, which is NULL for a file that is no profile. */
int summary_add(struct summary *summary, uint64_t stamp, struct wick_profile *window);

int summary_encode(const struct summary *summary, byte_list *out);
/** Into a new summary. Also gives -EBADMSG, after which it can only be dropped. */
int summary_decode(struct summary *summary, struct reader input);
