/**
 * @file The unwind tables that user space writes and BPF reads, in shared memory, with no locks.
 *
 * A table is a header cell followed by sorted cells: the spans of one address space, or the rules
 * of one page of one file. Tables are appended to a circular log and never changed, so the oldest
 * are overwritten and nothing can fill up. A position counts cells since the log began; comparing
 * it with the log's head shows whether what was read there is still what was written.
 *
 * Whoever searches defines `struct tables` and the three accessors.
 */
#pragma once
#include "cells.h"

struct tables;
static inline const union cell *tables_cell(struct tables *tables, uint64_t position);
static inline const struct bucket *tables_bucket(struct tables *tables, uint64_t hash);
/** The oldest position that will stay whole for as long as a reader may take. */
static inline uint64_t tables_oldest(struct tables *tables);

/** @return the position of the table's header, or 0. */
ABI_INLINE uint64_t table_locate(struct tables *tables, uint64_t key)
{
	uint64_t hash = abi_mix(0, key);
	const struct bucket *bucket = tables_bucket(tables, hash);
	for (int way = 0; bucket && way < BUCKET_WAYS; way++) {
		uint64_t entry = *(const volatile uint64_t *)&bucket->ways[way];
		uint64_t position = entry & POSITION_MASK;
		if ((entry ^ hash) >> POSITION_BITS || position < tables_oldest(tables))
			continue;
		const union cell *cell = tables_cell(tables, position);
		if (cell && cell->header.key == key)
			return position;
	}
	return 0;
}

/** Copy out the last cell whose order is at most `needle`. */
ABI_INLINE bool table_search(struct tables *tables, uint64_t table, uint64_t needle,
			     union cell *out)
{
	const union cell *cell = tables_cell(tables, table);
	if (!table || !cell)
		return false;
	uint64_t at = table, last = table + cell->header.count;
	/* Counted, so that the verifier knows at first sight that it ends. */
	for (int halvings = 0; halvings <= __builtin_ctz(TABLE_MAX_CELLS); halvings++) {
		uint64_t step = (uint64_t)TABLE_MAX_CELLS >> halvings;
		if (at + step > last)
			continue;
		cell = tables_cell(tables, at + step);
		if (cell && cell->order <= needle)
			at += step;
	}
	cell = tables_cell(tables, at);
	if (!cell || at == table)
		return false;
	*out = *cell;
	return table >= tables_oldest(tables);
}
