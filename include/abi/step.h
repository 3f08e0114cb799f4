/**
 * @file One step from a frame to its caller, the same in BPF and in user space.
 * Whoever calls unwind_step() defines `struct stack_memory` and stack_memory_read().
 */
#pragma once
#include "unwind.h"

struct stack_memory;
static inline bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *out);

#include "go_step.h"

ABI_INLINE enum stack_end unwind_signal_frame(struct unwind_state *state,
					      struct stack_memory *memory)
{
	uint64_t pc, sp, fp;
	if (!stack_memory_read(memory, state->sp + SIGNAL_FP_OFFSET, &fp) ||
	    !stack_memory_read(memory, state->sp + SIGNAL_LR_OFFSET, &state->lr) ||
	    !stack_memory_read(memory, state->sp + SIGNAL_SP_OFFSET, &sp) ||
	    !stack_memory_read(memory, state->sp + SIGNAL_PC_OFFSET, &pc))
		return END_UNREADABLE_STACK;
	unwind_move_to_caller(state, pc, sp, fp);
	state->interrupted = true;
	return END_NONE;
}

ABI_INLINE enum stack_end unwind_frame_pointer(struct unwind_state *state, const struct rule *rule,
					       struct stack_memory *memory, uint64_t code_mask)
{
	enum {
		MAX_FRAME_SIZE = 8 << 20
	};
	uint64_t record = state->fp, pc, fp;
	if (!record && rule->operand)
		return END_ROOT;
	/* Code that marks its root also switches stacks, so its records may be anywhere. */
	if (!rule->operand && record - state->sp > MAX_FRAME_SIZE)
		return END_NO_UNWIND_INFO;
	if (!stack_memory_read(memory, record, &fp) ||
	    !stack_memory_read(memory, record + 8, &pc) || !pc)
		return END_NO_UNWIND_INFO;
	unwind_move_to_caller(state, pc & code_mask, record + 16, fp);
	state->sp_guessed = !ARCH_RECORD_GIVES_SP;
	return END_NONE;
}

ABI_INLINE enum stack_end unwind_by_cfa(struct unwind_state *state, const struct rule *rule,
					struct stack_memory *memory, uint64_t code_mask)
{
	uint64_t reg = rule->reg, cfa = rule->cfa_offset;
	if (reg == REG_SP && state->sp_guessed && rule->ra_slot == rule->fp_slot + 1)
		cfa = state->fp - rule->fp_slot * 8LL; /* its own frame record is a better anchor */
	else if (reg == REG_SP)
		cfa += state->sp;
	else if (reg == REG_FP)
		cfa += state->fp;
	else if (reg < REG_COUNT && state->has_regs)
		cfa += state->regs[reg];
	else
		return END_COLD;

	if (rule->kind == RULE_PLT && (int32_t)(state->pc & 15) >= rule->operand)
		cfa += 8;
	if (rule->kind == RULE_LOAD) {
		if (!stack_memory_read(memory, cfa, &cfa))
			return END_UNREADABLE_STACK;
		cfa += rule->operand;
	}

	uint64_t fp = state->fp, pc = state->lr, saved_at = cfa + rule->fp_slot * 8LL;
	/* GCC leaves SLOT_AT_FP standing after the epilogue has restored the register. */
	if (rule->fp_slot == SLOT_AT_FP)
		saved_at = fp >= state->sp && fp < cfa ? fp : cfa;
	if (saved_at != cfa && !stack_memory_read(memory, saved_at, &fp))
		return END_UNREADABLE_STACK;
	if (rule->ra_slot && !stack_memory_read(memory, cfa + rule->ra_slot * 8LL, &pc))
		return END_UNREADABLE_STACK;
	if (!state->interrupted && (!rule->ra_slot || cfa == state->sp))
		return END_BAD_FRAME;
	if (!pc)
		return END_ROOT;
	unwind_move_to_caller(state, pc & code_mask, cfa, fp);
	return END_NONE;
}

/**
 * Move `state` to its caller by `rule`. `code_mask` strips pointer authentication.
 * @return END_NONE; or END_COLD, with `state` unchanged; or why the stack ends at this frame.
 */
ABI_INLINE enum stack_end unwind_step(struct unwind_state *state, const struct rule *rule,
				      struct stack_memory *memory, uint64_t code_mask)
{
	if (rule->kind == RULE_CLONE && state->has_regs && !state->regs[REG_RESULT])
		return END_ROOT;
	switch (rule->kind) {
	case RULE_OFFSET:
	case RULE_CLONE:
	case RULE_LOAD:
	case RULE_PLT:
		return unwind_by_cfa(state, rule, memory, code_mask);
	case RULE_SIGNAL:
		return unwind_signal_frame(state, memory);
	case RULE_ROOT:
		return END_ROOT;
	case RULE_FRAME_POINTER:
		return unwind_frame_pointer(state, rule, memory, code_mask);
	case RULE_GO:
		return unwind_go_frame(state, rule, memory);
	case RULE_NO_CFI:
		return unwind_is_at_entry(state) ? END_ROOT : END_COLD;
	default:
		return END_COLD;
	}
}
