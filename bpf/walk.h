/** @file The hot path: walk the current task's user stack by the rules that user space has shared.
 */
#pragma once
#include "abi/step.h"
#include "abi/tables.h"
#include "bpf/uprobes.h"

ABI_INLINE const union cell *tables_cell(struct tables *tables, uint64_t position)
{
	return array_at(&cells, position & settings.cell_mask);
}

ABI_INLINE const struct bucket *tables_bucket(struct tables *tables, uint64_t hash)
{
	return array_at(&buckets, hash & settings.bucket_mask);
}

ABI_INLINE uint64_t tables_oldest(struct tables *tables)
{
	return oldest_position;
}

VERIFIED_ONCE uint64_t locate_table(uint64_t key)
{
	return table_locate(NULL, key);
}

/** Leaves the cell in `found`. */
VERIFIED_ONCE int search_table(uint64_t table, uint64_t needle)
{
	struct scratch *scratch = scratch_get();
	return scratch && table_search(NULL, table, needle, &scratch->found);
}

/** Leaves the rule in `found`. */
VERIFIED_ONCE int find_rule(uint64_t address)
{
	struct scratch *scratch = scratch_get();
	uint64_t page_key;
	if (!scratch || !search_table(scratch->spans, span_needle(address)) ||
	    !span_code_page(&scratch->found.span, address, &page_key))
		return false;
	if (page_key)
		return search_table(locate_table(page_key), rule_needle(address));
	scratch->found.rule = (struct rule){ .kind = RULE_FRAME_POINTER };
	return true;
}

/** One read to the end of the page costs less than a read for each frame in it. */
VERIFIED_ONCE int load_stack_page(uint64_t address)
{
	enum {
		LOOK_BACK = 64
	}; /* saved registers are read in no fixed order */
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return false;
	uint64_t offset = address % STACK_PIECE_SIZE;
	uint64_t start = address - (offset < LOOK_BACK ? offset : LOOK_BACK);
	uint64_t size = STACK_PIECE_SIZE - start % STACK_PIECE_SIZE;
	bool loaded = !bpf_probe_read_user(scratch->stack.bytes, size, (void *)start);
	scratch->stack.start = start;
	scratch->stack.size = loaded ? size : 0;
	return loaded;
}

ABI_INLINE bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *out)
{
	if (address % 8 || (address - memory->start >= memory->size && !load_stack_page(address)))
		return false;
	*out = *(uint64_t *)&memory->bytes[(address - memory->start) & (STACK_PIECE_SIZE - 8)];
	return true;
}

ABI_INLINE void push_user_frame(struct scratch *scratch, uint64_t address)
{
	uint64_t at = scratch->sample.kernel_frames + scratch->sample.user_frames++;
	OPAQUE(at);
	if (at < MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
		scratch->frames[at] = address;
}

VERIFIED_ONCE int is_dropped_glue(uint64_t address)
{
	struct scratch *scratch = scratch_get();
	return scratch && glue_filter_drops(&scratch->glue, address);
}

ABI_INLINE int v8_note_walked(void);

/**
 * Apply the rule in `found`. Kept apart from walk_frame(), so that its large frame is not below the
 * runtimes': a chain of calls has 512 bytes of stack in all, which older kernels deal out by 32.
 */
VERIFIED_ONCE int step_frame(uint64_t address)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return END_BAD_FRAME;
	enum stack_end end = unwind_step(&scratch->cold.state, &scratch->found.rule,
					 &scratch->stack, settings.code_mask);
	if (end == END_COLD || (scratch->glue.loops && is_dropped_glue(address)))
		return end;
	push_user_frame(scratch, address);
	return end == END_NONE && scratch->sample.user_frames == MAX_USER_FRAMES ? END_TOO_DEEP
										 : end;
}

VERIFIED_ONCE int walk_frame(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return END_BAD_FRAME;
	struct unwind_state *state = &scratch->cold.state;
	if (settings.has_uprobes)
		pass_return_probe();
	uint64_t address = unwind_address(state), generation = scratch->sample.generation;

	/* Calls that are close in the code share cache lines here too. */
	uint64_t slot = (address >> 2) + (abi_mix(generation, address >> 8) >> 32);
	struct cached_rule *cached = &scratch->rule_cache[slot % (1 << RULE_CACHE_BITS)];
	const struct rule *rule = &cached->rule;
	if (cached->address != address || cached->generation != generation) {
		if (!find_rule(address))
			return END_COLD;
		rule = &scratch->found.rule;
		/* A later table may know more than RULE_NO_CFI. A leaf is seldom met twice. */
		if (rule->kind != RULE_NO_CFI && !state->interrupted)
			*cached = (struct cached_rule){ address, generation, *rule };
	}

	scratch->found.rule = *rule;
	if (scratch->v8.is_on && rule->kind == RULE_FRAME_POINTER)
		v8_note_walked();
	return step_frame(address);
}

/* Two short loops verify 16 times faster than one long one, and need no bpf_loop(). */
enum {
	FRAMES_PER_BATCH = 64,
	/** With the glue that is dropped. */
	MAX_WALKED_FRAMES = 4 * MAX_USER_FRAMES,
};

VERIFIED_ONCE int walk_batch(void)
{
	int end = END_NONE;
#pragma nounroll
	for (int i = 0; i < FRAMES_PER_BATCH && end == END_NONE; i++)
		end = walk_frame();
	return end;
}

/** Walk from `cold.state` by `spans`, appending to the sample. @return an enum stack_end. */
VERIFIED_ONCE int walk_user_stack(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return END_BAD_FRAME;
	const union cell *spans = tables_cell(NULL, scratch->spans);
	if (!scratch->spans || !spans)
		return END_COLD;
	scratch->sample.generation = spans->header.generation;
	scratch->stack.size = 0;

#pragma nounroll
	for (int i = 0; i < MAX_WALKED_FRAMES / FRAMES_PER_BATCH; i++) {
		int end = walk_batch();
		if (end != END_NONE)
			return end;
	}
	return END_TOO_DEEP;
}
