/** @file Find what user space has told BPF about a runtime in a process. */
#pragma once
#include "bpf/notes.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_BRIEFINGS);
	__uint(key_size, sizeof(uint64_t));
	__uint(value_size, sizeof(struct briefing));
} briefings SEC(".maps");

/** By subject, a bit for each kind that it may have a briefing of. Most samples need no look-up. */
volatile uint8_t briefing_filter[BRIEFING_FILTER_SLOTS];

ABI_INLINE uint32_t briefed_kinds(uint64_t subject)
{
	return briefing_filter[subject % BRIEFING_FILTER_SLOTS];
}

volatile uint32_t receipts[RECEIPT_SLOTS];

/** Whether user space has said that it keeps what was sent to it under this hash. */
ABI_INLINE bool has_receipt(uint64_t id)
{
	return receipts[id % RECEIPT_SLOTS] == receipt_of(id) ||
	       receipts[(id ^ 1) % RECEIPT_SLOTS] == receipt_of(id);
}

/** Tells the current process's program from others. It is the same in all containers of an image.
 */
VERIFIED_ONCE uint64_t find_program_key(void)
{
	struct task_struct *task = current_task();
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	struct inode *program = BPF_CORE_READ(mm, exe_file, f_inode);
	uint64_t key = abi_mix(BPF_CORE_READ(program, i_ino), BPF_CORE_READ(program, i_size) << 32);
	return abi_mix(key, BPF_CORE_READ(mm, end_code) % CODE_PAGE_SIZE) & ~KEY_ADDRESS_SPACE;
}

/** @return the runtime's own structure, or NULL. */
ABI_INLINE const void *briefing_of(uint64_t subject, enum runtime_kind kind)
{
	uint64_t key = briefing_key(subject, kind);
	return bpf_map_lookup_elem(&briefings, &key);
}
