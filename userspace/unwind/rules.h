/** @file Turn a binary's CFI, or its instructions where it has none, into rules. */
#pragma once
#include "abi/cells.h"
#include "userspace/unwind/go_rules.h"

/** What is known about unwinding one binary. All zeros before its first use. */
struct binary_rules {
	struct cfi_source cfi;
	struct go_rules go;
	VEC(struct inferred_rule {
		uint64_t vaddr;
		struct rule rule;
	})
	inferred;
};

typedef VEC(union cell) cell_list;

struct code_range {
	uint64_t start, end;
};

/**
 * The rule for the frame that `vaddr` stands for; see unwind_address(). It holds for all of
 * `*range`. It is RULE_NO_CFI only if the instructions do not tell either.
 */
struct rule rules_around(struct binary_rules *rules, struct binary_view *view, uint64_t vaddr,
			 bool interrupted, struct code_range *range);

static inline struct rule rules_at(struct binary_rules *rules, struct binary_view *view,
				   uint64_t vaddr, bool interrupted)
{
	struct code_range range;
	return rules_around(rules, view, vaddr, interrupted, &range);
}

/** Set `out` to the rules of one code page. @return 0 or -ENOMEM. */
int rules_of_page(struct binary_rules *rules, struct binary_view *view, uint64_t elf_page,
		  cell_list *out);
/** Move `cursor` to the CFI row of `vaddr`, if there is one. */
bool rules_seek_row(struct binary_rules *rules, struct binary_view *view, uint64_t vaddr,
		    struct cfi_cursor *cursor);
bool rules_has_inferred(const struct binary_rules *rules, uint64_t vaddr);
/** Keep a rule for an address that has neither CFI nor an inferred rule. */
void rules_keep(struct binary_rules *rules, uint64_t vaddr, struct rule rule);
/** Whether a function that has CFI goes on, in a new task, on another stack. See infer_MACHINE.c.
 */
bool fde_is_clone(struct binary_view *view, const struct fde *fde);
void binary_rules_drop(struct binary_rules *rules);

/**
 * Follow the instructions from `pc` to a return, to learn where the return address is now.
 * @return RULE_NO_CFI if they do not tell.
 */
struct rule rule_infer(struct binary_view *view, uint64_t pc, bool interrupted);
/** Whether the bytes before `vaddr` can be a call that pushes it. */
bool code_follows_call(struct binary_view *view, uint64_t vaddr);
