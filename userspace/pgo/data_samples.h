/** @file Which of one program's data was used, gathered from any number of profiles. */
#pragma once
#include "userspace/pgo/data_profile.h"
#include "userspace/pgo/program.h"

/** Set the first three, and leave the rest zero. */
struct data_samples {
	const struct program *program;
	bool is_excerpt; /**< A time range or a filter may have left samples out. */
	bool is_biased;	 /**< A filter may have chosen them by the data that they touched. */

	struct map counts;     /* by ELF address: 1 + the samples there that were no set-up */
	int64_t count;	       /**< Of the program's own data. */
	int64_t process_count; /**< Of all data, while its code was on the stack. */
	unsigned sources;      /* a bit for each that was met */
	uint64_t file_reach, zero_reach;
	bool has_losses, has_unseen, saw_other_build;
};

/** A visitor for a query: add a file's samples to those at `context`. */
int data_samples_add(struct wick_profile *from, void *context, struct wick_error *err);
void data_samples_drop(struct data_samples *samples);

/** Fill the empty `out`: records hottest first, and what the samples show to be cold. */
int data_samples_summarize(const struct data_samples *samples, struct data_profile *out,
			   struct wick_error *err);
/** Why the samples can show nothing to be cold; or NULL if they can. */
const char *data_samples_doubt(const struct data_samples *samples);
