/** @file The short summary that ends a recording. */
#pragma once
#include <stdio.h>
#include <wick/profile.h>

/** Print a table of the `count` functions with the most of a sample type of their own. */
int hottest_print(const struct wick_profile *profile, size_t type, size_t count, FILE *out,
		  struct wick_error *err);
