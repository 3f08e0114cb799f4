/**
 * @file What following instructions has shown so far, on one path from the sampled PC to a return.
 * Code without CFI is mostly start-up files, PLTs, musl and hand-written assembly.
 */
#pragma once
#include "userspace/unwind/rules.h"

/** A value as SP or FP at the sampled PC, plus an offset. */
struct anchored {
	uint8_t reg; /* REG_SP, REG_FP, or REG_NONE if it is neither */
	int64_t offset;
};

/** Where the value of a register is. */
struct whereabouts {
	enum value_state {
		UNCHANGED,
		ON_STACK,
		OVERWRITTEN
	} state;
	struct anchored slot;	   /* with ON_STACK: where it was at the sampled PC */
	struct anchored pushed_to; /* where the path itself last stored the register */
	enum value_state pushed_state;
};

struct path {
	uint64_t pc;
	struct anchored sp, fp;
	struct whereabouts caller_fp, return_address;
	struct anchored sp_at_call; /* of the last call that the path has passed */
};

enum path_event {
	PATH_CONTINUES,
	PATH_JUMPS, /* to `*target` */
	PATH_MAY_JUMP,
	PATH_RETURNS, /* or leaves by a tail call; `sp` is now the CFA */
	PATH_IS_SIGNAL_RETURN,
	PATH_IS_LOST,
};

struct path path_from(uint64_t pc, bool interrupted);
/** For a path that has returned. @return false if no rule can say what it did. */
bool rule_of_path(const struct path *path, struct rule *rule);
/** Apply the instruction at the start of `code` to `path`. See infer_MACHINE.c. */
enum path_event path_step(struct path *path, struct reader code, uint64_t *target);

/** A C library's clone, where the new task starts on a stack of its own and never returns. */
struct clone_stub {
	uint64_t shared;     /* both tasks resume here, and test the result */
	uint64_t child, end; /* only the new task runs this part */
};

/** Whether `code`, which is at `pc`, starts with the system call of such a stub. */
bool clone_stub_match(struct reader code, uint64_t pc, struct clone_stub *out);

/** Where the two instructions of a signal trampoline end, from its start. */
extern const uint8_t signal_return_ends[2];

static const struct anchored unanchored = { .reg = REG_NONE };

static inline struct anchored anchored_plus(struct anchored value, int64_t offset)
{
	return (struct anchored){ value.reg, value.offset + offset };
}

/**
 * After a call that never returns, the path runs on into the next function. On x86_64 that shows
 * in SP's alignment at later calls, and on aarch64 in a return address that was never loaded.
 */
static inline bool path_is_aligned(const struct path *path)
{
	return path->sp_at_call.reg != path->sp.reg ||
	       (path->sp.offset - path->sp_at_call.offset) % 16 == 0;
}

static inline void whereabouts_store(struct whereabouts *value, struct anchored slot)
{
	value->pushed_to = slot;
	value->pushed_state = value->state == UNCHANGED ? UNCHANGED : OVERWRITTEN;
}

static inline void whereabouts_load(struct whereabouts *value, struct anchored slot)
{
	bool is_own_copy =
		slot.reg == value->pushed_to.reg && slot.offset == value->pushed_to.offset;
	value->state = slot.reg == REG_NONE ? OVERWRITTEN
		       : is_own_copy	    ? value->pushed_state
					    : ON_STACK;
	value->slot = slot;
}

/** FP now holds `value`, and no longer the caller's. */
static inline void path_set_fp(struct path *path, struct anchored value)
{
	path->fp = value;
	path->caller_fp.state = OVERWRITTEN;
}

static inline void path_load_fp(struct path *path, struct anchored slot)
{
	whereabouts_load(&path->caller_fp, slot);
	path->fp = path->caller_fp.state == UNCHANGED ? (struct anchored){ REG_FP } : unanchored;
}
