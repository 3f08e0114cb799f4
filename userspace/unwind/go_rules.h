/** @file Rules for Go code, from the frame size that .gopclntab gives for every instruction. */
#pragma once
#include "abi/unwind.h"
#include "userspace/unwind/cfi_source.h"
#include "userspace/unwind/go_file.h"

/** All zeros before its first use. */
struct go_rules {
	struct go_table table; /* without functions if its format is unknown */
	bool is_read;
};

/** Moves up through a binary's code. It borrows the rules and the view. */
struct go_cursor {
	const struct go_table *table;
	struct binary_view *view;
	struct go_function function;
	const struct go_role *role; /* of a function that the runtime treats specially, or NULL */
	struct go_runs sizes;
	/* What the function's prologue reserves, and from where on; zeros without one. */
	int32_t frame_size;
	uint64_t frame_start;
	uint64_t landmarks[2]; /* the ends of the role's instructions */
};

void go_cursor_start(struct go_cursor *cursor, struct go_rules *rules, struct binary_view *view);
/**
 * The rule from `vaddr` to `*end`, which is lowered to where another begins; RULE_NO_CFI outside
 * Go's code. Addresses must not fall from one call to the next.
 */
struct rule go_cursor_rule(struct go_cursor *cursor, uint64_t vaddr, uint64_t *end);

struct go_instruction {
	const char *bytes;
	size_t size;
};

/** What differs by machine; see go_rules_MACHINE.c. */
extern const struct go_instruction go_system_call, go_return, go_frame_pop, go_record_store;
/** The rule for a frame of `size` bytes. */
struct rule go_frame_rule(const struct go_cursor *cursor, int32_t size);
/** How much of the start and the end of a frame's life has no frame pointer to it. */
struct go_margins {
	uint64_t head, tail;
} go_frame_margins(const struct go_cursor *cursor);
