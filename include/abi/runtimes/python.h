/** @file What BPF is told about CPython, and what it notes there. */
#pragma once
#include "abi/glue.h"
#include "abi/notes.h"

/** The objects that a code object points to and that name its frames. */
enum python_part {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES,
	PYTHON_PARTS
};

enum python_line_format {
	PYTHON_LNOTAB,	  /* up to 3.9 */
	PYTHON_LINETABLE, /* 3.10 */
	PYTHON_LOCATIONS,
};

/** Offsets of fields, named STRUCTURE_FIELD. A size is how much of a structure to read. */
struct python_layout {
	uint32_t runtime_interpreters, interpreter_next, interpreter_threads;
	uint8_t thread_next, thread_id, thread_frame, thread_size;
	uint8_t has_cframe, cframe_frame; /* then `thread_frame` leads to a _PyCFrame */
	uint8_t frame_previous, frame_code, frame_position, frame_mark, frame_size;
	uint8_t position_unit;		 /* in bytes; 0 if the position is a pointer */
	uint8_t frame_copy, code_copies; /* of the bytecode, which free threads have; or 0 */
	uint8_t code_parts[PYTHON_PARTS], code_first_line, code_size;
	uint8_t object_type, bytes_data;
	uint8_t string_state, string_kind_bit, string_ascii_data, string_wide_data;
	/* A mark this high is where a loop was entered. From 3.12 such a frame has no code. */
	uint8_t first_entry_mark, has_shim_frames, has_base_frame;
	uint8_t line_format, unused[3];
};
_Static_assert(sizeof(struct python_layout) == 44, "it is hashed, so it has no padding");

/** From `object_type`: the length of a string or of bytes, and a type's tp_basicsize. */
enum {
	PYTHON_OBJECT_LENGTH = 8,
	PYTHON_TYPE_SIZE = 24
};

enum python_place {
	PYTHON_AT_BIAS,	   /* `anchor` is the interpreter's bias */
	PYTHON_IN_PROGRAM, /* `anchor` is that bias, from the end of the program's code */
	PYTHON_IN_LIBRARY, /* `anchor` is the loader's r_debug pointer, from the same */
};

struct python_briefing {
	struct python_layout layout;
	struct interpreter_code code;
	uint64_t seed;		   /* of code ids: a secret hash of the layout */
	uint64_t runtime, dynamic; /* link-time addresses of _PyRuntime and the dynamic section */
	uint64_t anchor;
	uint32_t place;
	uint32_t deep_loops; /* with this many activations, the native walk drops their glue */
};

enum {
	NOTE_PYTHON_PIECE = NOTE_PYTHON,
	NOTE_PYTHON_CODE,
	NOTE_PYTHON_FRAME,
	NOTE_PYTHON_END,
};

enum {
	PYTHON_PIECE_SIZE = 1024,
	PYTHON_MAX_CHARACTERS = 1024,
	PYTHON_MAX_LINES_SIZE = 64 << 10,
	PYTHON_NO_POSITION = (1 << 20) - 1,
};

/** The next bytes of a part of the code that the next NOTE_PYTHON_CODE stands for. */
struct python_piece_note {
	struct note note;
	uint8_t part, width; /* of a character */
	uint16_t size;
	uint8_t bytes[];
};

/** Sent with every sample that needs it, until user space has given a receipt for `id`. */
struct python_code_note {
	struct note note;
	uint32_t first_line : 31, has_cut_lines : 1;
	uint64_t id; /* a hash of the contents, so the same in every process */
};

/** Leaf first. */
struct python_frame_note {
	struct note note;
	uint32_t position : 20; /* the instruction's index plus one */
	uint32_t loop : 12;	/* the activation that runs it, counted from the leaf */
	uint64_t code;		/* or 0 */
};

struct python_end_note {
	struct note note;
	uint16_t frames; /* earlier frame notes are of a false start */
	uint16_t loops : 15, is_whole : 1;
	uint64_t assumed; /* see python_assumption() */
	uint64_t missed;  /* an address that was not resident, or 0 */
};

/** A program's briefing is a guess, which user space checks against the process's mappings. */
ABI_INLINE uint64_t python_assumption(const struct python_briefing *briefing, uint64_t bias)
{
	return abi_mix(briefing->seed, briefing->runtime + bias);
}
