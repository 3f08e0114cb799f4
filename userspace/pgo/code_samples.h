/** @file Where one program spent its time, gathered from any number of profiles. */
#pragma once
#include <stdio.h>

#include "userspace/pgo/program.h"

/** Set `program`, and leave the rest zero. */
struct code_samples {
	const struct program *program;
	/** Leave out time in the kernel and in libraries, which else counts for their caller. */
	bool wants_own_code;

	/** Stacks of the program's frames alone, without labels, times or names. */
	struct wick_profile *profile;
	int64_t count;
	bool saw_other_build, saw_other_event;
};

/** A visitor for a query: add a file's samples to those at `context`. */
int code_samples_add(struct wick_profile *from, void *context, struct wick_error *err);
/** Fail, and say why, if there are none. */
int code_samples_check(const struct code_samples *samples, struct wick_error *err);
void code_samples_drop(struct code_samples *samples);

/** Write pprof for `go build -pgo`. */
int go_profile_write(struct code_samples *samples, int fd, struct wick_error *err);
/** Write LLVM's text sample profile. I/O errors stay in `out`. @return how many functions. */
int llvm_sample_write(const struct code_samples *samples, FILE *out, struct wick_error *err);
