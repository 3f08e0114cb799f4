#include "userspace/unwind/go_rules.h"

const struct go_instruction go_system_call = { "\x0f\x05", 2 }, go_return = { "\xc3", 1 };
const struct go_instruction go_frame_pop = { 0 }, go_record_store = { 0 };

struct rule go_frame_rule(const struct go_cursor *cursor, int32_t size)
{
	/* Around vfork the return address has been popped into a register. */
	if (size == -8)
		return (struct rule){ .kind = RULE_GO, .operand = GO_VFORK };
	if (size < 0)
		return (struct rule){ .kind = RULE_GO, .operand = GO_UNKNOWN };
	return (struct rule){ size + 8, RULE_OFFSET, REG_SP, .fp_slot = size ? -2 : 0,
			      .ra_slot = -1 };
}

struct go_margins go_frame_margins(const struct go_cursor *cursor)
{
	/* Since Go 1.21: push, mov ... pop. Before: sub, mov, lea ... mov, add. */
	return cursor->frame_size == 8 ? (struct go_margins){ 1, 0 } : (struct go_margins){ 9, 4 };
}
