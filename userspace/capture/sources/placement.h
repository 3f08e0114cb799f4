/** @file Place a source's uprobes in the files of one process. */
#pragma once
#include "userspace/capture/sources/links.h"
#include "userspace/capture/sources/source.h"
#include "userspace/process/elf_sites.h"

enum {
	MAX_HOOKS = 16
};

struct site {
	uint64_t offset, semaphore;
	uint32_t hook;
};

typedef VEC(struct site) site_list;

struct probed_file {
	int fd;
	const struct elf_layout *elf;
	const char *path;
};

struct probed_process {
	uint32_t pid;
	int pid_fd;
	bool is_go;	/* and so has no return probes */
	bool is_paused; /* and so has no probes */
	bool has_returns, has_new_code, is_listed, has_run_program;
	struct map seen_files, placed_sites, given_up_files;
	fd_list links;
	int64_t reviewed_ns; /* for the source; it starts as 0 */
};

/** Its functions run in the tracker's thread. */
struct probe_plan {
	const char *option; /* for messages */
	void *context;
	/** In each file they are attached in this order, and removed in the other. */
	struct hook {
		int program_fd;
		bool is_return;
	} hooks[MAX_HOOKS];
	bool needs_earlier_hooks; /* so a file gets no more once one has failed */
	/** Files to probe before a process maps them, so that no hit is missed. NULL ends them. */
	const char *paths[MAX_HOOKS + 1];

	/** Called once for each file. A site may be listed twice. */
	int (*list_sites)(void *context, const struct probed_file *file, site_list *out);
	/** May be NULL. Called each second and after any news. @return whether to probe it now. */
	bool (*review)(void *context, struct probed_process *process);
	void (*forget)(void *context, const struct probed_process *process);
};

struct placer {
	const struct probe_plan *plan;
	const struct source_config *config;
	int on_library_fd;
	struct map files; /* what is known of each, by its identity and path */
	struct closer closer;
	int last_failure;
};

/** Probe what it has mapped since the last call. A failure is logged, and the rest go on. */
void placer_update(struct placer *placer, struct probed_process *process);
/** Take its probes out. */
void placer_clear(struct placer *placer, struct probed_process *process);
void placer_drop(struct placer *placer);

/** A path as a process would find it; a relative one as wick does. @return a descriptor. */
int placer_open_path(uint32_t pid, const char *path);
