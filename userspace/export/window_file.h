/**
 * @file Reads a stored window as one server wants it. pprof repeats the stack for every timestamp,
 * so a window can expand to many times what it took in the agent. This reads the samples as a
 * stream, drops labels and sums as it goes, and so needs less memory than the window did.
 */
#pragma once
#include "base/reader.h"
#include "userspace/export/labels.h"
#include "userspace/profile/model.h"

struct window_style {
	struct label_style labels;
	bool keeps_times;
	size_t max_depth; /**< Or 0. Deeper stacks lose their outermost frames. */
};

/** The caller frees `*out`. @return 0, -EBADMSG or -ENOMEM. */
int window_file_parse(struct reader file, const struct window_style *style,
		      const struct export_config *config, struct wick_profile **out);
/** Check the compression and framing, and count the samples. */
int window_file_count(struct reader file, uint64_t *samples);
