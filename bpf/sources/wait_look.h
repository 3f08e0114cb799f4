/** @file Go through every thread: follow those that are not yet, and list those still waiting. */
#pragma once
#include "bpf/sources/wait.h"

/* User space sets these before each look. */
volatile uint64_t wait_look_until_ns; /* waits that began later are not listed */
volatile uint64_t wait_listed_cgroup;
volatile uint32_t wait_look_in_full; /* it lacks the stack of a wait that has been listed */

/** Not the scratch, which an interrupt may use meanwhile. There is only one reader. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct blocked_thread));
} wait_listing SEC(".maps");

struct task_iterator {
	struct {
		struct seq_file *file;
	} * meta;
	struct task_struct *task;
};

/** Append the cgroup's name to the path. @return its parent, or 0 at the root. */
VERIFIED_ONCE uint64_t list_cgroup_name(uint64_t address)
{
	struct blocked_thread *listed = array_at(&wait_listing, 0);
	struct cgroup *cgroup = (void *)address;
	if (!listed || !BPF_CORE_READ(cgroup, level))
		return 0;
	listed->path_size = append_cgroup_name(listed->path, listed->path_size, cgroup);
	return (uint64_t)parent_cgroup(cgroup);
}

VERIFIED_ONCE int describe_blocked(uint64_t address)
{
	struct blocked_thread *listed = array_at(&wait_listing, 0);
	if (!listed)
		return 0;
	struct task_struct *task = (void *)address;
	struct sample_record *sample = &listed->sample;
	BPF_CORE_READ_STR_INTO(&sample->thread_name, task, comm);
	sample->end = read_task_context(task, sample, &listed->cold.state);
	listed->cold.mount_namespace = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
	listed->thread_pointer = TASK_THREAD_POINTER(task);

	uint64_t cgroup = find_naming_cgroup(address);
	sample->cgroup_id = cgroup_id_of((void *)cgroup);
	listed->path_size = 0;
	listed->has_path = sample->cgroup_id != wait_listed_cgroup;
	cgroup = listed->has_path ? within_depth(cgroup) : 0;
#pragma nounroll
	for (int i = 0; i < MAX_CGROUP_DEPTH && cgroup; i++)
		cgroup = list_cgroup_name(cgroup);
	return 0;
}

/** The field's width differs between kernels. */
ABI_INLINE bool is_on_cpu(const struct task_struct *task)
{
	uint8_t lowest;
	bpf_core_read(&lowest, sizeof(lowest), &task->on_cpu);
	return lowest;
}

/** If its output does not fit, the kernel runs this again for the same thread. */
SEC("iter/task")
int wait_look(struct task_iterator *context)
{
	struct task_struct *task = context->task;
	struct blocked_thread *listed = array_at(&wait_listing, 0);
	if (!task || !listed || is_on_cpu(task) || !is_followed(task))
		return 0;
	struct wait_thread *thread = thread_of(task);
	if (!thread) {
		follow_thread(task, wait_state_of(task_state(task)), BPF_NOEXIST);
		return 0;
	}
	uint64_t since_ns = *(volatile uint64_t *)&thread->since_ns, until_ns = wait_look_until_ns;
	if (!since_ns || since_ns >= until_ns)
		return 0;

	uint64_t woken_ns = woken_by(thread, since_ns, until_ns);
	uint64_t cpu_ns = task->se.sum_exec_runtime;
	listed->kernel_tid = task->pid;
	listed->note =
		(struct wait_note){ .state = thread->state,
				    .woken_ns = woken_ns,
				    .weights_ns = { woken_ns - since_ns, until_ns - woken_ns },
				    .cpu_delta_ns = cpu_ns - thread->noted_cpu_ns };
	listed->sample = (struct sample_record){
		.time_ns = until_ns,
		.period = since_ns,
		.pid = process_id(task),
		.tid = host.pid_level ? visible_id(task) : listed->kernel_tid,
		.cpu = thread->cpu,
		.source = SOURCE_WAIT,
		.detail = WAIT_GOES_ON,
	};
	listed->is_brief = thread->listed_since_ns == since_ns && !wait_look_in_full;
	uint64_t size = BRIEF_LISTING_SIZE;
	if (!listed->is_brief) {
		listed->sample.kernel_frames = take_task_stack(task, listed->frames);
		describe_blocked(address_of(task));
		size = PATHLESS_LISTING_SIZE + listed->path_size;
	}
	OPAQUE(size);
	if (size > sizeof(*listed) || *(volatile uint64_t *)&thread->since_ns != since_ns ||
	    bpf_seq_write(context->meta->file, listed, size))
		return 0;
	thread->noted_cpu_ns = cpu_ns;
	thread->listed_since_ns = since_ns;
	if (!listed->is_brief)
		wait_listed_cgroup = listed->sample.cgroup_id;
	return 0;
}
