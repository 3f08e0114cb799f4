/** @file What the two halves of the Go runtime's support share. */
#pragma once
#include "abi/notes.h"

enum {
	NOTE_GO_LABEL = NOTE_GO
};

enum {
	GO_MAX_LABELS = 16,
	GO_MAX_LABEL_KEY = 128,
	GO_MAX_LABEL_VALUE = 1024,
};

struct go_briefing {
	int64_t tls_offset;	/* from the thread pointer to the current g */
	uint32_t labels_offset; /* in a g; 0 if the program sets none */
	uint32_t labels_are_map;
};

struct go_label_note {
	struct note head;
	uint16_t key_size, value_size;
	char text[]; /* the key, then the value */
};
