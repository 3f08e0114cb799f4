/** @file The viewer's questions, from a URL's query to the body of the reply. */
#pragma once
#include <stdio.h>

#include "base/error.h"

struct question {
	const char *route; /**< "timeline", "graph" or "download". */
	const char *query; /**< As in the URL. */
	const char *path, *cache_path;
	size_t memory_bytes; /**< That the whole answer may take. */
};

struct answer_head {
	const char *content_type;
	const char *file_name; /**< Or NULL. */
};

/** -EINVAL is the asker's fault, and -ENODATA means that nothing was recorded. */
int answer_print(const struct question *question, struct answer_head *head, FILE *out,
		 struct wick_error *err);
