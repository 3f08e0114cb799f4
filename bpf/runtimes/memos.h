/** @file Remember what was costly to find in a target. All CPUs share the table, with no locks. */
#pragma once
#include "abi/notes.h"
#include "bpf/state.h"

struct memo {
	uint64_t check; /* key ^ value, so that a torn entry matches nothing */
	uint64_t value;
	uint64_t first_ns, last_ns; /* when it was found to be so */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, MEMO_PAIR_SIZE);
} memos SEC(".maps");
_Static_assert(2 * sizeof(struct memo) == MEMO_PAIR_SIZE, "what user space plans for");

ABI_INLINE struct memo *memo_pair(uint64_t key)
{
	return array_at(&memos, key & settings.cell_mask / CELLS_PER_MEMO_PAIR);
}

/**
 * A target frees objects and makes others at the same addresses, so a value is trusted only for an
 * eighth of the time that it has held. With `now_ns` 0, any age will do. @return it, or 0.
 */
VERIFIED_ONCE uint64_t memo_recall(uint64_t key, uint64_t now_ns)
{
	const uint64_t max_trust_ns = 4000000000;
	const struct memo *memo = memo_pair(key);
	if (!memo)
		return 0;
	if ((memo->check ^ memo->value) != key)
		memo++;
	uint64_t value = memo->value, age_ns = now_ns - memo->last_ns;
	if (now_ns && (age_ns > (memo->last_ns - memo->first_ns) / 8 || age_ns > max_trust_ns))
		return 0;
	return (memo->check ^ value) == key ? value : 0;
}

VERIFIED_ONCE int memo_confirm(uint64_t key, uint64_t value, uint64_t now_ns)
{
	struct memo *memo = memo_pair(key);
	if (!memo)
		return 0;
	if ((memo[0].check ^ memo[0].value) != key &&
	    ((memo[1].check ^ memo[1].value) == key || memo[1].last_ns < memo[0].last_ns))
		memo++;
	if (memo->check != (key ^ value) || memo->first_ns > now_ns)
		*memo = (struct memo){ key ^ value, value, now_ns, now_ns };
	memo->last_ns = now_ns;
	return 0;
}
