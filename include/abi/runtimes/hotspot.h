/** @file What BPF and the HotSpot module tell each other. */
#pragma once
#include "abi/notes.h"

enum {
	HOTSPOT_MAX_HEAPS = 4,
	/** Reaches from anywhere in a prologue or an epilogue to its end. */
	HOTSPOT_CODE_WINDOW = 64,
	/** In a segment map. Any other value is a step back towards the block's first segment. */
	HOTSPOT_FREE_SEGMENT = 0xff,
};

/** The code cache. Until the JVM has made one, its heaps are empty. */
struct hotspot_briefing {
	struct hotspot_heap {
		uint64_t start, size;
		uint64_t segment_map; /* a byte for each segment */
	} heaps[HOTSPOT_MAX_HEAPS];
	uint64_t unloads; /* the address of its count of unloaded classes, or 0 */
	uint32_t segment_shift;
	uint32_t compile_id_offset; /* from the start of a block */
};

/** What may have changed by the drain. It ends before `block` unless the PC is in the code cache.
 */
struct hotspot_note {
	struct note head;
	uint32_t compile_id; /* means nothing unless the block holds a compiled method */
	uint64_t unloads;
	uint64_t block; /* or 0 */
	uint8_t code[HOTSPOT_CODE_WINDOW];
};
