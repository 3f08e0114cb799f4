/** @file Rules, and the state of a walk. step.h applies the one to the other. */
#pragma once
#include "arch.h"

enum {
	MAX_USER_FRAMES = 1024
};

/** How a walk ended. Every sample has one. */
enum stack_end {
	END_NONE, /* not yet: there is a caller */
	END_COLD, /* not yet: user space has to go on */

	END_ROOT,
	END_KERNEL, /* a kernel thread, or an interrupt on an idle CPU */
	END_EXEC,
	END_EXIT,

	END_TOO_DEEP, /* this and the rest are cut stacks */
	END_STACK_TOO_LARGE,
	END_UNREADABLE_STACK,
	END_NO_UNWIND_INFO,
	END_BAD_FRAME,
	END_NO_MAPPING,
	END_FILE_GONE,
	END_STALE_MAPPING,
	END_RING_FULL,
	END_TOO_COSTLY,
	END_32_BIT,
	END_OTHER_PID_NAMESPACE,
	END_COUNT,
	END_FIRST_CUT = END_TOO_DEEP,
};

enum rule_kind {
	RULE_MISSING,	    /* not looked up yet */
	RULE_OFFSET,	    /* CFA = reg + cfa_offset */
	RULE_LOAD,	    /* CFA = *(reg + cfa_offset) + operand */
	RULE_PLT,	    /* as RULE_OFFSET, plus 8 once PC % 16 has reached operand */
	RULE_CLONE,	    /* as RULE_OFFSET, but the root in the task to which clone gave 0 */
	RULE_SIGNAL,	    /* a signal trampoline */
	RULE_ROOT,	    /* there is no caller */
	RULE_FRAME_POINTER, /* with an operand, a null frame pointer marks the root */
	RULE_NO_CFI,	    /* user space has to read the instructions */
	RULE_FULL_CFI,	    /* too odd for a rule */
	RULE_GO,	    /* as RULE_OFFSET from SP, with an enum go_move as the operand */
};

/** What is unusual about a function of Go's runtime. */
enum go_move {
	GO_UNKNOWN,  /* it has moved SP, and nothing says where to */
	GO_VFORK,    /* its return address is in a register */
	GO_HANDLER,  /* it returns to the start of a signal trampoline */
	GO_INJECTED, /* a signal handler has made it look called */
	GO_CHANGE,   /* it gives the thread a goroutine that did not lead here */

	GO_SYSTEM_STACK, /* systemstack; this and the rest need a struct go_thread */
	GO_CGO_CALL,	 /* asmcgocall */
	GO_CALLBACK,	 /* cgocallback */

	GO_YIELD,  /* mcall; this and the rest do not return */
	GO_GROW,   /* morestack */
	GO_RESUME, /* gogo */
	GO_FIRST_SWITCH = GO_SYSTEM_STACK,
	GO_FIRST_DEPARTURE = GO_YIELD,
};

/** In `fp_slot`: the caller's frame pointer is where this frame's points. */
#define SLOT_AT_FP INT16_MAX

/** How to leave the frames of a run of instructions. CFA is the caller's SP. */
struct rule {
	int32_t cfa_offset;
	uint8_t kind;
	uint8_t reg;	 /* a REG_ position */
	uint16_t start;	 /* in a table of rows: the run's offset in its code page */
	int16_t fp_slot; /* words from the CFA; 0 if still in its register */
	int16_t ra_slot; /* the same, for the return address */
	int32_t operand;
};
_Static_assert(sizeof(struct rule) == 16, "a rule fills one table cell");

/** Where a Go thread left its goroutine's stack, and where it enters its own. */
struct go_switch {
	uint64_t sp, system_sp;
};

/** What Go's runtime held for a thread when it was sampled. Zeros where there was nothing. */
struct go_thread {
	uint64_t m, system_low, system_high;
	uint64_t goroutine, stack_low, stack_high, pc, lr;
	struct go_switch saved;
};

struct unwind_state {
	uint64_t pc, sp, fp, lr;
	uint64_t initial_sp; /* the process's SP at its entry point */
	uint8_t interrupted; /* `pc` is exact, not a return address, and `lr` is live */
	uint8_t has_regs;    /* `regs` belongs to this frame */
	uint8_t sp_guessed;
	uint8_t knows_go; /* `go` and `go_switch` have been set */
	uint8_t unused[4];
	uint64_t regs[REG_COUNT];
	struct go_thread go;
	struct go_switch go_switch; /* as it was for this frame */
};

/** Start, or start again, from `regs`. */
ABI_INLINE void unwind_begin(struct unwind_state *state)
{
	state->pc = state->regs[REG_PC];
	state->sp = state->regs[REG_SP];
	state->fp = state->regs[REG_FP];
	state->lr = state->regs[REG_LR];
	state->interrupted = true;
	state->has_regs = true;
	state->sp_guessed = false;
	if (state->knows_go)
		state->go_switch = state->go.saved;
}

/** The address that stands for the frame: a call may be its function's last instruction. */
ABI_INLINE uint64_t unwind_address(const struct unwind_state *state)
{
	return state->pc - !state->interrupted;
}

/** Entry points often lack CFI, but no other frame has nothing above it on the stack. */
ABI_INLINE bool unwind_is_at_entry(const struct unwind_state *state)
{
	return state->sp - (state->initial_sp & ~15ULL) < 4096;
}

ABI_INLINE void unwind_move_to_caller(struct unwind_state *state, uint64_t pc, uint64_t sp,
				      uint64_t fp)
{
	state->pc = pc;
	state->sp = sp;
	state->fp = fp;
	state->interrupted = false;
	state->has_regs = false;
	state->sp_guessed = false;
}
