/**
 * @file Leave the few functions of Go's runtime that change stacks, or that a signal calls.
 * Every other Go function has an ordinary rule. Included by step.h.
 */
#pragma once

ABI_INLINE bool go_is_on_goroutine(const struct go_thread *go, uint64_t address)
{
	return address - go->stack_low < go->stack_high - go->stack_low;
}

ABI_INLINE enum stack_end go_move_to_exact(struct unwind_state *state, uint64_t pc, uint64_t sp,
					   uint64_t fp, uint64_t lr)
{
	unwind_move_to_caller(state, pc, sp, fp);
	state->lr = lr;
	state->interrupted = true;
	return END_NONE;
}

/** Move `*sp` to where the frame's return address is. */
ABI_INLINE enum stack_end go_find_frame(struct unwind_state *state, const struct rule *rule,
					struct stack_memory *memory, uint64_t *sp)
{
	/* Without a frame of its own, before Go 1.21 on x86_64, asmcgocall keeps SP here. */
	enum {
		OLD_CGO_CALL_SLOT = 40
	};
	struct go_switch *saved = &state->go_switch;
	bool is_on_goroutine = go_is_on_goroutine(&state->go, *sp);
	if (rule->operand == GO_CALLBACK) {
		/* Its frame on the goroutine is a likeness, right below asmcgocall's. */
		if (is_on_goroutine) {
			saved->sp = *sp + rule->cfa_offset;
			*sp = saved->system_sp;
		}
		return *sp != saved->system_sp || stack_memory_read(memory, *sp + GO_CALLBACK_SLOT,
								    &saved->system_sp)
			       ? END_NONE
			       : END_UNREADABLE_STACK;
	}
	if (is_on_goroutine)
		return END_NONE;
	bool is_cgo_call = rule->operand == GO_CGO_CALL;
	if (saved->system_sp - *sp <= (is_cgo_call ? GO_CGO_CALL_ROOM : 0)) {
		*sp = saved->sp;
		return go_is_on_goroutine(&state->go, *sp) ? END_NONE : END_BAD_FRAME;
	}
	/* It was called on a system stack. */
	if (!is_cgo_call)
		return END_NONE;
	if (rule->fp_slot) {
		*sp = state->fp + (ARCH_HAS_LINK_REGISTER ? 8 : 0);
		return END_NONE;
	}
	return !state->interrupted && stack_memory_read(memory, *sp + OLD_CGO_CALL_SLOT, sp)
		       ? END_NONE
		       : END_NO_UNWIND_INFO;
}

/** These never return, so their caller is where the goroutine will go on. @return END_COLD if not
 * yet. */
ABI_INLINE enum stack_end go_leave_for_goroutine(struct unwind_state *state, enum go_move move)
{
	const struct go_thread *go = &state->go;
	uint64_t sp = state->sp;
	if (!go_is_on_goroutine(go, sp)) {
		sp = state->go_switch.sp;
		if (!go_is_on_goroutine(go, sp))
			return END_ROOT; /* the thread has let go of it */
	} else if (move != GO_RESUME && (!ARCH_HAS_LINK_REGISTER || state->pc - state->lr > 64)) {
		/* Until it makes a call, which comes after saving, its own frame is good. */
		if (!ARCH_HAS_LINK_REGISTER || move != GO_GROW)
			return END_COLD;
		return state->has_regs ? go_move_to_exact(state, state->lr - 1, sp, state->fp,
							  state->regs[GO_REG_SPARE_RETURN])
				       : END_NO_UNWIND_INFO;
	}
	return go_move_to_exact(state, go->pc - (move != GO_RESUME), sp, state->fp, go->lr);
}

ABI_INLINE enum stack_end unwind_go_frame(struct unwind_state *state, const struct rule *rule,
					  struct stack_memory *memory)
{
	enum go_move move = rule->operand;
	uint64_t sp = state->sp, fp = state->fp, pc = state->lr, lr = 0;
	enum stack_end end;
	if (move >= GO_FIRST_SWITCH && !state->knows_go)
		return END_COLD;
	if (move >= GO_FIRST_DEPARTURE) {
		if ((end = go_leave_for_goroutine(state, move)) != END_COLD)
			return end;
	} else if (move >= GO_FIRST_SWITCH) {
		if ((end = go_find_frame(state, rule, memory, &sp)) != END_NONE)
			return end;
	} else if (move == GO_VFORK && state->has_regs) {
		pc = state->regs[GO_REG_SPARE_RETURN];
	} else if (move <= GO_VFORK) {
		return END_NO_UNWIND_INFO;
	} else if (move == GO_CHANGE) {
		state->go_switch.sp = 0;
	}

	sp += rule->cfa_offset;
	if ((rule->fp_slot && !stack_memory_read(memory, sp + rule->fp_slot * 8LL, &fp)) ||
	    (rule->ra_slot && !stack_memory_read(memory, sp + rule->ra_slot * 8LL, &pc)))
		return END_UNREADABLE_STACK;
	if (!rule->ra_slot && !state->interrupted)
		return END_BAD_FRAME;
	/* Read again, so that the verifier need not tell the ways here apart. */
	move = *(const volatile int32_t *)&rule->operand;
	/* The signal handler pushed LR to make room for the call. */
	if (ARCH_HAS_LINK_REGISTER && move == GO_INJECTED) {
		if (!stack_memory_read(memory, sp, &lr))
			return END_UNREADABLE_STACK;
		sp += 16;
	}
	go_move_to_exact(state, pc, sp, fp, lr);
	state->interrupted = move == GO_INJECTED || move == GO_HANDLER;
	return END_NONE;
}
