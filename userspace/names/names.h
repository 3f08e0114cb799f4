/** @file Give a profile's native locations their names, through the symbolizer. */
#pragma once
#include <wick/profile.h>

#include "symbolizer/symbolizer.h"

/** Where to find the file of one mapping. Mappings may share a file, and files a mapping. */
struct mapped_file {
	wick_id mapping;
	int fd;		  /**< Borrowed; -1 if the file is gone. */
	int root_fd;	  /**< Borrowed O_PATH descriptor of the target's root, or AT_FDCWD. */
	const char *path; /**< Inside that root; "[vdso]" for the vDSO. */
};

/**
 * Set the lines of every location in the mappings of `files`, and those mappings' flags. Locations
 * hold ELF virtual addresses. One with no name, not even from before, becomes "libfoo.so+0x1234".
 * symbolizer_resolve() explains `deadline_ns`.
 * @return 0 or -ENOMEM. A file that cannot be read is no error.
 */
int names_fill(struct symbolizer *symbolizer, struct wick_profile *profile,
	       const struct mapped_file *files, size_t file_count, int64_t deadline_ns,
	       struct wick_error *err);

/**
 * The same for a profile that was recorded earlier, perhaps elsewhere. Mappings that have a build
 * id and lack line numbers are looked for by that id, and no deadline applies.
 */
int names_fill_recorded(struct symbolizer *symbolizer, struct wick_profile *profile,
			struct wick_error *err);

/** Whether two files are alike: each container sees an image's file on a device of its own. */
bool names_are_copies(int fd, int other_fd);
