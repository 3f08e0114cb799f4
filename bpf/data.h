/** @file Note which address a sampled access was to. */
#pragma once
#include "abi/data.h"
#include "bpf/notes.h"

/* Either machine can ignore the top byte of a pointer, but not the bit below it. */
#define KERNEL_ADDRESS_BIT (1ULL << 55)

/** IBS also samples operations that touch no memory, and the kernel's addresses are secret. */
ABI_INLINE bool lacks_data_address(const struct perf_context *context)
{
	return settings.has_data && (!context->address || context->address & KERNEL_ADDRESS_BIT);
}

ABI_INLINE void note_data(const struct perf_context *context)
{
	struct data_note *note = settings.has_data ? note_begin() : NULL;
	if (!note)
		return;
	note->address = context->address & (KERNEL_ADDRESS_BIT - 1);
	note->pc = context->regs[REG_PC];
	struct task_struct *task = current_task();
	uint64_t *user_regs = BPF_CORE_READ(task, stack) + host.user_regs_offset;
	bpf_probe_read_kernel(&note->sp, sizeof(note->sp), &user_regs[REG_SP]);
	note_end(NOTE_DATA, sizeof(*note));
}
