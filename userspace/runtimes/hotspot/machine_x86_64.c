#include "userspace/runtimes/hotspot/machine.h"
#include "userspace/unwind/stack_copy.h"

enum {
	R13 = 2,
	RBX = 5,
	RAX = 10,
};

const int jvm_interpreted_bytecode_slot = -64;
const unsigned jvm_bytecode_register = R13;

bool jvm_ends_in_call(uint64_t code)
{
	bool is_direct = (uint8_t)(code >> 24) == 0xe8;
	return is_direct || (code >> 48 & 0xf8ff) == 0xd0ff; /* or through a register */
}

/* The return address moves between the top of the stack and a register. */
static void guess_both(const struct foreign_step *step, unsigned holder, uint64_t caller_sp,
		       struct jvm_guesses *guesses)
{
	const struct unwind_state *state = step->state;
	jvm_guess(guesses, stack_memory_word(step->memory, state->sp), caller_sp, state->fp);
	jvm_guess(guesses, state->regs[holder], caller_sp, state->fp);
}

void jvm_guess_entering(const struct jvm *jvm, const struct foreign_step *step,
			struct jvm_guesses *guesses)
{
	const struct unwind_state *state = step->state;
	uint64_t pushed = state->fp - state->sp;
	if (jvm_is_between_frames(state, state->regs[R13]))
		guess_both(step, RAX, state->regs[R13], guesses);
	else if (pushed < (uint64_t)-jvm_interpreted_bytecode_slot)
		jvm_guess(
			guesses, stack_memory_word(step->memory, state->fp + 8),
			pushed ? stack_memory_word(step->memory, state->fp + INTERPRETED_CALLER_SP)
			       : state->regs[R13],
			stack_memory_word(step->memory, state->fp));
}

void jvm_guess_leaving(const struct foreign_step *step, struct reader code,
		       struct jvm_guesses *guesses)
{
	if (jvm_is_between_frames(step->state, step->state->regs[RBX]))
		guess_both(step, R13, step->state->regs[RBX], guesses);
}

void jvm_guess_adapting(const struct jvm *jvm, const struct foreign_step *step,
			struct jvm_guesses *guesses)
{
	const struct unwind_state *state = step->state;
	if (jvm_is_between_frames(state, state->regs[R13]))
		guess_both(step, RAX, state->regs[R13], guesses);
	jvm_guess(guesses, state->regs[RAX], state->sp, state->fp);
}
