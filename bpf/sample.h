/** @file The steps of a sample of the current task, which every source shares. */
#pragma once
#include "bpf/runtimes/runtimes.h"
#include "bpf/targets.h"

/** A child of vfork wakes its parent before it lets go of their memory, stack included. */
ABI_INLINE bool has_left_stack_to_parent(struct task_struct *task, struct mm_struct *mm)
{
	return BPF_CORE_READ(task, real_parent, mm) == mm && !BPF_CORE_READ(task, vfork_done);
}

/** Read the user registers and the image's identity. @return END_NONE if there is a stack to walk.
 */
ABI_INLINE enum stack_end read_task_context(struct task_struct *task, struct sample_record *sample,
					    struct unwind_state *state)
{
	uint32_t flags = BPF_CORE_READ(task, flags);
	if (flags & PF_KTHREAD)
		return END_KERNEL;
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	if (!mm)
		return flags & PF_EXITING ? END_EXIT : END_KERNEL;
	if (!sample->pid)
		return END_OTHER_PID_NAMESPACE;
	/* exec installs an empty address space, and sets this once the new program is in it. */
	uint64_t end_code = BPF_CORE_READ(mm, end_code);
	if (!end_code)
		return END_EXEC;
	if (sample->kernel_frames && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		sample->flags |= SAMPLE_IN_EXEC;
	if ((flags & PF_EXITING || sample->flags & SAMPLE_IN_EXEC) &&
	    has_left_stack_to_parent(task, mm))
		return flags & PF_EXITING ? END_EXIT : END_EXEC;

	bpf_probe_read_kernel(state->regs, sizeof(state->regs),
			      BPF_CORE_READ(task, stack) + host.user_regs_offset);
	state->knows_go = false;
	unwind_begin(state);
	if (!state->pc && !state->sp) /* io_uring and vhost workers never leave the kernel */
		return END_KERNEL;
	state->initial_sp = BPF_CORE_READ(mm, start_stack);
	sample->layout = image_layout(state->initial_sp, end_code);
	sample->space_key = space_key_of(task, sample->pid);
	return arch_is_32_bit(state->regs) ? END_32_BIT : END_NONE;
}

VERIFIED_ONCE int read_user_context(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return END_BAD_FRAME;
	enum stack_end end =
		read_task_context(current_task(), &scratch->sample, &scratch->cold.state);
	if (end == END_NONE)
		scratch->spans = locate_table(scratch->sample.space_key);
	if (settings.has_uprobes && end == END_NONE)
		leave_uprobe_page();
	if (end == END_32_BIT)
		push_user_frame(scratch, scratch->cold.state.pc);
	return end;
}

/** The current task's ids, as the agent sees them. */
struct task_ids {
	uint32_t pid, tid;
};

ABI_INLINE struct task_ids current_ids(void)
{
	if (host.pid_level) {
		struct task_struct *task = current_task();
		return (struct task_ids){ visible_id(BPF_CORE_READ(task, group_leader)),
					  visible_id(task) };
	}
	uint64_t ids = bpf_get_current_pid_tgid();
	return (struct task_ids){ ids >> 32, ids };
}

ABI_INLINE void start_record(struct sample_record *sample, struct task_ids ids, uint64_t now_ns,
			     uint64_t period)
{
	*sample = (struct sample_record){
		.time_ns = now_ns,
		.period = period,
		.pid = ids.pid,
		.tid = ids.tid,
		.cpu = bpf_get_smp_processor_id(),
		.source = settings.source,
	};
	bpf_get_current_comm(sample->thread_name, sizeof(sample->thread_name));
}

/** `context` is the program's. */
ABI_INLINE void take_kernel_stack(void *context, struct scratch *scratch)
{
	long size =
		bpf_get_stack(context, scratch->frames, MAX_KERNEL_FRAMES * sizeof(uint64_t), 0);
	scratch->sample.kernel_frames = size > 0 ? (uint64_t)size / sizeof(uint64_t) : 0;
}

/** Add the user stack and the runtimes' notes, and send it all. @return false if the ring is full.
 */
ABI_INLINE bool finish_sample(struct sample_record *sample)
{
	sample->end = read_user_context();
	if (sample->end == END_NONE) {
		note_runtimes();
		sample->end = walk_user_stack();
		v8_end();
	}
	if (sample->end == END_COLD) {
		uint64_t sp = begin_cold_sample();
		if (!plan_go_stack_copy())
			plan_stack_copy(sp, 0);
	}
	return (!(sample->flags & SAMPLE_HAS_NOTES) || send_notes()) &&
	       (sample->end == END_COLD ? send_cold_sample() : send_sample());
}
