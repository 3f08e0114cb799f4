/** @file OpenTelemetry's thread context, and how BPF finds it. */
#pragma once
#include "abi/notes.h"

enum {
	/** Libraries that were loaded with RTLD_LOCAL may each have a variable of their own. */
	MAX_TRACE_VARIABLES = 4,
	MAX_TRACE_ATTRIBUTES_SIZE = 1024,
};

/** Where a thread-local variable is. */
struct tls_place {
	int64_t offset;	     /* from the thread pointer, or within the module's block */
	uint64_t module;     /* its index in the dynamic thread vector; 0 for static TLS */
	uint64_t generation; /* that glibc's vector must have reached, or 0 */
};

struct trace_briefing {
	uint32_t count;
	int16_t vector_offset; /* from the thread pointer to the address of that vector */
	uint16_t is_glibc;
	struct tls_place places[MAX_TRACE_VARIABLES];
};

/** As the program has it. */
struct thread_context {
	uint8_t trace_id[16], span_id[8];
	uint8_t valid, trace_flags;
	uint16_t attributes_size;
};

struct trace_note {
	struct note head;
	struct thread_context context;
	uint8_t attributes[];
};
