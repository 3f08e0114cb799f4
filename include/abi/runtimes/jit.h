/** @file A perf map has no times, so each sample notes how long the file was. */
#pragma once
#include "../notes.h"

enum {
	NOTE_JIT_MAP_SIZE = NOTE_JIT
};

struct jit_briefing {
	uint32_t fd; /* the agent's own */
	uint32_t version;
};

struct jit_map_size {
	struct note note;
	uint32_t version; /* the briefing's */
	uint64_t size;
};
