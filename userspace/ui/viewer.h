/** @file The viewer's routes on an HTTP server. Questions wait in turn for a worker process. */
#pragma once
#include "userspace/http/server.h"

/** A query needs this much for a single window. */
#define VIEWER_LEAST_BYTES (8 * MIB)

struct viewer_config {
	const char *path, *cache_path; /**< Borrowed. The second may be NULL. */
	size_t most_workers;
	int niceness;
};

struct viewer;

/** Before the server starts. NULL without memory. */
struct viewer *viewer_new(struct http_server *server, const struct viewer_config *config);
/** For each worker; from any thread. Until it is set, questions are refused. */
void viewer_set_memory(struct viewer *viewer, size_t bytes);
/** After the server has stopped, and before it is freed. NULL is fine. */
void viewer_free(struct viewer *viewer);
