/**
 * @file The overview of a store. A short range is read from the windows, sample by sample; a long
 * one from their summaries, of which those that are missing are made for as long as patience lasts.
 */
#pragma once
#include <stdio.h>

#include "userspace/query/query.h"

struct timeline_query {
	const char *path, *cache_path;
	const char *since, *until; /**< Without them, the store's last day. */
	const char *type;	   /**< NULL for that of the newest window. */
	const char *stack_by;
	struct text_list where;
	size_t most_buckets;
	int64_t patience_ns;
};

/** As JSON, which page/timeline.js reads. -EINVAL is the asker's fault. */
int timeline_print(const struct timeline_query *query, FILE *out, struct wick_error *err);
