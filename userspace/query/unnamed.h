/** @file How many stacks have frames without a name, and why. */
#pragma once
#include "userspace/profile/model.h"

struct unnamed_cause {
	char *binary;
	const char *why;
	int64_t count;
};

/** Counts are of the first sample type. All zeros is none. */
struct unnamed_stacks {
	int64_t with_any, with_leaf;
	/** Each stack counts for its innermost such frame. */
	VEC(struct unnamed_cause) causes;
};

/** Add the stacks of `profile`. @return 0 or -ENOMEM. */
int unnamed_stacks_count(struct unnamed_stacks *unnamed, const struct wick_profile *profile);
void unnamed_stacks_drop(struct unnamed_stacks *unnamed);
