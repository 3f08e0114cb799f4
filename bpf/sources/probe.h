/** @file A sample for every hit of a probe. User space sets each program's type. */
#pragma once
#include "bpf/sources/news.h"

const volatile uint32_t probe_kinds[MAX_PROBES], probe_syscalls[MAX_PROBES];
/** Hits that gave no sample. With these, counts are exact. */
uint64_t probe_misses[MAX_PROBES];

/** Not inline, as the registers would take much of the walk's stack. */
VERIFIED_ONCE int is_64_bit_call(uint64_t regs)
{
	uint64_t state[REG_COUNT];
	return !bpf_probe_read_kernel(state, sizeof(state), (void *)regs) && !arch_is_32_bit(state);
}

/** Each system call's own tracepoint needs tracefs, and in the kernel is this very filter. */
ABI_INLINE bool is_syscall(const struct bpf_raw_tracepoint_args *context, uint32_t probe)
{
	const uint64_t *regs = (void *)context->args[0];
	uint64_t number = 0;
	if (probe_kinds[probe] == PROBE_SYSCALL_ENTER)
		number = context->args[1];
	else
		bpf_probe_read_kernel(&number, sizeof(number), &regs[REG_SYSCALL]);
	return (uint32_t)number == probe_syscalls[probe] && is_64_bit_call((uint64_t)regs);
}

ABI_INLINE int take_hit(void *context, uint32_t probe)
{
	uint32_t kind = probe_kinds[probe];
	if (((kind == PROBE_SYSCALL_ENTER || kind == PROBE_SYSCALL_EXIT) &&
	     !is_syscall(context, probe)) ||
	    !source_wants_current())
		return 0;
	int result = source_begin(bpf_ktime_get_ns(), 1, probe);
	if (result == SOURCE_TAKEN && (kind == PROBE_TRACEPOINT || kind == PROBE_KPROBE))
		source_kernel_stack(context);
	if (result == SOURCE_TAKEN ? !source_finish() : result == SOURCE_LOST)
		__sync_fetch_and_add(&probe_misses[probe], 1);
	return 0;
}

#define PROBE_PROGRAM(number)                                                                      \
	SEC("raw_tp") int probe_##number(void *context)                                            \
	{                                                                                          \
		return take_hit(context, number);                                                  \
	}
PROBE_PROGRAM(0)
PROBE_PROGRAM(1)
PROBE_PROGRAM(2)
PROBE_PROGRAM(3)
PROBE_PROGRAM(4)
PROBE_PROGRAM(5)
PROBE_PROGRAM(6)
PROBE_PROGRAM(7)
PROBE_PROGRAM(8)
PROBE_PROGRAM(9)
PROBE_PROGRAM(10)
PROBE_PROGRAM(11)
PROBE_PROGRAM(12)
PROBE_PROGRAM(13)
PROBE_PROGRAM(14)
PROBE_PROGRAM(15)

NEWS_PROGRAMS(probe)
