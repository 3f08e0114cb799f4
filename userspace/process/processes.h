/**
 * @file Processes and their mappings. The caller applies the kernel's records and looks samples up
 * in the order of their times, so the table is always as the host was at the current sample.
 */
#pragma once
#include "abi/records.h"
#include "userspace/process/address_space.h"
#include "userspace/process/files.h"

struct process {
	struct witness witness;
	char comm[THREAD_NAME_SIZE];
	struct address_space *space; /* NULL until it is known */
	uint64_t serial;	     /* changes with its labels */
	uint64_t space_key;	     /* BPF's name for it, or 0 before its first sample */
	uint64_t cgroup_id;	     /* at its last sample */
	uint32_t donor;		     /* while `space` is NULL: an ancestor with the same mappings */
	bool is_doubted;	     /* records may have been lost since `space` was built */
	int64_t started_ns, exited_ns; /* or 0 */
	int64_t active_ns;
	int64_t loaded_ns, load_due_ns; /* when /proc was last read, and may be next */

	/** What BPF has been given. */
	struct publication {
		uint64_t position, generation;
		uint64_t space_serial;
		int64_t written_ns;
		bool is_urgent;	   /* its stacks are too large for the cold path */
		bool is_inspected; /* for runtimes, since it was written */
	} published;
};

struct processes {
	struct map by_pid;
	struct files files;
	bool keeps_data; /* mappings that are not code, too */
	uint64_t last_serial;
	int64_t doubt_until_ns;
	/** Or NULL. Called before a process is forgotten. */
	void (*on_forget)(void *context, const struct process *process);
	void *forget_context;
	size_t byte_limit; /* of the last processes_expire(), or 0 */
	size_t bytes;	   /* exact after processes_expire(), and then only growing */
};

void processes_init(struct processes *table, size_t descriptors);
void processes_drop(struct processes *table);

/* The kernel's records. Without memory, a process is forgotten and later read from /proc. */
void processes_fork(struct processes *table, uint32_t parent_pid, uint32_t pid, int64_t time_ns);
void processes_exec(struct processes *table, uint32_t pid, const char *comm, int64_t time_ns);
void processes_rename(struct processes *table, uint32_t pid, const char *comm);
void processes_map(struct processes *table, uint32_t pid, const struct kernel_mapping *mapping,
		   int64_t time_ns);
void processes_exit(struct processes *table, uint32_t pid, int64_t time_ns);
/** Records between now and `until_ns` may be missing: trust only /proc for what came before that.
 */
void processes_doubt(struct processes *table, int64_t until_ns);

/** Read a process that is older than wick from /proc now, as it may end with its first sample. */
void processes_preload(struct processes *table, uint32_t pid, int64_t now_ns);
/** The process of `sample`, with its mappings if they can be had; NULL without memory. */
struct process *processes_of_sample(struct processes *table, const struct sample_record *sample);
enum {
	PROCESSES_PREFETCH_BATCH = 16
};
/** On a large host each sample's process is out of cache. Fetch those of a batch side by side. */
void processes_prefetch(const struct processes *table, const struct sample_record *const *samples,
			size_t count);
/** Open files of `process` that may be out of reach once it has gone. */
void processes_secure_files(struct processes *table, struct process *process);
/** Forget processes that have ended, and the longest idle ones until `byte_limit` is met. */
void processes_expire(struct processes *table, size_t byte_limit);

static inline struct process *processes_find(const struct processes *table, uint32_t pid)
{
	return map_get_pointer(&table->by_pid, pid);
}

/** Its mappings, if they can be trusted. */
static inline struct address_space *process_space(const struct process *process)
{
	return process->is_doubted ? NULL : process->space;
}

/** The mapping of the main program, or NULL. */
static inline struct mapping *process_program(const struct process *process)
{
	const struct address_space *space = process_space(process);
	return space ? address_space_find(space, space->program_address) : NULL;
}

static inline size_t processes_bytes(const struct processes *table)
{
	return table->bytes + table->files.bytes + map_bytes(&table->by_pid);
}
