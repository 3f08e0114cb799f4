/** @file The functions and compiled code of a process, each read once. */
#pragma once
#include "base/map.h"
#include "userspace/process/mapping.h"
#include "userspace/runtimes/v8/scripts.h"

/** From `offset` on, code is at `line` of the function that `inlining` names. */
struct v8_row {
	uint32_t offset;
	int32_t line;
	int32_t inlining; /* -1 for the function itself */
};
typedef VEC(struct v8_row) v8_row_list;

struct v8_function {
	uint64_t shared;
	uint32_t stamp;
	int32_t start_line;
	const struct v8_script *script; /* NULL for a builtin */
	uint64_t bytecode;		/* where it was when `rows` were read, or 0 */
	int64_t bytecode_read_ns;
	uint32_t bytecode_length;
	v8_row_list rows; /* by offset in the bytecode */
	char name[];
};

struct v8_inlining {
	const struct v8_function *function; /* or NULL */
	struct v8_row call;
};

struct v8_code {
	uint64_t start, end; /* of its instructions */
	uint64_t fingerprint;
	int64_t checked_ns;
	int32_t kind;
	bool was_moving; /* its table of positions, so it is read again */
	/** Or NULL. Baseline code does not say, so it is known once a frame has matched `data`. */
	const struct v8_function *function;
	uint64_t data, positions;
	v8_row_list rows;
	VEC(struct v8_inlining) inlinings;
};

/** All zeros but `heap` is empty. Pointers into it last until it is trimmed or emptied. */
struct v8_index {
	struct v8_heap heap;
	int64_t now_ns; /* of the current drain; the caller keeps it current */
	struct map scripts, functions;
	VEC(struct v8_code *) codes; /* in order of address */
	struct map without_code;     /* blocks and addresses, to when that is to be checked again */
	struct v8_copy {
		uint64_t mapping_end, start; /* `start` is 0 if that mapping has none */
		int64_t until_ns;
	} copies[32];
	size_t script_bytes, other_bytes;
};

size_t v8_index_bytes(const struct v8_index *index);
/** Forget all but the scripts, which are the costliest to read. */
void v8_index_trim(struct v8_index *index);
void v8_index_empty(struct v8_index *index);

/** The function that had this stamp at this address, or NULL. */
struct v8_function *v8_function_find(struct v8_index *index, uint64_t shared, uint32_t stamp);
/** The function that is at this address now, or NULL. */
struct v8_function *v8_function_at(struct v8_index *index, uint64_t shared);
/** Make sure that `rows` are those of the bytecode whose address has this low half. */
bool v8_function_has_bytecode(struct v8_index *index, struct v8_function *function, uint32_t low);
/** The bytecode array in the data of a function or of its baseline code, or 0. */
uint64_t v8_bytecode_of(struct v8_heap *heap, uint64_t data);
/** Append a table of source positions to `rows`, each with its position in place of a line. */
void v8_read_positions(struct v8_heap *heap, uint64_t table, v8_row_list *rows);
/** The same for one position. */
struct v8_row v8_row_of(uint32_t offset, uint64_t position);
/** Drop rows that repeat the one before, and the room that they took. */
void v8_rows_shrink(v8_row_list *rows);
/** Code before the first row is at `start_line`. Without rows, the line is 0. */
struct v8_row v8_rows_find(const v8_row_list *rows, uint32_t offset, int32_t start_line);

/** The code object around `address`, or NULL. Valid until the next call. */
struct v8_code *v8_code_at(struct v8_index *index, uint64_t address);
/** The same, for a word of the stack that need not be an address of code. */
struct v8_code *v8_code_maybe_at(struct v8_index *index, uint64_t address);
/** Whether it was compiled from `function`. */
bool v8_code_is_of(struct v8_index *index, struct v8_code *code, struct v8_function *function);
void v8_code_free(struct v8_code *code);
/** Where `address` is in the binary, if `mapping` has a copy of its builtins there; or 0. */
uint64_t v8_copied_builtin(struct v8_index *index, const struct mapping *mapping, uint64_t bias,
			   uint64_t address);
