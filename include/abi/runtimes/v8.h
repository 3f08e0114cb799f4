/** @file What identifies a frame of V8 at the time of the sample. */
#pragma once
#include "../notes.h"

enum {
	NOTE_V8_FRAME = NOTE_V8, /* one for each function's frame that BPF walked, leaf first */
	NOTE_V8_GUESS, /* the same, by frame pointers alone, from where the walk went cold */
	NOTE_V8_TOP,
};

/** From the frame pointer. Every version that wick knows has these, and says so. */
enum {
	V8_FRAME_CONTEXT = -8, /* or a small integer, in a frame that is no function's */
	V8_FRAME_FUNCTION = -16,
	V8_FRAME_BYTECODE = -32,
	V8_FRAME_BYTECODE_OFFSET = -40,
};

struct v8_briefing {
	uint16_t function_shared, shared_script, script_id; /* from a tagged pointer */
	uint8_t bytecode_register, offset_register; /* the interpreter's, as REG_ positions */
};

/** Closures move in every minor collection, so a frame is known by its SharedFunctionInfo. */
struct v8_frame {
	struct note note;
	uint32_t address, fp; /* their low halves */
	uint32_t stamp;	      /* shows whether `shared` is still the same function's */
	uint64_t shared;
	uint32_t bytecode; /* the low half of its address, if the frame looks interpreted; or 0 */
	uint32_t bytecode_offset;
};

enum {

	V8_TOP_WORDS = 4,
	V8_TOP_REGISTERS = 15,
};

/** The innermost generated code may have no frame, and then one of these is its return address. */
struct v8_top {
	struct note note;
	uint32_t address;
	uint32_t bytecode, bytecode_offset; /* from registers, which the frame lags behind */
	uint64_t words[1 + V8_TOP_WORDS];
	uint64_t registers[V8_TOP_REGISTERS]; /* one has it while arguments are dropped */
};

/** The end of a SharedFunctionInfo. */
struct v8_shared_tail {
	uint64_t script;
	uint16_t length, parameter_count, token_offset, unused;
	uint32_t flags, number_in_script;
};

/** BPF's state during one sample. */
struct v8_walk {
	struct v8_briefing briefing;
	uint8_t is_on, has_top, may_wake;
	uint32_t stamp;
	uint64_t function, shared; /* of the last frame */
	uint64_t guessed_fp;
};

ABI_INLINE bool v8_is_pointer(uint64_t word)
{
	return (word & 0xffff000000000007) == 1;
}

/** Made only of what a collection leaves alone. */
ABI_INLINE uint32_t v8_stamp(const struct v8_shared_tail *tail, uint64_t script_id)
{
	return abi_mix(abi_mix(tail->token_offset, script_id >> 32 << 16),
		       (uint64_t)tail->number_in_script << 32);
}
