/** @file Take one sample on a perf event. */
#include "bpf/queries.h"
#include "bpf/runtimes/runtimes.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/** Read the user registers and the image's identity. @return END_NONE if there is a stack to walk.
 */
VERIFIED_ONCE int read_user_context(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return END_BAD_FRAME;
	struct sample_record *sample = &scratch->sample;
	struct unwind_state *state = &scratch->cold.state;
	struct task_struct *task = current_task();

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

	bpf_probe_read_kernel(state->regs, sizeof(state->regs),
			      BPF_CORE_READ(task, stack) + host.user_regs_offset);
	unwind_begin(state);
	if (!state->pc && !state->sp) /* io_uring and vhost workers never leave the kernel */
		return END_KERNEL;
	state->initial_sp = BPF_CORE_READ(mm, start_stack);
	sample->layout = image_layout(state->initial_sp, end_code);
	sample->space_key = space_key_of(task, sample->pid);

	if (arch_is_32_bit(state->regs)) {
		push_user_frame(scratch, state->pc);
		return END_32_BIT;
	}
	return END_NONE;
}

/** Interrupt handlers have a stack of their own; the idle loop runs on the idle task's. */
ABI_INLINE bool is_idling(const struct perf_context *context)
{
	struct task_struct *task = current_task();
	uint64_t stack = (uint64_t)BPF_CORE_READ(task, stack);
	return context->regs[REG_SP] - stack <
	       host.user_regs_offset + bpf_core_type_size(struct pt_regs);
}

/** A timer that fires late, as when a hypervisor stalls the CPU, drops ticks. @return their time.
 */
ABI_INLINE uint64_t note_tick(struct cpu_counters *count, uint64_t now_ns)
{
	uint64_t period_ns = settings.clock_period_ns, due_ns = count->next_tick_ns;
	if (!period_ns)
		return 0;
	if (!due_ns || due_ns > now_ns)
		due_ns = now_ns;
	uint64_t missed_ns = (now_ns - due_ns) / period_ns * period_ns;
	count->next_tick_ns = due_ns + missed_ns + period_ns;
	return missed_ns;
}

SEC("perf_event")
int take_sample(struct perf_context *context)
{
	uint32_t cpu = bpf_get_smp_processor_id();
	struct cpu_counters *count = array_at(&counters, cpu);
	struct scratch *scratch = scratch_get();
	if (!count || !scratch)
		return 0;
	uint64_t now_ns = bpf_ktime_get_ns(), missed_ns = note_tick(count, now_ns);
	count->period_sum += context->sample_period;

	uint64_t ids = bpf_get_current_pid_tgid();
	uint32_t pid = ids >> 32, tid = ids;
	if (host.pid_level) {
		struct task_struct *task = current_task();
		pid = visible_id(BPF_CORE_READ(task, group_leader));
		tid = visible_id(task);
	}
	if ((!ids && is_idling(context)) || !is_target(pid)) {
		count->period_sum += missed_ns;
		return 0;
	}

	struct sample_record *sample = &scratch->sample;
	*sample = (struct sample_record){
		.time_ns = now_ns,
		.period = context->sample_period,
		.pid = pid,
		.tid = tid,
		.cpu = cpu,
	};
	bpf_get_current_comm(sample->thread_name, sizeof(sample->thread_name));
	if (!admit(sample, count, missed_ns))
		return 0;
	if ((int64_t)context->regs[REG_PC] < 0) {
		long size = bpf_get_stack(context, scratch->frames,
					  MAX_KERNEL_FRAMES * sizeof(uint64_t), 0);
		sample->kernel_frames = size > 0 ? (uint64_t)size / sizeof(uint64_t) : 0;
	}

	sample->end = read_user_context();
	if (sample->end == END_NONE) {
		note_runtimes();
		sample->end = walk_user_stack();
	}
	if ((sample->flags & SAMPLE_HAS_NOTES && !send_notes()) ||
	    !(sample->end == END_COLD ? send_cold_sample() : send_sample()))
		count->ring_full++;
	return 0; /* perf itself records nothing */
}
