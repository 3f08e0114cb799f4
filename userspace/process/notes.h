/** @file The notes that came with a sample. */
#pragma once
#include "abi/notes.h"
#include "base/macros.h"

/** BPF wrote the headers, so they are sound. What follows them came from the target. */
struct notes {
	const uint8_t *bytes;
	size_t size;
};

#define notes_each(note, notes)                                                                    \
	for (const struct note *note = notes_at(notes, 0); note;                                   \
	     note = notes_at(notes, (const uint8_t *)note - (notes)->bytes + note->size))

static inline const struct note *notes_at(const struct notes *notes, size_t offset)
{
	return offset < notes->size ? (const void *)(notes->bytes + offset) : NULL;
}

/** The first note of this kind, or NULL. */
static inline const void *notes_find(const struct notes *notes, unsigned kind)
{
	notes_each(note, notes)
		if (note->kind == kind)
			return note;
	return NULL;
}
