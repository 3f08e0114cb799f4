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

/** @return the runtime's own structure, or NULL. */
ABI_INLINE const void *briefing_of(uint64_t subject, enum runtime_kind kind)
{
	uint64_t key = briefing_key(subject, kind);
	return bpf_map_lookup_elem(&briefings, &key);
}
