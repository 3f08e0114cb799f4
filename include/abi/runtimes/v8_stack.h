/** @file Read a frame of V8 from the stack, the same in BPF and on a stack copy. */
#pragma once
#include "../step.h"
#include "v8.h"

/** Fill in what the stack says. @return the frame's closure, or 0 if it has none, or none yet. */
ABI_INLINE uint64_t v8_read_frame(struct stack_memory *memory, uint64_t fp, uint64_t sp,
				  struct v8_frame *frame)
{
	uint64_t context, function, bytecode, offset;
	if (fp + V8_FRAME_FUNCTION < sp ||
	    !stack_memory_read(memory, fp + V8_FRAME_FUNCTION, &function) ||
	    !stack_memory_read(memory, fp + V8_FRAME_CONTEXT, &context) ||
	    !v8_is_pointer(context) || !v8_is_pointer(function))
		return 0;
	frame->fp = fp;

	frame->bytecode = frame->bytecode_offset = 0;
	if (fp + V8_FRAME_BYTECODE_OFFSET >= sp &&

	    stack_memory_read(memory, fp + V8_FRAME_BYTECODE_OFFSET, &offset) &&
	    !(uint32_t)offset && stack_memory_read(memory, fp + V8_FRAME_BYTECODE, &bytecode)) {
		frame->bytecode = bytecode;
		frame->bytecode_offset = offset >> 32;
	}
	return function;
}

ABI_INLINE uint64_t v8_register(const struct unwind_state *state, uint64_t position)
{
	return state->has_regs && position < REG_COUNT ? state->regs[position] : 0;
}

/** All but the words of the stack, which follow the first. */
ABI_INLINE void v8_start_top(const struct unwind_state *state, const struct v8_briefing *briefing,
			     struct v8_top *top)
{
	*top = (struct v8_top){
		.address = unwind_address(state),
		.bytecode = v8_register(state, briefing->bytecode_register),
		.bytecode_offset = v8_register(state, briefing->offset_register),
		.words = { ARCH_HAS_LINK_REGISTER && state->interrupted ? state->lr : 0 },
	};
	if (state->has_regs)
		__builtin_memcpy(top->registers, state->regs, sizeof(top->registers));
}
