/** @file The program or library that feedback is for. */
#pragma once
#include "symbolizer/symbolizer.h"
#include "userspace/process/elf_layout.h"
#include "userspace/profile/model.h"

struct program {
	const char *path; /**< As it was typed. */
	char *real_path;
	int fd;
	struct elf_layout elf;
	struct symbolizer *symbolizer; /**< Borrowed. */
};

#define PROGRAM_INIT ((struct program){ .fd = -1 })

/** It must have a build id. Drop `program` even after a failure. */
int program_open(struct program *program, const char *path, struct symbolizer *symbolizer,
		 struct wick_error *err);
void program_drop(struct program *program);
/** A query without addresses. */
struct symbol_query program_query(const struct program *program);
/** Whether a mapping of `profile`, or 0, is of this very build. */
bool program_has_mapping(const struct program *program, const struct wick_profile *profile,
			 wick_id mapping);
/** Whether `profile` has a file of the program's name, but of another build. */
bool program_has_other_build(const struct program *program, const struct wick_profile *profile);
/** Say that no sample was of the program. @return -ENODATA. */
int program_not_sampled(const struct program *program, bool saw_other_build,
			struct wick_error *err);
