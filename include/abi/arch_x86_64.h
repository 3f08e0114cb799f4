/** @file Registers and frames of x86_64. Included by arch.h. */
#pragma once

/** Positions in the kernel's pt_regs. */
enum {
	REG_FP = 4,
	REG_RESULT = 10,
	REG_ARG3 = 11,
	REG_ARG2 = 12,
	REG_ARG1 = 13,
	REG_ARG0 = 14,
	REG_SYSCALL = 15,
	REG_PC = 16,
	REG_CS = 17,
	REG_SP = 19,
	REG_COUNT = 21,
	REG_LR = REG_PC, /* there is no link register */
};

enum {
	ARCH_ELF_MACHINE = 62,
	ARCH_HAS_LINK_REGISTER = false,
	/** A frame record is at the top of its frame, so the caller's SP follows from it. */
	ARCH_RECORD_GIVES_SP = true,
	/** Live data may lie this far below SP. */
	ARCH_RED_ZONE = 128,
};

enum {
	DWARF_FP = 6,
	DWARF_SP = 7
};

/** From SP at the signal trampoline to the interrupted registers. */
enum {
	SIGNAL_FP_OFFSET = 120,
	SIGNAL_SP_OFFSET = 160,
	SIGNAL_PC_OFFSET = 168,
	SIGNAL_LR_OFFSET = SIGNAL_PC_OFFSET,
};

/** Go's runtime. */
enum {
	GO_REG_G = 1,
	GO_REG_SPARE_RETURN = 3, /* R12, around vfork */
	GO_MAY_LACK_TLS = false,
	GO_USUAL_TLS_OFFSET = -8,
	/** The most that asmcgocall puts on the thread's own stack. */
	GO_CGO_CALL_ROOM = 72,
	/** From SP to where cgocallback keeps the place at which that stack was entered before. */
	GO_CALLBACK_SLOT = 0,
};

ABI_INLINE bool arch_is_32_bit(const uint64_t *regs)
{
	return (uint16_t)regs[REG_CS] == 0x23;
}
