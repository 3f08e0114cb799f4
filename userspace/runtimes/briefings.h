/** @file The writing side of BPF's briefings. */
#pragma once
#include "abi/notes.h"
#include "base/vec.h"

struct briefings {
	int map_fd;		  /* borrowed */
	volatile uint8_t *filter; /* borrowed; NULL without BPF */
	VEC(struct briefed {
		uint64_t subject;
		enum runtime_kind kind;
	})
	given;
};

/** Add or replace. `size` is at most that of a struct briefing. @return false if there is no room.
 */
bool briefings_put(struct briefings *briefings, uint64_t subject, enum runtime_kind kind,
		   const void *data, size_t size);
void briefings_remove(struct briefings *briefings, uint64_t subject, enum runtime_kind kind);
void briefings_drop(struct briefings *briefings);
