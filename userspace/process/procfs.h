/** @file What /proc says about a process now. It serves those whose records wick has not seen. */
#pragma once
#include <sys/types.h>

#include "base/vec.h"
#include "userspace/process/mapping.h"

struct proc_path {
	char text[96];
};

struct proc_path proc_path(uint32_t pid, const char *fmt, ...) PRINTF_LIKE(2, 3);

struct proc_stat {
	char comm[16];
	uint32_t parent;
	uint64_t start_ticks; /* since boot */
	uint64_t start_code, end_code, start_stack;
	uint64_t faults; /* with those of the children that it has waited for */
};

/** A mapping as the kernel describes it, in /proc or in a record. */
struct kernel_mapping {
	uint64_t start, end, offset;
	struct file_key key;
	bool is_code;
	const char *path; /* borrowed */
	bool is_inaccessible;
};

bool proc_stat_parse(const char *text, struct proc_stat *out);
bool proc_stat_read(uint32_t pid, struct proc_stat *out);
/** The page faults of all the threads of `pid`, which may be a zombie; or 0. */
uint64_t proc_fault_count(uint32_t pid);
bool proc_maps_parse(const char *line, struct kernel_mapping *out);
/** Call `visit` for each mapping, lowest first, until it returns other than 0. @return that. */
int proc_maps_read(uint32_t pid, int (*visit)(const struct kernel_mapping *mapping, void *context),
		   void *context);

enum {
	MAX_PID = 4 << 20
};
typedef VEC(uint32_t) pid_list;
/** Append every process that descends from one in `pids`. @return 0 or a negative errno. */
int proc_add_descendants(pid_list *pids);
