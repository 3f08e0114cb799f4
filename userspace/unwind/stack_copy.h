/** @file The pieces of a user stack that came with a cold sample, read in place in the ring. */
#pragma once
#include "abi/records.h"
#include "abi/step.h"
#include "base/reader.h"
#include "userspace/process/notes.h"

struct stack_memory {
	struct stack_view {
		uint64_t address, size;
		const uint8_t *bytes;
	} pieces[MAX_STACK_PIECES + MAX_STACK_NOTES];
	size_t count, last_used;
};

static inline void stack_memory_init(struct stack_memory *memory, struct reader pieces)
{
	memory->count = memory->last_used = 0;
	for (struct stack_piece piece;
	     memory->count < MAX_STACK_PIECES && reader_copy(&pieces, &piece, sizeof(piece));) {
		const uint8_t *bytes = reader_take(&pieces, piece.size);
		if (bytes && piece.size >= 8)
			memory->pieces[memory->count++] =
				(struct stack_view){ piece.address, piece.size, bytes };
	}
}

/** Add the further stacks that came as notes. */
static inline void stack_memory_add_notes(struct stack_memory *memory, const struct notes *notes)
{
	notes_each(note, notes) {
		const struct stack_note *piece = (const void *)note;
		if (note->kind == NOTE_STACK && note->size > sizeof(*piece) &&
		    memory->count < ARRAY_LEN(memory->pieces))
			memory->pieces[memory->count++] =
				(struct stack_view){ piece->address, note->size - sizeof(*piece),
						     piece->bytes };
	}
}

static inline bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *out)
{
	for (size_t tried = 0, at = memory->last_used; tried < memory->count; tried++) {
		const struct stack_view *piece = &memory->pieces[at];
		if (address - piece->address <= piece->size - 8) {
			memcpy(out, piece->bytes + (address - piece->address), 8);
			memory->last_used = at;
			return true;
		}
		at = at + 1 < memory->count ? at + 1 : 0;
	}
	return false;
}

/** The word at `address`, or 0. */
static inline uint64_t stack_memory_word(struct stack_memory *memory, uint64_t address)
{
	uint64_t word;
	return stack_memory_read(memory, address, &word) ? word : 0;
}
