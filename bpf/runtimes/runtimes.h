/** @file Let each runtime of the current process add its notes. */
#pragma once
#include "bpf/runtimes/briefings.h"
#include "bpf/runtimes/go.h"
#include "bpf/runtimes/trace.h"

/** Runs before the native walk, with the user registers in `cold.state`. */
VERIFIED_ONCE int note_runtimes(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	uint32_t kinds = briefed_kinds(scratch->sample.space_key);
	if (kinds & 1 << RUNTIME_GO)
		note_go(scratch->sample.space_key);

	if (settings.reads_traces)
		note_trace(kinds);
	return kinds != 0;
}
