/** @file The symbolizer's insides, shared by its files. */
#pragma once
#include "base/clock.h"
#include "base/map.h"
#include "base/thread.h"
#include "symbolizer/answers.h"
#include "symbolizer/debuginfod.h"
#include "symbolizer/objects.h"
#include "symbolizer/worker_process.h"

/** A file that addresses were asked for in. */
struct known_file {
	struct answers answers;
	int64_t used_ns, misses_checked_ns;
	uint64_t arrivals_seen;
	struct attempts {
		unsigned failures;
		int64_t not_before_ns;
	} attempts[STAGE_COUNT];
	unsigned lines_may_wait; /**< For so many more calls. */
	unsigned tasks;		 /**< While there are any, the file is not forgotten. */
	bool was_refusal_reported;
	bool is_of_one_root; /**< Only then may a debug file from a target's root answer. */
	int scratch_fd;	     /**< Its inflated sections, or -1. */
	uint64_t scratch_room;

	enum subject subject;
	struct data_objects *objects; /**< Takes the answers, unless the subject is code. */
};

/** Debug data to be read in the background. */
struct task {
	struct task *next;
	struct known_file *file;
	struct symbol_query query; /* a copy that owns its contents, once `is_detached` */
	bool is_detached, is_awaited;
};

struct symbolizer {
	struct symbolizer_config config;
	struct cache_dir cache;
	struct debuginfod *debuginfod;
	_Atomic int64_t symbols_cutoff_ns, lines_cutoff_ns;
	_Atomic bool is_interrupted;

	pthread_mutex_t lock; /* guards all below, and each known file */
	pthread_cond_t task_done;
	struct map files;
	struct task *tasks;
	size_t awaited_tasks;
	pthread_t thread;
	bool has_thread, is_thread_running;
};

/* known_file.c; the caller holds the lock */

/** `*out` is NULL if the query has no usable file. @return 0 or -ENOMEM. */
int known_file_get(struct symbolizer *symbolizer, const struct symbol_query *query,
		   struct known_file **out);
/** Whether known_file_get() will now give each root a file of its own in place of this one. */
static inline bool known_file_has_split(const struct known_file *file)
{
	return file && !file->is_of_one_root && file->answers.file_flags & FILE_DEPENDS_ON_ROOT;
}
/** Load the file's answers, and discard them if they are out of date or have grown too large. */
void known_file_refresh(struct symbolizer *symbolizer, struct known_file *file,
			const struct symbol_query *query, struct pager *pager);
/** Whether the file needs a job of `stage` for the query, and may have one now. */
bool known_file_wants_job(struct known_file *file, enum stage stage,
			  const struct symbol_query *query);
/** Whether the lines that it lacks are worth a job now. Ask once in each call. */
bool known_file_lines_are_due(struct known_file *file, const struct symbol_query *query);
/** After a job: close the file's scratch file, unless there is room to keep it for the next. */
void known_file_keep_scratch(struct symbolizer *symbolizer, struct known_file *file);
/** Forget the least recently used files until the rest fit in `bytes`. */
void known_files_trim(struct symbolizer *symbolizer, size_t bytes);

/* The shares of config.memory_bytes. */
static inline size_t index_budget(const struct symbolizer *symbolizer)
{
	return symbolizer->config.memory_bytes / 4;
}

static inline size_t worker_budget(const struct symbolizer *symbolizer, enum stage stage)
{
	const size_t least = 12 * MIB; /* xz and zstd windows take 8 */
	return MAX(symbolizer->config.memory_bytes / (stage == STAGE_LINES ? 2 : 4), least);
}

/* dispatch.c; without the lock */

/** Have `worker` answer what is not yet known of the query. Failures are logged and remembered. */
void dispatch(struct symbolizer *symbolizer, struct worker_process *worker, enum stage stage,
	      struct known_file *file, const struct symbol_query *query, int64_t deadline_ns);

/* background.c; the caller holds the lock */

/** The query is borrowed until background_release(). */
int background_add(struct symbolizer *symbolizer, struct known_file *file,
		   const struct symbol_query *query);
/** Stop awaiting the tasks. A few go on, and the rest are dropped. */
void background_release(struct symbolizer *symbolizer);
/** Without the lock. */
void background_stop(struct symbolizer *symbolizer);
