#include "userspace/unwind/go_rules.h"

const struct go_instruction go_system_call = { "\x01\x00\x00\xd4", 4 };
const struct go_instruction go_return = { "\xc0\x03\x5f\xd6", 4 };
const struct go_instruction go_frame_pop = { "\xfe\x07\x41\xf8", 4 }; /* ldr x30, [sp], #16 */
/* stp x29, x30, [sp, #176] */
const struct go_instruction go_record_store = { "\xfd\x7b\x0b\xa9", 4 };

/* LR is at the bottom of what the prologue reserves, and the caller's FP is just below that. */
struct rule go_frame_rule(const struct go_cursor *cursor, int32_t size)
{
	int32_t words = cursor->frame_size / 8;
	if (!size)
		return (struct rule){ 0, RULE_OFFSET, REG_SP };
	if (size < 0 || words <= 0)
		return (struct rule){ .kind = RULE_GO, .operand = GO_UNKNOWN };
	if (words >= INT16_MAX)
		return (struct rule){ .kind = RULE_FRAME_POINTER, .operand = true };
	return (struct rule){ size, RULE_OFFSET, REG_SP, .fp_slot = (int16_t)(-words - 1),
			      .ra_slot = (int16_t)-words };
}

struct go_margins go_frame_margins(const struct go_cursor *cursor)
{
	return (struct go_margins){ 8, 4 };
}
