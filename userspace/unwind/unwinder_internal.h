/** @file State that the cold walk and the publisher share. */
#pragma once
#include "userspace/unwind/allowance.h"
#include "userspace/unwind/rules.h"
#include "userspace/unwind/unwinder.h"

enum {
	RULE_CACHE_SETS = 16384,
	RULE_CACHE_WAYS = 2,
	MAX_WANTS = 8192,
	RECENT_WANTS = 1024
};

/** An address that was walked in user space. Address 0 asks only for the process's spans. */
struct want {
	uint64_t address;
	uint32_t pid;
};

struct unwinder {
	struct processes *processes;
	struct tables *tables;
	uint64_t code_mask;
	struct map rules_by_binary;
	struct binary_view view;
	struct allowances allowances;
	cell_list cells;
	VEC(struct want) wants;
	size_t cells_owed;
	uint32_t recent_wants[RECENT_WANTS]; /* hashes, to leave out most repeats */
	struct cached_rule {
		uint64_t start;
		uint32_t size, binary_id;
		struct rule rule;
	} cache[RULE_CACHE_SETS][RULE_CACHE_WAYS] __attribute__((aligned(64)));
};

/** Point `view` at the mapping's binary. @return its rules, or NULL if it cannot be opened. */
struct binary_rules *unwinder_open(struct unwinder *unwinder, struct process *process,
				   struct mapping *mapping);
/** @return whether to note the addresses of this sample, with unwinder_want(). */
bool unwinder_note_cold(struct unwinder *unwinder, struct process *process);
void unwinder_want(struct unwinder *unwinder, struct process *process, uint64_t address);
