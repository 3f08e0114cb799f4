/** @file A profile as the viewers of timelines want it: by thread, and in order of time. */
#pragma once
#include "userspace/profile/model.h"

/** Samples without a `pid` or `tid` form one thread for each set of labels. */
struct thread {
	int64_t pid, tid;	 /**< 0 if unknown. */
	wick_id labels;		 /**< Of its last sample. */
	const uint32_t *samples; /**< Positions in the profile. */
	size_t sample_count;
	int64_t total; /**< Of the sample type. */
};

struct threads {
	VEC(struct thread) list; /**< Heaviest first. */
	uint32_t *order;
};

/** `*threads` starts as zeros. @return 0 or -ENOMEM. */
int threads_find(struct threads *threads, const struct wick_profile *profile, size_t type);
void threads_drop(struct threads *threads);

struct thread_names {
	char process[128], thread[256];
};

struct thread_names thread_names_of(const struct wick_profile *profile,
				    const struct thread *thread);

/** The function's name; or one made of the binary and address, in `scratch`. */
const char *frame_name(const struct wick_profile *profile, wick_id location, wick_id line,
		       char scratch[320]);
