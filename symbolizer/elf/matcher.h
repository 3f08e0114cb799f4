/**
 * @file Finds the symbol for each of some addresses in one pass over unsorted tables. It keeps
 * nothing for other symbols, and reads only the names that it needs.
 */
#pragma once
#include "symbolizer/addresses.h"

/** Of symbols at one address, the one whose source is listed last wins. */
enum symbol_origin {
	ORIGIN_PLT,
	ORIGIN_DEBUG_FILE,
	ORIGIN_PROGRAM,
	ORIGIN_GO,
};

struct symbol_source {
	/** Put the name of `symbol` in `text`, which has MAX_NAME_SIZE bytes. */
	void (*name)(const struct symbol_source *source, uint64_t symbol, char *text);
	enum symbol_origin origin;
};

struct symbol {
	uint64_t start, end;
	const struct symbol_source *source; /**< NULL for none. */
	uint64_t id;			    /**< For the source. */
	bool is_label;			    /**< It has no size: `end` is only a bound. */
	bool is_local;
};

struct matcher {
	struct addresses addresses;
	bool llvm_names;
	/* Gap i holds the symbols that start after address i - 1, and not after address i. */
	struct matcher_gap {
		struct symbol last, farthest;
		uint64_t first_start;
	} * gaps;
	/* For each of some equal slices of the addresses' range, the first address in or after it.
	 */
	uint32_t *slices;
	size_t slice_count;
	unsigned slice_shift;
};

int matcher_init(struct matcher *matcher, struct addresses addresses, bool llvm_names);
void matcher_drop(struct matcher *matcher);
/** The symbol's source must outlive the matcher. */
void matcher_offer(struct matcher *matcher, const struct symbol *symbol);
/** Call once, after the last offer. */
void matcher_finish(struct matcher *matcher);
/** The symbol for an address, cut down to the range in which the answer is the same. */
struct symbol matcher_result(const struct matcher *matcher, size_t index);
