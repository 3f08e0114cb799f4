/** @file CPython. BPF reads its frames and their code; this half knows the layouts and names them.
 */
#pragma once
#include "abi/runtimes/python.h"
#include "userspace/runtimes/runtime.h"

extern const struct runtime_ops python_runtime;

/** One binary that holds the interpreter. */
struct python_build {
	struct python_briefing briefing; /* but for where it is in a process */
	char problem[96];		 /* or "" */
};

/** @return whether the binary holds CPython of any version. */
bool python_build_read(const struct elf_exports *exports, struct python_build *out);
/** Find the parts that the compiler has split off `code->loop[0]`. */
void python_find_loop_parts(const struct elf_exports *exports, struct interpreter_code *code);
/** Whether these 8 bytes can begin a jump into another section, and how far. By machine. */
bool python_is_far_jump(const uint8_t *bytes, uint64_t vaddr, int64_t *distance);

struct python_code {
	const char *name, *file;
	struct reader lines;
	int32_t first_line;
	bool has_cut_lines;
};

/** The line of the instruction with this index, or 0. */
int32_t python_line_of(const struct python_code *code, enum python_line_format format,
		       uint32_t instruction);

/** The code that BPF has sent, from all processes. All zeros is empty. */
struct python_codes {
	struct map current;
	struct map retired; /* samples that are still in the rings may count on these */
	size_t current_bytes;
	unsigned retired_drains;
};

/** Keep the code in a sample's notes, and tell BPF so. */
void python_codes_take(struct python_codes *codes, const struct notes *notes,
		       struct briefings *briefings);
const struct python_code *python_codes_find(const struct python_codes *codes, uint64_t id);
/** Call after each drain. @return the bytes that stay. */
size_t python_codes_trim(struct python_codes *codes, size_t byte_limit,
			 struct briefings *briefings);
void python_codes_drop(struct python_codes *codes);

/** Put the frames in a sample's notes among its native ones. `end` is the last of those notes. */
void python_interleave(const struct attachment *attachment, const struct python_codes *codes,
		       const struct python_end_note *end, struct runtime_sample *sample,
		       struct user_stack *stack);
