/** @file Attach programs to kprobes and uprobes, without tracefs. Closing a descriptor detaches. */
#pragma once
#include <pthread.h>

#include "base/error.h"
#include "base/vec.h"

struct bpf_program;
typedef VEC(int) fd_list;

/** Whether this process may make a "kprobe" or "uprobe". Call it first: it also finds out how. */
int links_check(const char *kind, struct wick_error *err);
/** @return a descriptor, or a negative errno. */
int links_attach_kprobe(int program_fd, const char *function);

/** Before loading: make `program` fit for links_attach_uprobes(). */
void links_prepare_uprobe(struct bpf_program *program);

struct uprobe_request {
	int program_fd, file_fd;
	uint32_t pid;
	bool is_return;
	size_t count;
	const uint64_t *offsets, *semaphores;
};

/** Probe one process. Descriptors are appended to `out`, even after a failure. */
int links_attach_uprobes(const struct uprobe_request *request, fd_list *out);

enum {
	CLOSER_THREADS = 16
};

/** Closing a probe waits for the kernel's grace periods, so threads do it side by side. */
struct closer {
	int pipe_fds[2];
	pthread_t threads[CLOSER_THREADS];
	size_t thread_count;
	_Atomic size_t backlog;
};

#define CLOSER_INIT ((struct closer){ .pipe_fds = { -1, -1 } })

/** Close each of `fds` soon, last first, and leave the list empty. */
void closer_take(struct closer *closer, fd_list *fds);
/** Wait until all are closed. */
void closer_drop(struct closer *closer);
