/**
 * @file Time off the CPU. A switch only notes the time. A wait's length is known when its thread
 * comes back, but the scheduler's tracepoint then still runs in the thread before. So for the few
 * waits that are chosen, the CPU interrupts itself, and that arrives in the right thread before it
 * has left the scheduler: its stack is as it was all along.
 */
#pragma once
#include "abi/waits.h"
#include "bpf/sources/source.h"

enum {
	LOTTERY_BITS = 30,
	EARLY_BURST = 16,
};

/** Waits this long are all kept, and shorter ones sampled once in this much. User space sets it. */
volatile uint64_t wait_period_ns;
volatile uint32_t wait_lacks_bell; /* one more than a CPU that has come online, or 0 */
uint64_t wait_untracked;	   /* waits of threads that the table had no room for */

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct wait_thread));
} wait_threads SEC(".maps");

/** Writing to one of these makes its CPU interrupt itself, to wake a reader that there is not. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(uint32_t));
} wait_bells SEC(".maps");

/** The wait for which a CPU has interrupted itself. */
struct chosen_wait {
	uint32_t tid, frame_count; /* `tid` is 0 if there is none */
	uint64_t since_ns, until_ns, user_pc, user_sp;
	struct wait_note note;
	uint64_t frames[MAX_KERNEL_FRAMES];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct chosen_wait));
} wait_chosen SEC(".maps");

/** The verifier knows what a traced pointer is, and so keeps it from global functions. */
ABI_INLINE uint64_t address_of(const struct task_struct *task)
{
	uint64_t address;
	bpf_probe_read_kernel(&address, sizeof(address), &task);
	return address;
}

ABI_INLINE uint32_t task_state(const struct task_struct *task)
{
	return bpf_core_field_exists(task->__state) ? task->__state : task->state;
}

ABI_INLINE enum wait_state wait_state_of(uint32_t state)
{
	if (!state)
		return WAIT_RUNNABLE;
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ? WAIT_IO
										      : WAIT_SLEEP;
}

ABI_INLINE uint64_t user_register(uint64_t task, uint32_t position)
{
	uint64_t *regs = BPF_CORE_READ((struct task_struct *)task, stack) + host.user_regs_offset;
	uint64_t value;
	bpf_probe_read_kernel(&value, sizeof(value), &regs[position]);
	return value;
}

/** Its kernel stack, without the scheduler's own frames. @return how many there are. */
ABI_INLINE uint64_t take_task_stack(struct task_struct *task, uint64_t *frames)
{
	long size = bpf_get_task_stack(task, frames, MAX_KERNEL_FRAMES * sizeof(*frames), 0);
	return size > 0 ? (uint64_t)size / sizeof(*frames) : 0;
}

ABI_INLINE struct wait_thread *thread_of(const struct task_struct *task)
{
	uint32_t tid = task->pid;
	return tid ? bpf_map_lookup_elem(&wait_threads, &tid) : NULL;
}

ABI_INLINE uint32_t process_id(struct task_struct *task)
{
	return host.pid_level ? visible_id(task->group_leader) : (uint32_t)task->tgid;
}

/** Kernel threads are left out: they wait only for work. */
ABI_INLINE bool is_followed(struct task_struct *task)
{
	if (task->flags & (PF_KTHREAD | PF_EXITING))
		return false;
	uint32_t pid = process_id(task);
	return pid && (!settings.has_target_pids || pid_is_target(pid)) &&
	       (settings.target_cgroup_fd < 0 || is_in_target_cgroup(address_of(task)));
}

ABI_INLINE void draw_lot(struct wait_lottery *lottery)
{
	uint32_t lot = bpf_get_prandom_u32() >> (32 - LOTTERY_BITS);
	*lottery = (struct wait_lottery){ lottery->after_sample + lot, (1 << LOTTERY_BITS) - lot };
}

ABI_INLINE void begin_wait(struct wait_thread *thread, enum wait_state state, uint64_t now_ns)
{
	thread->woken_ns = state == WAIT_RUNNABLE ? now_ns : 0;
	thread->state = state;
	thread->cpu = bpf_get_smp_processor_id();
	*(volatile uint64_t *)&thread->since_ns = now_ns;
}

ABI_INLINE void follow_thread(struct task_struct *task, enum wait_state state, uint64_t flags)
{
	struct wait_thread thread = { .noted_cpu_ns = task->se.sum_exec_runtime };
	draw_lot(&thread.lotteries[PART_BLOCKED]);
	draw_lot(&thread.lotteries[PART_RUNNABLE]);
	begin_wait(&thread, state, bpf_ktime_get_ns());
	uint32_t tid = task->pid;
	if (bpf_map_update_elem(&wait_threads, &tid, &thread, flags) && !thread_of(task))
		__sync_fetch_and_add(&wait_untracked, 1);
}

/**
 * Each period's worth of a thread's short waits has one sample, at a random point. So totals are
 * right to within a period, and no rhythm in the program can favour one wait over another.
 */
ABI_INLINE uint64_t weigh(struct wait_lottery *lottery, uint64_t length_ns, uint64_t period_ns)
{
	if (length_ns >= period_ns)
		return length_ns;
	uint32_t step = (length_ns << LOTTERY_BITS) / period_ns;
	uint64_t weight_ns = 0;
	for (int i = 0; i < 2 && step > lottery->until_sample; i++) {
		step -= lottery->until_sample;
		weight_ns += period_ns;
		draw_lot(lottery);
	}
	lottery->until_sample -= step;
	return weight_ns;
}

ABI_INLINE uint64_t woken_by(const struct wait_thread *thread, uint64_t since_ns, uint64_t now_ns)
{
	uint64_t woken_ns = thread->woken_ns;
	return !woken_ns || woken_ns > now_ns ? now_ns : woken_ns < since_ns ? since_ns : woken_ns;
}

ABI_INLINE void count_missed_wait(void)
{
	struct cpu_counters *count = own_counters();
	if (count)
		count->busy++;
}

ABI_INLINE void end_wait(void *context, struct task_struct *task, struct wait_thread *thread,
			 uint64_t now_ns)
{
	uint64_t since_ns = thread->since_ns, period_ns = wait_period_ns;
	thread->since_ns = 0;
	if (!since_ns || now_ns <= since_ns)
		return;
	uint64_t woken_ns = woken_by(thread, since_ns, now_ns);
	uint64_t blocked_ns =
		weigh(&thread->lotteries[PART_BLOCKED], woken_ns - since_ns, period_ns);
	uint64_t runnable_ns =
		weigh(&thread->lotteries[PART_RUNNABLE], now_ns - woken_ns, period_ns);
	struct chosen_wait *chosen = blocked_ns | runnable_ns ? array_at(&wait_chosen, 0) : NULL;
	if (!chosen)
		return;

	if (chosen->tid)
		count_missed_wait();
	uint64_t cpu_ns = task->se.sum_exec_runtime, address = address_of(task);
	chosen->note = (struct wait_note){ .state = thread->state,
					   .woken_ns = woken_ns,
					   .weights_ns = { blocked_ns, runnable_ns },
					   .cpu_delta_ns = cpu_ns - thread->noted_cpu_ns };
	thread->noted_cpu_ns = cpu_ns;
	chosen->since_ns = since_ns;
	chosen->until_ns = now_ns;
	chosen->user_pc = user_register(address, REG_PC);
	chosen->user_sp = user_register(address, REG_SP);
	chosen->frame_count = take_task_stack(task, chosen->frames);
	chosen->tid = task->pid;
	if (bpf_perf_event_output(context, &wait_bells, BPF_F_CURRENT_CPU, &chosen->tid,
				  sizeof(chosen->tid))) {
		chosen->tid = 0;
		count_missed_wait();
		wait_lacks_bell = bpf_get_smp_processor_id() + 1;
	}
}

/**
 * An interpreter's frames and a thread's span can only be read from inside the thread. So that a
 * wait has them before it ends, such threads are also sampled as they block, if they seldom do.
 */
ABI_INLINE void sample_early(struct task_struct *task, struct wait_thread *thread, uint64_t now_ns)
{
	uint64_t period_ns = wait_period_ns, full_ns = now_ns - EARLY_BURST * period_ns;
	if (now_ns < thread->early_due_ns)
		return;
	thread->early_due_ns =
		((int64_t)(thread->early_due_ns - full_ns) > 0 ? thread->early_due_ns : full_ns) +
		period_ns;
	if (!briefed_kinds(space_key_of(current_task(), process_id(task))) ||
	    source_begin(now_ns, now_ns, WAIT_BEGAN) != SOURCE_TAKEN)
		return;
	struct scratch *scratch = scratch_get();
	if (scratch)
		scratch->sample.kernel_frames = take_task_stack(task, scratch->frames);
	source_finish();
}

SEC("tp_btf/sched_switch")
int wait_switch(uint64_t *context)
{
	struct task_struct *leaving = (void *)context[1], *coming = (void *)context[2];
	uint32_t state = (bool)context[0] ? 0 : task_state(leaving); /* preempted */
	struct wait_thread *left = thread_of(leaving);
	uint64_t now_ns = left ? bpf_ktime_get_ns() : 0;
	if (state & TASK_DEAD) {
		uint32_t tid = leaving->pid;
		bpf_map_delete_elem(&wait_threads, &tid);
	} else if (left) {
		begin_wait(left, wait_state_of(state), now_ns);
		if (state)
			sample_early(leaving, left, now_ns);
	} else if (is_followed(leaving)) {
		follow_thread(leaving, wait_state_of(state), BPF_ANY);
	}
	struct wait_thread *back = thread_of(coming);
	if (back)
		end_wait(context, coming, back, now_ns ?: bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_wakeup")
int wait_wake(uint64_t *context)
{
	struct wait_thread *thread = thread_of((void *)context[0]);
	if (thread && !thread->woken_ns)
		thread->woken_ns = bpf_ktime_get_ns();
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int wait_wake_new(uint64_t *context)
{
	struct task_struct *task = (void *)context[0];
	if (is_followed(task))
		follow_thread(task, WAIT_RUNNABLE, BPF_ANY);
	return 0;
}

SEC("raw_tp/" SELF_INTERRUPT_TRACEPOINT)
int wait_resume(void *context)
{
	struct chosen_wait *chosen = array_at(&wait_chosen, 0);
	if (!chosen || !chosen->tid)
		return 0;
	uint64_t task = bpf_get_current_task();
	bool is_in_time = chosen->tid == (uint32_t)bpf_get_current_pid_tgid() &&
			  chosen->user_pc == user_register(task, REG_PC) &&
			  chosen->user_sp == user_register(task, REG_SP);
	chosen->tid = 0;
	if (!is_in_time) {
		count_missed_wait();
		return 0;
	}
	if (!is_target(current_ids().pid) ||
	    source_begin(chosen->until_ns, chosen->since_ns, WAIT_ENDED) != SOURCE_TAKEN)
		return 0;
	struct scratch *scratch = scratch_get();
	struct wait_note *note = note_begin();
	uint64_t size = chosen->frame_count * sizeof(*chosen->frames);
	OPAQUE(size);
	if (scratch && note && size <= sizeof(chosen->frames)) {
		bpf_probe_read_kernel(scratch->frames, size, chosen->frames);
		scratch->sample.kernel_frames = size / sizeof(uint64_t);
		*note = chosen->note;
		note_end(NOTE_WAIT, sizeof(*note));
	}
	source_finish();
	return 0;
}
