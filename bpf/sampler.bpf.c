/** @file Take one sample on a perf event. */
#include "bpf/data.h"
#include "bpf/queries.h"
#include "bpf/sample.h"
#include "bpf/sources/sources.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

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

	struct task_ids ids = current_ids();
	if ((!bpf_get_current_pid_tgid() && is_idling(context)) || !is_target(ids.pid) ||
	    lacks_data_address(context)) {
		count->period_sum += missed_ns;
		return 0;
	}

	struct sample_record *sample = &scratch->sample;
	start_record(sample, ids, now_ns, context->sample_period);
	if (!admit(sample, count, missed_ns))
		return 0;
	if ((int64_t)context->regs[REG_PC] < 0)
		take_kernel_stack(context, scratch);
	note_data(context);
	if (!finish_sample(sample))
		count->ring_full++;
	return 0; /* perf itself records nothing */
}
