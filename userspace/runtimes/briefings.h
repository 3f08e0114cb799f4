/** @file The writing side of BPF's briefings. */
#pragma once
#include "abi/notes.h"
#include "base/vec.h"

enum {
	MAX_BRIEFED_PROGRAMS = 256
};

struct briefings {
	int map_fd;		     /* borrowed */
	volatile uint8_t *filter;    /* borrowed; NULL without BPF */
	volatile uint32_t *receipts; /* the same */
	VEC(struct briefed {
		uint64_t subject;
		enum runtime_kind kind;
	})
	given;
	struct briefed programs[MAX_BRIEFED_PROGRAMS];
	size_t programs_briefed;
};

/** Add or replace. `size` is at most that of a struct briefing. @return false if there is no room.
 */
bool briefings_put(struct briefings *briefings, uint64_t subject, enum runtime_kind kind,
		   const void *data, size_t size);
/** The same for all of a program's new processes. It stays until it is the oldest of too many. */
void briefings_put_program(struct briefings *briefings, uint64_t program_key,
			   enum runtime_kind kind, const void *data, size_t size);
void briefings_remove(struct briefings *briefings, uint64_t subject, enum runtime_kind kind);
/** Tell BPF that it need not send again what it sent under the hash `id`. It may still do so. */
void briefings_give_receipt(struct briefings *briefings, uint64_t id);
void briefings_void_receipt(struct briefings *briefings, uint64_t id);
void briefings_drop(struct briefings *briefings);
