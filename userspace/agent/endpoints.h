/** @file What the agent serves under --listen. */
#pragma once
#include "userspace/agent/metrics.h"
#include "userspace/agent/taps.h"
#include "userspace/ui/viewer.h"

struct endpoints {
	/* Borrowed, and set by the caller. */
	struct retention *retention;
	struct exporters *exporters;
	const char *store_path;

	/* For the recorder's plan. */
	struct status_board board;
	struct taps taps;

	struct http_server *server;
	struct viewer *viewer;
	char *summaries_path;
	int64_t started_unix_ns;
	struct event *taps_finished;
	/** By the index of the tap. */
	struct waiter {
		struct endpoints *endpoints;
		struct evhttp_request *request; /* or NULL */
		struct event *departure;
	} waiters[MAX_TAPS];
};
#define ENDPOINTS_INIT                                                                             \
	((struct endpoints){ .board.lock = PTHREAD_MUTEX_INITIALIZER, .taps = TAPS_INIT })

/** Borrows `listen_fd`. */
int endpoints_start(struct endpoints *endpoints, int listen_fd, const struct token *token,
		    struct wick_error *err);
void endpoints_drop(struct endpoints *endpoints);
