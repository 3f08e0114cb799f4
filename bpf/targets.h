/** @file Which tasks are sampled, and their ids as the agent sees them. */
#pragma once
#include "bpf/cgroups.h"

ABI_INLINE struct upid *upid_at(struct pid *pid, uint64_t level)
{
	return (void *)pid->numbers + level * bpf_core_type_size(struct upid);
}

/** 0 for a task outside the agent's PID namespace. */
ABI_INLINE uint32_t visible_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = upid_at(pid, host.pid_level);
	if (BPF_CORE_READ(pid, level) < host.pid_level ||
	    BPF_CORE_READ(upid, ns) != host.pid_namespace)
		return 0;
	return BPF_CORE_READ(upid, nr);
}

ABI_INLINE bool pid_is_target(uint32_t pid)
{
	const uint64_t *word = array_at(&target_pids, pid / 64);
	return word && *word >> pid % 64 & 1;
}

/** A new process takes its parent's bit, which also clears that of a reused PID. */
SEC("raw_tp/sched_process_fork")
int follow_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *parent = (void *)context->args[0], *child = (void *)context->args[1];
	uint32_t pid = visible_id(child);
	uint64_t *word = array_at(&target_pids, pid / 64);
	if (!pid || !word)
		return 0;
	int64_t wanted = pid_is_target(visible_id(BPF_CORE_READ(parent, group_leader)));
	/* Addition is the only atomic operation in 5.10. */
	__sync_fetch_and_add(word, (uint64_t)(wanted - pid_is_target(pid)) << pid % 64);
	return 0;
}

VERIFIED_ONCE int is_below_target_cgroup(uint64_t start)
{
	struct cgroup *cgroup = (void *)start;
#pragma nounroll
	for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
		if (BPF_CORE_READ(cgroup, kn) == host.target_cgroup)
			return true;
		cgroup = parent_cgroup(cgroup);
	}
	return false;
}

ABI_INLINE bool is_in_target_cgroup(uint64_t task)
{
	return is_below_target_cgroup(cgroup_in_hierarchy(task, host.target_hierarchy));
}

ABI_INLINE bool is_target(uint32_t pid)
{
	if (settings.has_target_pids && !pid_is_target(pid))
		return false;
	return settings.target_cgroup_fd < 0 || is_in_target_cgroup(bpf_get_current_task());
}

/** Whether user space has judged such samples, and found that the rules leave them out. */
VERIFIED_ONCE int is_excluded(void)
{
	struct scratch *scratch = scratch_get();
	struct ring_targets *ring = scratch ? ring_targets_of(&scratch->sample) : NULL;
	if (!ring)
		return false;
	const struct sample_record *sample = &scratch->sample;
	struct task_struct *task = current_task();
	uint32_t scope = targeting.scope;
	union task_name comm = { 0 };
	uint64_t space_key = 0;
	if (scope & SCOPE_PROCESS) {
		struct task_struct *named = sample->pid ? BPF_CORE_READ(task, group_leader) : task;
		BPF_CORE_READ_STR_INTO(&comm.text, named, comm);
		if (sample->pid && BPF_CORE_READ(task, mm))
			space_key = space_key_of(task, sample->pid);
	}
	uint64_t key = verdict_key(targeting.generation, scope, sample, space_key, &comm);
	return ring->excluded[key % EXCLUDED_SLOTS] == key;
}

/** Give the sample its cgroup. @return false if it is to go no further. */
ABI_INLINE bool admit(struct sample_record *sample, struct cpu_counters *count, uint64_t missed_ns)
{
	struct ring_targets *ring = ring_targets_of(sample);
	bool is_described = ring && identify_cgroup(sample, ring);
	if (targeting.scope && is_excluded()) {
		count->period_sum += missed_ns;
		return false;
	}
	if (!is_described)
		count->ring_full++;
	return is_described;
}
