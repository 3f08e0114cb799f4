/** @file The note on a sample of a memory access. */
#pragma once
#include "notes.h"

struct data_note {
	struct note head; /* NOTE_DATA */
	uint32_t unused;
	uint64_t address;
	uint64_t pc; /* of the access: the interrupt for a precise event comes a little later */
	uint64_t sp; /* the user's */
};
