/** @file Finish the stacks that BPF could not, and give BPF what it lacked. */
#pragma once
#include "base/reader.h"
#include "userspace/process/notes.h"
#include "userspace/process/processes.h"
#include "userspace/unwind/tables.h"

struct unwinder;

/** A user stack, leaf first, as in a sample record. */
struct user_stack {
	uint64_t frames[MAX_USER_FRAMES];
	size_t count;
	enum stack_end end;
};

/** A frame of a cold walk, offered to whoever knows code that no CFI describes. */
struct foreign_step {
	struct mapping *mapping;
	struct unwind_state *state;
	struct stack_memory *memory; /* see stack_copy.h */
	struct user_stack *stack;    /* has room for one frame at least */
	uint64_t code_mask;
};

struct foreign_code {
	/** Push the frame and move to its caller, or return END_COLD to leave that to the CFI. */
	enum stack_end (*step)(void *context, struct foreign_step *step);
	void *context;
};

/** Borrows both arguments. NULL without memory. */
struct unwinder *unwinder_new(struct processes *processes, struct tables *tables);
void unwinder_free(struct unwinder *unwinder);

/** Append the frames from `state` on, and set the stack's end. `foreign` may be NULL. */
void unwinder_finish(struct unwinder *unwinder, struct process *process,
		     const struct unwind_state *state, struct reader stack_pieces,
		     const struct notes *notes, const struct foreign_code *foreign,
		     struct user_stack *stack);
/** Tell the unwinder of a sample that BPF finished, so that it keeps the process's spans current.
 */
void unwinder_note_hot(struct unwinder *unwinder, struct process *process);
/** After a drain: share spans and rules for those of its processes that are still alive. */
void unwinder_publish(struct unwinder *unwinder);
/** Forget binaries that have gone unused, and more until `byte_limit` is met. */
void unwinder_expire(struct unwinder *unwinder, size_t byte_limit);
