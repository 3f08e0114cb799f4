/** @file OpenTelemetry's process context: what a program publishes about itself as a whole. */
#pragma once
#include "base/reader.h"
#include "userspace/labels/label_set.h"
#include "userspace/process/target_memory.h"

enum {
	MAX_CONTEXT_KEYS = 256
};

enum thread_schema {
	SCHEMA_NONE,
	SCHEMA_TLS,
	SCHEMA_GO, /* pprof labels, which are the Go runtime's business */
	SCHEMA_UNKNOWN,
};

/** All zeros is an empty one. */
struct process_context {
	uint64_t address;	 /* of its header, or 0 */
	uint64_t published_ns;	 /* of the version that is held, or 0 */
	struct label_set labels; /* the service's name and the like */
	enum thread_schema schema;
	int64_t static_offset; /* of the thread's variable, as <wick/context.h> tells it; or 0 */
	VEC(char) key_text;
	VEC(uint32_t) key_starts; /* in `key_text`, where each ends with a NUL */
};

/** Search the process's mappings for the header. @return whether `address` is set. */
bool process_context_find(struct process_context *context, const struct target_memory *memory);
/**
 * Take a newer version, if there is one and it is whole. `address` is cleared if the header has
 * gone, and the rest stays for samples that were taken before. @return whether it has changed.
 */
bool process_context_update(struct process_context *context, struct target_memory *memory);
/** Fill an empty context from a ProcessContext message. @return false if that is malformed. */
bool process_context_parse(struct reader payload, struct process_context *out);
void process_context_drop(struct process_context *context);

/** The name of an attribute of the thread context, or "". */
static inline const char *process_context_key(const struct process_context *context, size_t index)
{
	return index < context->key_starts.count
		       ? context->key_text.items + context->key_starts.items[index]
		       : "";
}

static inline size_t process_context_bytes(const struct process_context *context)
{
	return label_set_bytes(&context->labels) + vec_bytes(&context->key_text) +
	       vec_bytes(&context->key_starts);
}
