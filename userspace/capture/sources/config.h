/** @file What is sampled beside the event. */
#pragma once
#include "base/vec.h"

struct source_config {
	bool off_cpu, wall;

	VEC(const char *) probes;

	bool alloc;
	int64_t alloc_interval_bytes, alloc_calls_per_second;

	/** A command that waits to be run, or 0 and NULL: its program can be probed beforehand. */
	uint32_t command_pid;
	const char *command_path;
	bool is_one_profile; /* the windows will be merged, as `wick record` does */
};

#define SOURCE_CONFIG_INIT                                                                         \
	{                                                                                          \
		.alloc_interval_bytes = 512 * KIB, .alloc_calls_per_second = 10000                 \
	}
