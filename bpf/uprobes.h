/**
 * @file See through uprobes. The kernel runs a probed instruction in a page of its own, and a
 * return probe puts an address in that page in place of the caller's; no unwind rule knows of
 * either.
 */
#pragma once
#include "bpf/state.h"

enum {
	UPROBE_PAGE_SIZE = 4096, /* at least */
	MAX_INSTRUCTION_SIZE = 16,
	MAX_PENDING_RETURNS = 8,
	/** What a return takes off the stack. */
	RETURN_POPS = ARCH_HAS_LINK_REGISTER ? 0 : sizeof(uint64_t),
};

/** Before the walk: if the task is in that page, give it the registers that it would have had. */
VERIFIED_ONCE int leave_uprobe_page(void)
{
	struct scratch *scratch = scratch_get();
	struct task_struct *task = current_task();
	if (!scratch || !bpf_core_field_exists(task->utask))
		return 0;
	struct unwind_state *state = &scratch->cold.state;
	struct uprobe_task *probing = BPF_CORE_READ(task, utask);
	scratch->uprobe_page = probing ? BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr) : 0;
	if (!scratch->uprobe_page || state->pc - scratch->uprobe_page >= UPROBE_PAGE_SIZE)
		return 0;
	uint64_t stepped = state->pc - BPF_CORE_READ(probing, xol_vaddr);
	struct return_instance *call = BPF_CORE_READ(probing, return_instances);
	if (stepped < MAX_INSTRUCTION_SIZE) {
		state->regs[REG_PC] = BPF_CORE_READ(probing, vaddr) + stepped;
	} else if (call && state->pc - scratch->uprobe_page < 4 * MAX_INSTRUCTION_SIZE) {
		state->regs[REG_PC] = BPF_CORE_READ(call, orig_ret_vaddr);
		state->regs[REG_SP] = BPF_CORE_READ(call, stack) + RETURN_POPS;
	}
	unwind_begin(state);
	return 0;
}

/** During the walk: if it has come to a return probe, go on to the true caller. */
VERIFIED_ONCE int pass_return_probe(void)
{
	struct scratch *scratch = scratch_get();
	struct task_struct *task = current_task();
	if (!scratch || !bpf_core_field_exists(task->utask) ||
	    scratch->cold.state.pc != scratch->uprobe_page)
		return 0;
	struct return_instance *call = BPF_CORE_READ(task, utask, return_instances);
#pragma nounroll
	for (int i = 0; call && i < MAX_PENDING_RETURNS; i++, call = BPF_CORE_READ(call, next)) {
		if (BPF_CORE_READ(call, stack) + RETURN_POPS == scratch->cold.state.sp) {
			scratch->cold.state.pc = BPF_CORE_READ(call, orig_ret_vaddr);
			break;
		}
	}
	return 0;
}
