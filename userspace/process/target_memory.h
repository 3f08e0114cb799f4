/** @file Read the memory of a running process. What it holds is untrusted, and newer than any
 * sample. */
#pragma once
#include "base/macros.h"

/** Stays with one program image: after an exec or exit every read fails. */
struct target_memory {
	uint32_t pid, tid, layout;
	int fd; /* opened by the first read, or -1 */
	bool is_gone;
};

/** @return whether all `size` bytes were read. */
bool target_read(struct target_memory *target, uint64_t address, void *data, size_t size);
/** Read up to the first hole. @return the number of bytes. */
size_t target_read_some(struct target_memory *target, uint64_t address, void *data, size_t size);
/** Read a string of under `size` bytes. `text` is "" if that fails. */
bool target_read_text(struct target_memory *target, uint64_t address, char *text, size_t size);
/** Give the descriptor back. A later read opens another. */
void target_close(struct target_memory *target);

/** The word at `address`, or 0. */
static inline uint64_t target_word(struct target_memory *target, uint64_t address)
{
	uint64_t word;
	return target_read(target, address, &word, sizeof(word)) ? word : 0;
}
