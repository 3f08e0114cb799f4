/** @file Go: the unwinder finds its frames, and this module its goroutines and their labels. */
#pragma once
#include "userspace/runtimes/runtime.h"

extern const struct runtime_ops go_runtime;

/** How code finds the current g from the thread pointer. */
struct go_tls {
	int64_t offset;
	uint64_t slot; /* in a shared library, the address at which the loader puts the offset */
};

/* The runtime publishes no offsets, so they are read from its instructions; see code_MACHINE.c. */

/** A function that begins by finding the current g. */
extern const char go_tls_user[];
/** `code` is that function, at `vaddr`. Leaves `tls` alone if it is not understood. */
void go_read_tls(struct reader code, uint64_t vaddr, struct go_tls *tls);
/** If an instruction that reads or writes a word of a structure starts here, its offset; or 0. */
uint32_t go_field_offset(struct reader code);
