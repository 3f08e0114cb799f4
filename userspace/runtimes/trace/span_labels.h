/** @file Turn a thread's context into labels, and into the profile's endpoints. */
#pragma once
#include "abi/runtimes/trace.h"
#include "userspace/runtimes/runtime.h"
#include "userspace/runtimes/trace/process_context.h"

/** `owner` stands for the process. @return `labels` with the note's, or a negative errno. */
wick_id span_labels_add(struct frame_sink *sink, wick_id labels, const struct trace_note *note,
			const struct process_context *process, uint64_t owner);
