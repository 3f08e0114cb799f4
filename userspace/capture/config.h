/** @file What to sample, and how much memory each part of the capture may use for it. */
#pragma once
#include "userspace/capture/event.h"
#include "userspace/capture/sources/config.h"
#include "userspace/labels/config.h"
#include "userspace/process/procfs.h"

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

struct capture_config {
	struct event event;
	int64_t frequency_hz;
	pid_list pids;			/* with their descendants; empty for all processes */
	const uint64_t *inherited_pids; /* or NULL; capture_target_pids() of the same `pids` */
	const char *cgroup_path;
	struct label_config labels;
	struct source_config sources;
	const char *btf_path;
	bool allow_unsafe_kernel;
	bool keeps_runtime_glue;
	bool reads_traces;
	size_t memory_bytes; /* or 0 for budget_default_limit() */
};

/** Shares of the memory limit, in bytes, and of the limit on descriptors. */
struct budget {
	size_t ring, side_band; /* for each ring and each CPU */
	size_t table_cells;
	size_t in_kernel; /* all of the above, and BPF's scratch */
	size_t processes, rules, labels, runtimes;
	size_t sources;	   /* what is asked for beside the event; it adds to the default limit */
	size_t curl;	   /* 0 without the API watch; exporters use the same copy */
	size_t window;	   /* one closes early at this size, and stops growing at twice that */
	size_t symbolizer; /* whatever is left */
	size_t descriptors;
};

/** With less than this left for it, the symbolizer cannot read even a symbol table. */
#define LEAST_FOR_SYMBOLIZER (8 * MIB)

size_t budget_default_limit(unsigned cpus);
struct budget budget_plan(const struct capture_config *config, unsigned cpus);
