/**
 * @file How a further source takes a sample of the current task:
 *
 *	if (!source_wants_current())
 *		return 0;
 *	if (source_begin(now_ns, value, detail) == SOURCE_TAKEN) {
 *		source_kernel_stack(context);	// if there is one; notes may be added too
 *		source_finish();
 *	}
 *
 * Whatever is dropped on the way is counted here.
 */
#pragma once
#include "bpf/sample.h"

enum source_result {
	SOURCE_TAKEN,
	SOURCE_LEFT_OUT, /* by the rules on labels */
	SOURCE_LOST,
};

/** Whether sampling is on, and the current task is among the targets. */
VERIFIED_ONCE int source_wants_current(void)
{
	return sources_are_on && is_target(current_ids().pid);
}

/**
 * Its rivals are on this CPU, but may stop it at any instruction. Addition is the only atomic
 * operation in 5.10, so two may both give way; they never both win.
 */
VERIFIED_ONCE int claim_scratch(void)
{
	struct scratch_claims *claims = array_at(&scratch_claims, 0);
	/* An interrupt runs as the task that it stopped, and would be given that task's scratch. */
	if (!claims || find_scratch_slot() != SCRATCH_POOL)
		return false;
	for (uint32_t slot = 0; slot < SCRATCH_POOL; slot++) {
		__sync_fetch_and_add(&claims->contenders[slot], 1);
		if (*(volatile uint32_t *)&claims->contenders[slot] == 1) {
			*(volatile uint32_t *)&claims->owners[slot] = scratch_owner();
			return true;
		}
		__sync_fetch_and_add(&claims->contenders[slot], -1);
	}
	return false;
}

/** Give up a sample that has been begun. source_finish() does this itself. */
VERIFIED_ONCE int source_abandon(void)
{
	if (!settings.has_scratch_pool)
		return 0;
	struct scratch_claims *claims = array_at(&scratch_claims, 0);
	uint64_t slot = find_scratch_slot();
	OPAQUE(slot);
	if (claims && slot < SCRATCH_POOL) {
		*(volatile uint32_t *)&claims->owners[slot] = 0;
		__sync_fetch_and_add(&claims->contenders[slot], -1);
	}
	return 0;
}

ABI_INLINE struct cpu_counters *own_counters(void)
{
	return array_at(&counters, bpf_get_smp_processor_id());
}

/** The ring, if it has `sixteenths` free. No further source may crowd out the event's samples. */
ABI_INLINE void *ring_with_room(uint64_t sixteenths)
{
	void *ring = ring_of(bpf_get_smp_processor_id());
	return ring && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) <
				       settings.ring_size / 16 * (16 - sixteenths)
		       ? ring
		       : NULL;
}

/** `value` and `detail` go into the record as they are. @return an enum source_result. */
VERIFIED_ONCE int source_begin(uint64_t now_ns, uint64_t value, uint32_t detail)
{
	struct cpu_counters *count = own_counters();
	if (!count)
		return SOURCE_LOST;
	if (settings.has_scratch_pool && !claim_scratch()) {
		__sync_fetch_and_add(&count->busy, 1);
		return SOURCE_LOST;
	}
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return SOURCE_LOST;
	struct sample_record *sample = &scratch->sample;
	start_record(sample, current_ids(), now_ns, value);
	sample->detail = detail;
	sample->slot = scratch_slot();

	struct ring_targets *targets = ring_targets_of(sample);
	bool is_described = targets && identify_cgroup(sample, targets);
	if (targeting.scope && is_excluded()) {
		source_abandon();
		return SOURCE_LEFT_OUT;
	}
	if (is_described && ring_with_room(4))
		return SOURCE_TAKEN;
	__sync_fetch_and_add(&count->ring_full, 1);
	source_abandon();
	return SOURCE_LOST;
}

ABI_INLINE void source_kernel_stack(void *context)
{
	struct scratch *scratch = scratch_get();
	if (scratch)
		take_kernel_stack(context, scratch);
}

/** @return whether the sample was sent. */
ABI_INLINE int source_finish(void)
{
	struct scratch *scratch = scratch_get();
	struct cpu_counters *count = own_counters();
	bool was_sent = scratch && finish_sample(&scratch->sample);
	if (!was_sent && count)
		__sync_fetch_and_add(&count->ring_full, 1);
	source_abandon();
	return was_sent;
}

/**
 * Send `size` bytes, which begin with `head`, to the source's `hear`. It needs no scratch. Set
 * `time_ns`, by which it is merged with samples. @return false if the ring is full; not counted.
 */
ABI_INLINE bool source_tell(struct sample_record *head, uint64_t size)
{
	head->source = settings.source;
	head->flags = SAMPLE_MESSAGE;
	void *ring = ring_with_room(2);
	if (!ring)
		return false;
	bool wake = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > settings.ring_size / 4;
	return ring_output(ring, head, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
