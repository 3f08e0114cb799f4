#include "userspace/runtimes/hotspot/machine.h"
#include "userspace/unwind/stack_copy.h"

enum {
	EXPRESSION_STACK = 20
};

const int jvm_interpreted_bytecode_slot = -72;
const unsigned jvm_bytecode_register = 22;

bool jvm_ends_in_call(uint64_t code)
{
	uint32_t op = code >> 32;
	return (op & 0xfc000000) == 0x94000000 || (op & 0xfffffc1f) == 0xd63f0000; /* bl, blr */
}

void jvm_guess_entering(const struct jvm *jvm, const struct foreign_step *step,
			struct jvm_guesses *guesses)
{
	const struct unwind_state *state = step->state;
	uint64_t caller_sp = state->regs[jvm->major_version >= 20 ? 19 : 13];
	if (jvm_is_between_frames(state, caller_sp))
		jvm_guess(guesses, state->lr, caller_sp, state->fp);
}

/* The way out is: mov sp, fp; ldp fp, lr, [sp], #16; SP from the expression stack's; ret. */
void jvm_guess_leaving(const struct foreign_step *step, struct reader code,
		       struct jvm_guesses *guesses)
{
	static const uint32_t pop_record = 0xa8c17bfd, ret = 0xd65f03c0;
	const struct unwind_state *state = step->state;
	uint64_t caller_sp = state->regs[EXPRESSION_STACK] & ~15ULL;
	uint32_t first = reader_le32(&code), second = reader_le32(&code);
	if (first == pop_record && state->sp == state->fp)
		jvm_guess(guesses, stack_memory_word(step->memory, state->sp + 8), caller_sp,
			  stack_memory_word(step->memory, state->sp));
	else if (first == ret || second == ret)
		jvm_guess(guesses, state->lr, caller_sp, state->fp);
}

void jvm_guess_adapting(const struct jvm *jvm, const struct foreign_step *step,
			struct jvm_guesses *guesses)
{
	jvm_guess_entering(jvm, step, guesses);
}
