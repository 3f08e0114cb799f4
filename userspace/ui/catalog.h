/** @file The files of a store, and the summaries that are kept of them, an hour to a file. */
#pragma once
#include "userspace/query/query.h"
#include "userspace/ui/summary.h"

#define CATALOG_OTHER_FILES (-1)

struct listed_file {
	const char *name;
	/** From a window's name, and up to the next; exact once its summary has been loaded. */
	struct span span;
	int64_t hour; /**< Of Unix time; CATALOG_OTHER_FILES if the name is not a window's. */
	uint64_t stamp, size; /**< 0 until catalog_stat(), and if it is no regular file. */
};

struct catalog {
	int dir_fd, cache_fd;
	struct strings names;
	VEC(struct listed_file) files; /**< Other files, and then windows by their starts. */
	size_t first_window;
	bool has_failed_to_keep;
};
#define CATALOG_INIT ((struct catalog){ -1, -1 })

/** `path` is a directory or one file. `cache_path` may be unusable, and nothing is then kept. */
int catalog_open(struct catalog *catalog, const char *path, const char *cache_path,
		 struct wick_error *err);
void catalog_drop(struct catalog *catalog);
void catalog_stat(const struct catalog *catalog, struct listed_file *file);
/** `*out` is NULL if the file is no profile. @return 0 or -ENOMEM. */
int catalog_read(const struct catalog *catalog, const struct listed_file *file,
		 struct wick_profile **out);

/** The files of one hour. */
struct file_run {
	struct listed_file *first, *end;
};

struct file_run catalog_hour_of(const struct catalog *catalog, struct listed_file *file);
/**
 * Load the summary of `wanted`, which is part of one hour, and add those of its files that it lacks
 * until `deadline_ns` (CLOCK_MONOTONIC), spread evenly. @return how many are still missing, or
 * -ENOMEM.
 */
ssize_t catalog_summarize(struct catalog *catalog, struct file_run wanted, int64_t deadline_ns,
			  struct summary *out);
/** Delete the summaries of hours that have no window left. */
void catalog_prune(const struct catalog *catalog);
