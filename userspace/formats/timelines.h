/** @file The formats of other viewers. Each weighs samples by `type`, and gives 0 or -ENOMEM. */
#pragma once
#include <stdio.h>
#include <wick/profile.h>

/** A sample type, with what its values measure. */
struct weighing {
	size_t type;
	double ns, bytes; /**< In one unit of it; 0 if it is no such quantity. */
};

/** The Firefox Profiler's processed format. */
int firefox_print(const struct wick_profile *profile, struct weighing weighing, FILE *out);
int speedscope_print(const struct wick_profile *profile, struct weighing weighing, FILE *out);
