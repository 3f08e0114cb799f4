/** @file A sample for every hit of a probe. User space sets each program's type. */
#pragma once
#include "abi/probes.h"
#include "bpf/sources/source.h"

/** A bit for each probe that is in the kernel, and so has a kernel stack. */
const volatile uint32_t probes_in_kernel;
/** Hits that gave no sample. With these, counts are exact. */
uint64_t probe_misses[MAX_PROBES];

ABI_INLINE int take_hit(void *context, uint32_t probe)
{
	if (!source_wants_current())
		return 0;
	int result = source_begin(bpf_ktime_get_ns(), 1, probe);
	if (result == SOURCE_TAKEN && probes_in_kernel >> probe & 1)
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
