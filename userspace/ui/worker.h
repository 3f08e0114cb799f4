/**
 * @file The process that answers one question, straight to the client's socket, and then ends. So
 * the kernel holds it to its memory and time, and the server holds no profile and shares no heap
 * with it.
 */
#pragma once
#include <sys/types.h>

#include "userspace/ui/answer.h"

#define VIEW_WORKER_COMMAND "view-worker"
#define VIEW_WORKER_SECONDS 300

struct worker_order {
	struct question question;
	int niceness;
	bool takes_gzip, wants_only_head;
};

/**
 * It dies with the calling thread. Status 0 means that it has replied, or that the client has gone;
 * SIGALRM that its time ran out. @return its id, or a negative errno.
 */
pid_t view_worker_start(const struct worker_order *order, int client_fd);
/** @return the exit status. */
int view_worker_main(int argc, char **argv);
