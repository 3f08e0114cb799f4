/** @file Where global variables and string literals are declared. */
#pragma once
#include "symbolizer/addresses.h"
#include "symbolizer/elf/file.h"

struct declaration {
	char *file; /**< NULL if it is not known; the caller frees it. */
	uint32_t line;
};

/** Fill in one of `out`, which starts as zeros, for each address at which a variable starts. */
int dwarf_find_declarations(const struct elf_file *elf, struct addresses starts,
			    struct declaration *out);
