/** @file Look a binary's exported symbols up as the loader does, in a few small reads. */
#pragma once
#include "userspace/process/elf_layout.h"

/** Borrows the descriptor and the layout. Addresses are link-time ones, or 0 where missing. */
struct elf_exports {
	int fd;
	const struct elf_layout *elf;
	uint64_t symbols, names, gnu_hash, sysv_hash;
	uint64_t relocations, relocations_size, plt_relocations, plt_relocations_size;
	uint64_t debug_slot; /* where the loader stores the address of its r_debug */
	uint32_t hash_header[4];
};

struct elf_export {
	uint64_t vaddr, size; /* for a thread-local one, `vaddr` is its offset in the TLS block */
	uint32_t index;	      /* in the dynamic symbol table; 0 if it is not there */
};

/** A file without a dynamic section exports nothing. */
struct elf_exports elf_exports_of(int fd, const struct elf_layout *elf);
/** A symbol that the file defines, or zeros. */
struct elf_export elf_export_find(const struct elf_exports *exports, const char *name);
/** Whether entry `index` of the dynamic symbol table, defined or not, has this name. */
bool elf_symbol_is_named(const struct elf_exports *exports, uint32_t index, const char *name);
/** Read what the file has at `vaddr`, before relocation. Memory that starts as zeros is not there.
 */
bool elf_read(const struct elf_exports *exports, uint64_t vaddr, void *data, size_t size);
