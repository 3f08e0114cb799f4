/** @file Saving a recording: as pprof, or for a viewer if the file's name asks for one. */
#pragma once
#include <wick/pprof.h>

#include "userspace/cli/output_file.h"

/** Write and commit. */
int recording_file_save(struct output_file *file, const struct wick_profile *profile,
			enum wick_compression compression, struct wick_error *err);
