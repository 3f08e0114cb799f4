/** @file The job on data: variables from a symbol table, and the string literals between them. */
#pragma once
#include "symbolizer/worker/job.h"

/** Any file may be NULL. `dwarf` is one of the other two. */
int objects_send(struct job *job, const struct elf_file *program, const struct elf_file *debug,
		 const struct elf_file *dwarf);
