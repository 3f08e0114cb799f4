/**
 * @file Leave an interpreter's own frames out of a very deep native stack as it is walked, so that
 * the rest fits. They would be hidden anyway.
 */
#pragma once
#include "arch.h"

enum {
	MAX_LOOP_PARTS = 3
};

struct vaddr_range {
	uint32_t start, size; /* link-time */
};

/** Where an interpreter's code is. The compiler may have split its evaluation loop. */
struct interpreter_code {
	struct vaddr_range text, loop[MAX_LOOP_PARTS];
};

ABI_INLINE bool vaddr_range_has(struct vaddr_range range, uint64_t vaddr)
{
	return vaddr - range.start < range.size;
}

ABI_INLINE bool is_in_loop(const struct interpreter_code *code, uint64_t vaddr)
{
	_Static_assert(MAX_LOOP_PARTS == 3, "written out for the verifier");
	return vaddr_range_has(code->loop[0], vaddr) || vaddr_range_has(code->loop[1], vaddr) ||
	       vaddr_range_has(code->loop[2], vaddr);
}

struct glue_filter {
	uint32_t loops; /* activations that the stack is known to hold; 0 keeps every frame */
	uint32_t loops_passed;
	uint64_t bias;
	struct interpreter_code code;
};

/** Call for each frame, leaf first. The innermost loop may not have started, so it is passed. */
ABI_INLINE bool glue_filter_drops(struct glue_filter *filter, uint64_t address)
{
	if (filter->loops_passed >= filter->loops)
		return false;
	uint64_t vaddr = address - filter->bias;
	if (is_in_loop(&filter->code, vaddr)) {
		filter->loops_passed++;
		return false;
	}
	return filter->loops_passed >= 2 && vaddr_range_has(filter->code.text, vaddr);
}
