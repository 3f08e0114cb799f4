/** @file Where one build of V8 keeps things: from its v8dbg_ exports, and from its version. */
#pragma once
#include "abi/runtimes/v8.h"
#include "userspace/process/elf_exports.h"

/** Offsets that are the same in every version that wick knows. */
enum {
	V8_MAP_TYPE = 12,
	V8_ARRAY_LENGTH = 8,
	V8_ARRAY_ITEMS = 16,
	V8_STRING_LENGTH = 12,
	V8_STRING_BODY = 16,
	V8_SCRIPT_SOURCE = 8,
	V8_SCRIPT_NAME = 16,
	V8_SCRIPT_LINE_OFFSET = 24,
	V8_SCRIPT_ID = 64,
	V8_SHARED_DATA = 8,
	V8_DEBUG_INFO_SCRIPT = 24,
	V8_INTERPRETER_DATA_BYTECODE = 8,
	V8_STREAM_CODE = 8,
	/** No field that wick reads lies past this. */
	V8_OBJECT_SIZE = 72,
};

struct v8_layout {
	const char *problem; /* or NULL; if set, only `builtins` is sound */
	struct v8_briefing briefing;
	uint64_t program_key; /* or 0: BPF applies the briefing to new processes of this program */
	struct elf_extent builtins;

	struct {
		int32_t shared, script, scope, debug_info, bytecode, interpreter_data, code;
		int32_t stream; /* what holds instructions: in version 10, the Code itself */
	} type;
	struct {
		int32_t baseline, regexp; /* optimised code has the higher ones */
	} kind;
	int32_t shared_name, scope_variables;
	int32_t bytecode_positions, bytecode_start;
	int32_t stream_instructions;
	int32_t code_data, code_positions, code_stream, code_flags, code_size;
	int32_t deopt_literals, deopt_shared, deopt_inlinings; /* indexes */
	int32_t position_flag_bits;			       /* below each step in a table */

	/** With operands of one, two and four bytes. All 0 if they were not found. */
	uint8_t bytecode_sizes[3][256];
};

/** @return a layout to free, or NULL if the binary has no V8 that describes itself. */
struct v8_layout *v8_layout_read(const struct elf_exports *exports);
