/**
 * @file How much reading of CFI and code a process, and its cgroup, may cause. Targets choose their
 * own files, and must not be able to take the agent's time from everyone else.
 */
#pragma once
#include "userspace/process/processes.h"

/** All zeros is a full allowance. Work is counted as in struct binary_view. */
struct allowances {
	struct account {
		int64_t spent, settled_ns;
	} by_process[256], by_cgroup[256];
};

/** What `process` may still spend; 0 while it is in debt. */
uint64_t allowance_left(struct allowances *all, const struct process *process, int64_t now_ns);
/** After a sample, or a conversion. What an ordinary one costs is free. */
void allowance_spend(struct allowances *all, const struct process *process, uint64_t work);
