/** @file What a language runtime's module provides, and what it is given. See docs/runtimes.md. */
#pragma once
#include <wick/profile.h>

#include "userspace/process/elf_exports.h"
#include "userspace/process/notes.h"
#include "userspace/process/target_memory.h"
#include "userspace/runtimes/briefings.h"
#include "userspace/unwind/unwinder.h"

/**
 * In a user stack, a frame is an address, or this bit over a location in the window's profile.
 * With FRAME_GLUE, either is the runtime's own machinery.
 */
#define FRAME_NAMED (1ULL << 63)
#define FRAME_GLUE (1ULL << 62)
#define FRAME_MARKS (FRAME_NAMED | FRAME_GLUE)

/** One runtime in one process. It begins the module's own structure, which starts as zeros. */
struct attachment {
	const struct runtime_ops *ops;
	void *known;	    /* what recognise() returned; NULL for RUNTIME_JIT */
	void *shared;	    /* see `shared_size` */
	uint32_t binary_id; /* of the binary that it recognised */
	uint64_t bias;	    /* that binary's addresses minus its link-time ones */
	uint64_t space_key;
	struct target_memory *memory;
	struct briefings *briefings; /* the one for `space_key` is removed with the attachment */
	bool keeps_glue;
	/** Or NULL. Why this process gets only native frames; its samples carry it as a label. */
	const char *problem;
};

/** The window that frames go to. */
struct frame_sink {
	struct wick_profile *profile;
	struct map frames; /* see runtime_frame_find() */
	const struct label_policy *policy;
};

struct runtime_sample {
	const struct sample_record *record;
	struct notes notes;
	struct processes *processes;
	struct process *process;
	struct frame_sink *sink;
	uint64_t program_key; /* a subject for briefings; 0 unless the process is new to BPF */
};

/** Only `size` is required. */
struct runtime_ops {
	size_t size; /* of the structure that begins with a struct attachment */

	/** Called once for each sampled binary. @return what is known of it; NULL if it is
	 * another's. */
	void *(*recognise)(const struct elf_exports *exports, struct briefings *briefings);
	/** Release that. Without this operation it is freed. */
	void (*forget)(void *known, struct briefings *briefings);

	/** Code in that binary that has no CFI but keeps frame pointers, by link-time address. */
	struct elf_extent (*generated_code)(const void *known);

	/** Called first for every sample: the runtime may not have been ready at the last one. */
	void (*prepare)(struct attachment *attachment, struct runtime_sample *sample);
	/**
	 * In a cold walk: push the frames of the code at `step->state`, and move that to the
	 * caller.
	 * @return END_COLD, with nothing changed, to leave it to the native unwinder.
	 */
	enum stack_end (*step)(struct attachment *attachment, struct runtime_sample *sample,
			       struct foreign_step *step);
	/** Put the runtime's frames into a finished stack, and mark its glue. */
	void (*mix)(struct attachment *attachment, struct runtime_sample *sample,
		    struct user_stack *stack);
	/** @return `labels` with any that the notes give, or a negative errno. */
	wick_id (*label)(struct attachment *attachment, struct runtime_sample *sample,
			 wick_id labels);

	/** Its caches' size, in constant time. */
	size_t (*bytes)(const struct attachment *attachment);
	/** Empty the caches: to stay within the budget, and last of all before it is freed. */
	void (*empty)(struct attachment *attachment);

	/** Of what all its processes share, which starts as zeros. It needs both operations. */
	size_t shared_size;
	/** Called after each drain. @return the size of its caches. */
	size_t (*trim_shared)(void *shared, size_t byte_limit, struct briefings *briefings);
	void (*drop_shared)(void *shared);
};

struct source_frame {
	const char *function, *file; /* `file` may be NULL */
	int32_t line, start_line;
};

/** The frame that was added to this window under `key`, or 0. Keys are hashes of what names it. */
static inline uint64_t runtime_frame_find(const struct frame_sink *sink, uint64_t key)
{
	return map_get(&sink->frames, key);
}

/**
 * One frame, made of `count` calls that were inlined into each other, innermost first.
 * @return it, with FRAME_NAMED; or 0 without memory.
 */
uint64_t runtime_frame_add(struct frame_sink *sink, uint64_t key, const char *language,
			   const struct source_frame *calls, size_t count);
/** Mark every native frame in the attachment's own binary as glue. */
void runtime_mark_glue(const struct attachment *attachment, const struct runtime_sample *sample,
		       struct user_stack *stack);
/** Take out the glue between two of a language's frames, unless `keeps`, and clear the marks. */
void runtime_settle_glue(struct user_stack *stack, bool keeps);

/**
 * `labels` and one that the target has named. A key that could pass for one of wick's own gets
 * "app_" in front; one that the set has already is left out. @return the set, or -ENOMEM.
 */
wick_id runtime_label_add(struct frame_sink *sink, wick_id labels, const char *key, size_t key_size,
			  const char *value, size_t value_size);

/** The problem of a process for which runtime_brief() has failed. */
#define TOO_MANY_BRIEFINGS "too many processes have a runtime"

/** Tell BPF about the attachment's process. */
#define runtime_brief(attachment, kind, data)                                                      \
	({                                                                                         \
		_Static_assert(sizeof(*(data)) <= sizeof(struct briefing), "too large");           \
		briefings_put((attachment)->briefings, (attachment)->space_key, kind, data,        \
			      sizeof(*(data)));                                                    \
	})
