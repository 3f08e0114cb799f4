/** @file Registers and frames of aarch64. Included by arch.h. */
#pragma once

/** Positions in the kernel's pt_regs. */
enum {
	REG_ARG0 = 0,
	REG_ARG1 = 1,
	REG_ARG2 = 2,
	REG_ARG3 = 3,
	REG_RESULT = 0,
	REG_FP = 29,
	REG_LR = 30,
	REG_SP = 31,
	REG_PC = 32,
	REG_PSTATE = 33,
	REG_COUNT = 34,
	REG_SYSCALL = 35, /* past those that a sample holds */
};

enum {
	ARCH_ELF_MACHINE = 183,
	ARCH_HAS_LINK_REGISTER = true,
	/** A frame record may be anywhere in its frame, so it does not give the caller's SP. */
	ARCH_RECORD_GIVES_SP = false,
	/** Go keeps its caller's frame pointer below SP. */
	ARCH_RED_ZONE = 16,
};

enum {
	DWARF_FP = 29,
	DWARF_SP = 31
};

/** From SP at the signal trampoline to the interrupted registers. */
enum {
	SIGNAL_FP_OFFSET = 544,
	SIGNAL_LR_OFFSET = 552,
	SIGNAL_SP_OFFSET = 560,
	SIGNAL_PC_OFFSET = 568,
};

/** Go's runtime; see arch_x86_64.h. */
enum {
	GO_REG_G = 28,
	GO_REG_SPARE_RETURN = 3, /* on the way to morestack */
	GO_MAY_LACK_TLS = true,	 /* without cgo */
	GO_USUAL_TLS_OFFSET = 16,
	GO_CGO_CALL_ROOM = 16,
	GO_CALLBACK_SLOT = 16,
};

ABI_INLINE bool arch_is_32_bit(const uint64_t *regs)
{
	return regs[REG_PSTATE] & 0x10;
}
