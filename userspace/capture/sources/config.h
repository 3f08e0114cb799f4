/** @file What is sampled beside the event. All zeros is nothing. */
#pragma once
#include "base/vec.h"

struct source_config {
	bool off_cpu, wall;

	VEC(const char *) probes;

	bool alloc;
	int64_t alloc_interval_bytes, alloc_overhead_percent;
};
