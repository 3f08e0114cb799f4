/** @file How HotSpot uses the machine; see machine_MACHINE.c. */
#pragma once
#include "userspace/runtimes/hotspot/jvm.h"

/** Where a frame may be. Its SP is as it was before its callee made room for arguments. */
struct jvm_frame {
	uint64_t pc, sp, fp;
};

/** Possible callers of one frame, the most likely first. */
struct jvm_guesses {
	struct jvm_frame callers[8];
	size_t count;
};

static inline void jvm_guess(struct jvm_guesses *guesses, uint64_t pc, uint64_t sp, uint64_t fp)
{
	if (guesses->count < ARRAY_LEN(guesses->callers))
		guesses->callers[guesses->count++] = (struct jvm_frame){ pc, sp, fp };
}

/** Bytes from an interpreted frame's FP. */
enum {
	INTERPRETED_CALLER_SP = -8,
	INTERPRETED_METHOD = -24,
	/** Of the arguments and locals of one method, which lie above FP. */
	INTERPRETED_MAX_LOCALS = 512 << 10,
};
extern const int jvm_interpreted_bytecode_slot;
/** The REG_ position of the interpreter's pointer to the current bytecode. */
extern const unsigned jvm_bytecode_register;

/** Whether eight bytes of code end with a call. */
bool jvm_ends_in_call(uint64_t code);

/* The rest is for interrupted frames, with all their registers. */

/** Guess as if the interpreter were entering a method, and had not yet made FP its own. */
void jvm_guess_entering(const struct jvm *jvm, const struct foreign_step *step,
			struct jvm_guesses *guesses);
/** The same for leaving one. `code` is at the PC. */
void jvm_guess_leaving(const struct foreign_step *step, struct reader code,
		       struct jvm_guesses *guesses);
/** The same for an adapter, which moves SP to rearrange the arguments. */
void jvm_guess_adapting(const struct jvm *jvm, const struct foreign_step *step,
			struct jvm_guesses *guesses);

/** Whether `caller_sp` can be the caller's while FP still is. */
static inline bool jvm_is_between_frames(const struct unwind_state *state, uint64_t caller_sp)
{
	return caller_sp - state->sp < INTERPRETED_MAX_LOCALS &&
	       state->fp - state->sp >= caller_sp - state->sp;
}
