/** @file Let each runtime of the current process add its notes. */
#pragma once
#include "bpf/runtimes/briefings.h"
#include "bpf/runtimes/go.h"
#include "bpf/runtimes/hotspot.h"
#include "bpf/runtimes/jit.h"
#include "bpf/runtimes/python.h"
#include "bpf/runtimes/trace.h"
#include "bpf/runtimes/v8.h"

/** Runs before the native walk, with the user registers in `cold.state`. */
VERIFIED_ONCE int note_runtimes(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	uint32_t kinds = briefed_kinds(scratch->sample.space_key);
	/* A process without spans may be one that user space has not met yet. */
	uint64_t program_key = scratch->cold.program_key = scratch->spans ? 0 : find_program_key();
	scratch->glue.loops = 0;
	uint32_t all_kinds = kinds | (program_key ? briefed_kinds(program_key) : 0);
	if (all_kinds & 1 << RUNTIME_GO)
		note_go(scratch->sample.space_key, program_key);
	if (all_kinds & 1 << RUNTIME_PYTHON)
		note_python(scratch->sample.space_key, program_key);

	if (kinds & 1 << RUNTIME_HOTSPOT)
		note_hotspot();
	/* The launcher loads the JVM, and then runs it in a second thread. */
	else if (all_kinds & 1 << RUNTIME_HOTSPOT && scratch->sample.pid != scratch->sample.tid)
		hotspot_wake_if_young();
	if (kinds & 1 << RUNTIME_V8)
		v8_begin(scratch->sample.space_key);
	else if (program_key && briefed_kinds(program_key) & 1 << RUNTIME_V8)
		v8_begin(program_key);
	if (kinds & 1 << RUNTIME_JIT)
		note_jit();
	if (settings.reads_traces)
		note_trace(kinds);
	return kinds != 0;
}
