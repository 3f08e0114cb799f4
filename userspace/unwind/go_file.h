/** @file Open a Go binary's table of functions in the agent. */
#pragma once
#include "symbolizer/elf/go_table.h"
#include "userspace/process/elf_layout.h"

enum {
	/** Of a function in the runtime that is searched for an instruction. */
	GO_MAX_CODE = 512
};

/** The sections read through `pager`. All are empty in a file of another language. */
struct go_sections go_file_sections(int fd, const struct elf_layout *elf, struct pager *pager);
/** Copy the start of a function. @return its size, or 0. */
size_t go_file_code(int fd, const struct elf_layout *elf, const struct go_function *function,
		    uint8_t code[GO_MAX_CODE]);
