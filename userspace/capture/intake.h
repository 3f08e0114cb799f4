/** @file Everything between a record in a ring and a sample in a window. It needs no BPF. */
#pragma once
#include "userspace/capture/pending_notes.h"
#include "userspace/capture/sources/sources.h"

struct intake {
	struct window_sources sources;
	struct unwinder *unwinder;
	struct runtimes runtimes;
	struct sources further;
	struct pending_notes pending_notes;
	struct budget budget;
	int64_t expired_ns;
	struct user_stack stack;
};

/** Borrows `programs`. Call intake_drop() even after a failure. */
int intake_init(struct intake *intake, struct programs *programs, const struct budget *budget,
		const struct capture_config *config, struct wick_error *err);
/** Every window must have been freed. */
void intake_drop(struct intake *intake);

/** Samples come in batches, between these two. */
void intake_begin(struct intake *intake, int64_t now_ns, int64_t unix_offset_ns);
void intake_sample(struct intake *intake, struct window *window,
		   const struct sample_record *record);
void intake_end(struct intake *intake);
