/** @file Collect notes on the current sample, and send them ahead of it. */
#pragma once
#include "abi/notes.h"
#include "bpf/send.h"

enum {
	NOTEBOOK_SIZE = 4096
};

struct notebook {
	uint64_t used;
	struct sample_record head;
	uint8_t bytes[NOTEBOOK_SIZE + MAX_NOTE_SIZE];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct notebook));
} notebooks SEC(".maps");

ABI_INLINE bool send_notebook(struct scratch *scratch, struct notebook *book)
{
	uint64_t used = book->used;
	book->used = 0;
	void *ring = ring_of(scratch->sample.cpu);
	if (!ring || used > sizeof(book->bytes) || scratch->sample.flags & SAMPLE_NOTES_LOST)
		return false;
	if (!used)
		return true;
	book->head = scratch->sample;
	book->head.flags = SAMPLE_NOTES;
	book->head.layout = used;
	if (!ring_output(ring, &book->head, sizeof(book->head) + used, BPF_RB_NO_WAKEUP)) {
		scratch->sample.flags |= SAMPLE_NOTES_LOST;
		return false;
	}
	return true;
}

/** @return false if the ring is full, which loses the sample too. */
VERIFIED_ONCE int send_notes(void)
{
	struct scratch *scratch = scratch_get();
	struct notebook *book = array_at(&notebooks, scratch_slot());
	return scratch && book && send_notebook(scratch, book);
}

/** MAX_NOTE_SIZE bytes to write a note in, which counts once note_end() is called. */
ABI_INLINE void *note_begin(void)
{
	struct notebook *book = array_at(&notebooks, scratch_slot());
	return book ? &book->bytes[book->used & (NOTEBOOK_SIZE - 8)] : NULL;
}

/** `size` includes the header, and is rounded up. @return false if the sample has been lost. */
VERIFIED_ONCE int note_end(uint32_t kind, uint32_t size)
{
	struct scratch *scratch = scratch_get();
	struct notebook *book = array_at(&notebooks, scratch_slot());
	if (!scratch || !book || size < sizeof(struct note) || size > MAX_NOTE_SIZE)
		return false;
	size = (size + 7) & ~7U;
	*(struct note *)&book->bytes[book->used & (NOTEBOOK_SIZE - 8)] =
		(struct note){ kind, size };
	scratch->sample.flags |= SAMPLE_HAS_NOTES;
	book->used += size;
	return book->used < NOTEBOOK_SIZE || send_notebook(scratch, book);
}

/** Send the stack from `start` to the next boundary of a piece, or `end`. @return where it got. */
VERIFIED_ONCE uint64_t note_stack_piece(uint64_t start, uint64_t end)
{
	struct stack_note *note = note_begin();
	uint64_t size = STACK_NOTE_BYTES - start % STACK_NOTE_BYTES;
	if (size > end - start)
		size = end - start;
	OPAQUE(size);
	if (note && size <= STACK_NOTE_BYTES &&
	    !bpf_probe_read_user(note->bytes, size, (void *)start)) {
		note->address = start;
		note_end(NOTE_STACK, sizeof(*note) + size);
	}
	return start + size;
}

/** Send a stack beside the one that plan_stack_copy() is given. */
VERIFIED_ONCE int note_stack(uint64_t sp, uint64_t top)
{
	struct scratch *scratch = scratch_get();
	if (!scratch || sp >= top || scratch->ring_used > settings.ring_size / 8 * 6)
		return 0;
	uint64_t at = (sp & ~7ULL) - ARCH_RED_ZONE;
	top &= ~7ULL;
#pragma nounroll
	for (int i = 0; i < MAX_NOTED_STACK / STACK_NOTE_BYTES && at != top; i++)
		at = note_stack_piece(at, top);
	if (at != top)
		scratch->sample.flags |= SAMPLE_COPY_CUT;
	return 0;
}
