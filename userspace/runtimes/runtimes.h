/** @file Find the runtimes in sampled processes, and let them add their frames and labels. */
#pragma once
#include "userspace/runtimes/runtime.h"

/** The runtimes of one process. */
struct hosted {
	struct attachment *attachments[RUNTIME_COUNT];
	struct target_memory memory;
	uint64_t scanned_serial; /* of its address space when all its files were last looked at */
	int64_t used_ns;
};

struct runtimes {
	struct processes *processes;
	struct briefings briefings;
	struct map by_space;  /* space key to struct hosted */
	struct map by_binary; /* binary id and kind to what recognise() returned */
	void *shared[RUNTIME_COUNT];
	bool keeps_glue;
	size_t byte_limit, open_limit;
};

/** By kind. */
extern const struct runtime_ops *const runtime_modules[RUNTIME_COUNT];

void runtimes_drop(struct runtimes *runtimes);
/** Forget processes that have gone, and keep to the limits. */
void runtimes_expire(struct runtimes *runtimes);

/** The runtimes of the sample's process, made ready for it; NULL if it has none. */
struct hosted *runtimes_prepare(struct runtimes *runtimes, struct runtime_sample *sample);
/** Look for runtimes in the code of a cold stack. @return whether there is a new one. */
bool runtimes_discover(struct runtimes *runtimes, struct runtime_sample *sample,
		       const struct user_stack *stack);
/** The same, in every file that the process has mapped. */
bool runtimes_scan(struct runtimes *runtimes, struct runtime_sample *sample);
/**
 * Take on those that were sampled in its relatives. After a fork BPF is given their code too, so
 * it may never be in a cold stack of this process.
 */
void runtimes_inherit(struct runtimes *runtimes, struct runtime_sample *sample);

/** For a runtime that needs no binary: its attachment, made if need be. NULL without memory. */
struct attachment *runtimes_attach(struct runtimes *runtimes, struct runtime_sample *sample,
				   enum runtime_kind kind);

/** As the operations of the same names. */
enum stack_end hosted_step(struct hosted *hosted, struct runtime_sample *sample,
			   struct foreign_step *step);
void hosted_mix(struct hosted *hosted, struct runtime_sample *sample, struct user_stack *stack);
wick_id hosted_label(struct hosted *hosted, struct runtime_sample *sample, wick_id labels);
