/**
 * @file What BPF adds to a sample beside its native stack, and what user space tells BPF of the
 * runtimes in a process.
 */
#pragma once
#include "cells.h"

enum note_kind {
	NOTE_NONE,
	NOTE_STACK,

	NOTE_GO = 16, /* each producer numbers its own from here */
	NOTE_PYTHON = 32,
	NOTE_HOTSPOT = 48,
	NOTE_V8 = 64,
	NOTE_JIT = 72,
	NOTE_TRACE = 80,
	NOTE_SOURCE = 96,
	NOTE_DATA = 112,
};

/** Every note begins with this. Notes go ahead of their sample, in records of their own. */
struct note {
	uint16_t kind;
	uint16_t size; /* with this header; a multiple of 8 */
};

enum {
	MAX_NOTE_SIZE = 2048,
	/** Of all the notes of one sample. */
	MAX_NOTES_SIZE = 256 << 10,
};

enum {
	STACK_NOTE_BYTES = 1024,
	MAX_NOTED_STACK = 32 << 10, /* of each of at most two */
	MAX_STACK_NOTES = 2 * MAX_NOTED_STACK / STACK_NOTE_BYTES,
};

/** A piece of a further stack, for a cold sample whose frames are on several. */
struct stack_note {
	struct note head;
	uint32_t unused;
	uint64_t address;
	uint8_t bytes[];
};

/** In the order in which they may claim a frame. */
enum runtime_kind {
	RUNTIME_GO,
	RUNTIME_PYTHON,
	RUNTIME_HOTSPOT,
	RUNTIME_V8,
	RUNTIME_JIT,
	RUNTIME_TRACE,
	RUNTIME_COUNT,
};

enum {
	MAX_BRIEFINGS = 2048,
	BRIEFING_FILTER_SLOTS = 4096,
	RECEIPT_SLOTS = 16384,
	/* BPF's table of memos grows with the unwind tables. */
	CELLS_PER_MEMO_PAIR = 64,
	MEMO_PAIR_SIZE = 64,
};

/** What one runtime's BPF code needs to know about a process, laid out as that runtime likes. */
struct briefing {
	uint64_t words[24];
};

/** A receipt for `id` is this, in its slot or in that slot ^ 1. */
ABI_INLINE uint32_t receipt_of(uint64_t id)
{
	return id >> 32 | 1;
}

/** `subject` is a space key, or the key of a program. */
ABI_INLINE uint64_t briefing_key(uint64_t subject, enum runtime_kind kind)
{
	return abi_mix(subject, kind);
}
