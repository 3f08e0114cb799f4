/** @file Keeping a profile small by giving up the detail of its lightest stacks. */
#pragma once
#include "userspace/profile/model.h"

#define RARE_FRAME "[rare calls]"

/** By stack: the magnitude of what it and its callees hold. The caller frees it; or NULL. */
int64_t *stack_totals(const struct wick_profile *profile, size_t type);
/**
 * If samples use more than `most` nodes of the stack tree, bring that down to about `most`. A light
 * stack keeps its heavy callers, and then has RARE_FRAME and, unless that is light too, its leaf.
 * @return 0 or -ENOMEM.
 */
int rare_stacks_fold(struct wick_profile *profile, size_t type, size_t most);
/** Fold and copy `*profile` if it holds more than `most_bytes`, to leave it about half that. */
int rare_stacks_shrink(struct wick_profile **profile, size_t type, size_t most_bytes,
		       struct wick_error *err);
