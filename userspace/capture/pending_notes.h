/** @file Hold notes until their sample comes. Other CPUs' records may lie between the two. */
#pragma once
#include "abi/records.h"
#include "base/vec.h"
#include "userspace/process/notes.h"

struct pending_notes {
	VEC(struct note_holder {
		uint64_t time_ns;
		uint32_t sender; /* CPU, source and slot, plus one; 0 if free */
		bool is_whole;
		VEC(uint8_t) bytes;
	})
	holders;
};

/** `record` has SAMPLE_NOTES. */
void pending_notes_add(struct pending_notes *pending, const struct sample_record *record);
/** Set `*out`, which is valid until the next call. @return false if memory ran out for some. */
bool pending_notes_take(struct pending_notes *pending, const struct sample_record *sample,
			struct notes *out);
void pending_notes_drop(struct pending_notes *pending);
