/** @file Put a sample in the ring; on the cold path, with a copy of the stack that is left to walk.
 */
#pragma once
#include "bpf/walk.h"

enum {
	/** With less than this walked, starting again keeps every register known, and costs little.
	 */
	RESUME_AFTER = 32 << 10,
	MAX_STACK_SIZE = 256 << 20,
	/** Large locals leave holes, and each costs a fault to find. */
	MAX_STACK_REACH = 512 << 10,
	/** Where a stack is too large because of one frame, as in rustc, its two ends will do. */
	ROOT_END_COPY = 96 << 10,
	/** Of a coroutine's stack, whose top is unknown, and of one left by a signal handler. */
	BLIND_COPY = 48 << 10,
	SIGHTINGS = 4096,
	/** A young process is seen anew when its code has grown by a step. */
	CODE_STEP_PAGES = 128,
	MAX_CODE_STEPS = 32,
	/** About 17 s, which is sooner than user space closes a file that it has stopped using. */
	SIGHTING_EPOCH_SHIFT = 34,
};

uint32_t sightings[SIGHTINGS];

ABI_INLINE void *ring_of(uint32_t cpu)
{
	return settings.ring_count == 1 ? &first_ring : array_at(&rings, cpu / CPUS_PER_RING);
}

/** Waking costs more than a sample does, so the agent sleeps until there is a batch. */
ABI_INLINE uint64_t wake_flag(const struct scratch *scratch, uint64_t ring_used)
{
	bool wake =
		ring_used > settings.ring_size / 4 || scratch->sample.flags & SAMPLE_FIRST_SIGHT;
	return wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

ABI_INLINE uint64_t sample_size(const struct scratch *scratch)
{
	uint64_t frames = scratch->sample.kernel_frames + scratch->sample.user_frames;
	OPAQUE(frames);
	if (frames > MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
		frames = MAX_KERNEL_FRAMES + MAX_USER_FRAMES;
	return sizeof(scratch->sample) + frames * sizeof(uint64_t);
}

ABI_INLINE bool ring_output(void *ring, void *record, uint64_t size, uint64_t wake)
{
	/* In an NMI the ring's lock is only tried, and another CPU may hold it for a moment. */
#pragma unroll
	for (int attempt = 0; attempt < 4; attempt++)
		if (!bpf_ringbuf_output(ring, record, size, wake))
			return true;
	return false;
}

VERIFIED_ONCE int send_sample(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return false;
	void *ring = ring_of(scratch->sample.cpu);
	if (!ring)
		return false;
	uint64_t wake = wake_flag(scratch, bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA));
	return ring_output(ring, &scratch->sample, sample_size(scratch), wake);
}

/** Note the mount namespace, and whether user space should open this process's files at once. */
VERIFIED_ONCE int note_sighting(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	struct task_struct *task = current_task();
	struct mnt_namespace *mounts = BPF_CORE_READ(task, nsproxy, mnt_ns);
	scratch->cold.mount_namespace = BPF_CORE_READ(mounts, ns.inum);

	uint64_t key = scratch->sample.space_key;
	if (BPF_CORE_READ(task, group_leader, start_time) > host.now_ns) {
		struct inode *program = BPF_CORE_READ(task, mm, exe_file, f_inode);
		key = abi_mix(scratch->sample.time_ns >> SIGHTING_EPOCH_SHIFT,
			      scratch->sample.cgroup_id << 32);
		key = abi_mix(key, BPF_CORE_READ(program, i_ino));
		key = abi_mix(key, BPF_CORE_READ(program, i_generation));
		key = abi_mix(key, BPF_CORE_READ(program, i_sb, s_dev));
		/* A namespace's inode number is used again at once; these are not. */
		if (bpf_core_field_exists(mounts->ns.ns_id))
			key = abi_mix(key, BPF_CORE_READ(mounts, ns.ns_id));
		else if (bpf_core_field_exists(mounts->seq))
			key = abi_mix(key, BPF_CORE_READ(mounts, seq));
	}
	/* The first sample often comes before the loader has mapped the program's runtime. */
	if (scratch->sample.time_ns - BPF_CORE_READ(task, group_leader, start_time) <
	    YOUNG_PROCESS_NS) {
		uint64_t steps = BPF_CORE_READ(task, mm, exec_vm) / CODE_STEP_PAGES;
		key = abi_mix(key, steps < MAX_CODE_STEPS ? steps : MAX_CODE_STEPS);
	}
	uint32_t *seen = &sightings[key % SIGHTINGS];
	if (*seen != key >> 32) {
		*seen = key >> 32;
		scratch->sample.flags |= SAMPLE_FIRST_SIGHT;
	}
	return 0;
}

/** Where readable memory ends, at most BLIND_COPY above `sp`. */
VERIFIED_ONCE uint64_t guess_stack_top(uint64_t sp)
{
	uint64_t top = sp - sp % STACK_PIECE_SIZE + STACK_PIECE_SIZE;
	uint8_t byte;
#pragma nounroll
	for (int i = 1;
	     i < BLIND_COPY / STACK_PIECE_SIZE && !bpf_probe_read_user(&byte, 1, (void *)top); i++)
		top += STACK_PIECE_SIZE;
	return top;
}

/** Both glibc and musl keep a thread's own data just above its stack. */
ABI_INLINE uint64_t nearest_stack_top(const struct scratch *scratch, uint64_t sp,
				      uint64_t thread_pointer)
{
	uint64_t main_top = scratch->cold.state.initial_sp + 16,
		 thread_top = thread_pointer & ~7ULL;
	return main_top - sp < thread_top - sp ? main_top : thread_top;
}

ABI_INLINE struct stack_range signal_stack(void)
{
	struct task_struct *task = current_task();
	uint64_t start = BPF_CORE_READ(task, sas_ss_sp);
	return (struct stack_range){ start, start + BPF_CORE_READ(task, sas_ss_size) };
}

/** Choose the addresses to copy. `top` is 0 unless a runtime knows it. */
VERIFIED_ONCE int plan_stack_copy(uint64_t sp, uint64_t top)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	struct task_struct *task = current_task();
	uint64_t thread_pointer = TASK_THREAD_POINTER(task);
	sp &= ~7ULL;
	top = top & ~7ULL ?: nearest_stack_top(scratch, sp, thread_pointer);

	struct stack_range signal = signal_stack(), other_part = { 0, 0 };
	bool is_in_handler = sp - signal.start < signal.end - signal.start;
	if (is_in_handler) {
		top = signal.end & ~7ULL;
		other_part.end = scratch->sample.pid == scratch->sample.tid
					 ? scratch->cold.state.initial_sp + 16
					 : thread_pointer & ~7ULL;
		other_part.start = other_part.end - BLIND_COPY;
		scratch->sample.flags |= SAMPLE_COPY_CUT;
	}
	if (!other_part.end && top - sp > MAX_STACK_COPY && top - sp <= MAX_STACK_SIZE) {
		other_part = (struct stack_range){ top - ROOT_END_COPY, top };
		top = other_part.start;
		scratch->sample.flags |= SAMPLE_COPY_CUT;
	}
	uint64_t reach = is_in_handler ? BLIND_COPY : MAX_STACK_REACH;
	if (top - sp > reach) {
		top = top - sp > MAX_STACK_SIZE ? guess_stack_top(sp) : sp + reach;
		scratch->sample.flags |= SAMPLE_COPY_CUT;
	}
	/* The leaf end comes last, and gets whatever room is left. */
	scratch->to_copy[0] = other_part;
	scratch->to_copy[1] = (struct stack_range){ sp - ARCH_RED_ZONE, top };
	return 0;
}

/** Take the next piece off the plan, so that it ends at `to_copy[0].start`. @return its size. */
VERIFIED_ONCE uint64_t next_stack_piece(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	struct stack_range *range = scratch->to_copy;
	if (range[0].start == range[0].end) {
		range[0] = range[1];
		range[1].start = range[1].end;
	}
	uint64_t size = STACK_PIECE_SIZE - range->start % STACK_PIECE_SIZE;
	if (size > range->end - range->start)
		size = range->end - range->start;
	range->start += size;
	return size;
}

/** The same, but passing over holes. */
VERIFIED_ONCE uint64_t next_resident_piece(void)
{
	struct scratch *scratch = scratch_get();
#pragma nounroll
	for (int i = 0; scratch && i <= MAX_STACK_REACH / STACK_PIECE_SIZE; i++) {
		uint64_t size = next_stack_piece();
		uint8_t byte;
		if (!size || !bpf_probe_read_user(&byte, 1, (void *)scratch->to_copy[0].start - 1))
			return size;
	}
	return 0;
}

/** The last eighth of the ring is kept for samples without a copy, and one more for small copies.
 */
ABI_INLINE uint8_t *reserve_cold_record(struct scratch *scratch, void *ring, uint64_t capacity)
{
	if (scratch->ring_used + capacity > settings.ring_size / 8 * (capacity < 12 << 10 ? 7 : 6))
		return NULL;
	scratch->wake = wake_flag(scratch, scratch->ring_used + capacity);
	return bpf_ringbuf_reserve(ring, capacity, 0);
}

ABI_INLINE void submit_cold_record(struct scratch *scratch, uint8_t *record, uint64_t head_size)
{
	bpf_probe_read_kernel(record, head_size, &scratch->sample);
	bpf_probe_read_kernel(record + head_size, sizeof(scratch->cold), &scratch->cold);
	bpf_ringbuf_submit(record, scratch->wake);
}

enum copy_result {
	COPY_SENT,
	COPY_NO_ROOM,
	COPY_NEEDS_PIECES
};

enum {
	HEAD_MAX = sizeof(struct sample_record) + MAX_KERNEL_FRAMES * sizeof(uint64_t),
	COLD_OVERHEAD = HEAD_MAX + sizeof(struct cold_context) + sizeof(struct stack_piece),
};

ABI_INLINE enum copy_result send_stack_within(uint64_t room)
{
	struct scratch *scratch = scratch_get();
	void *ring = scratch ? ring_of(scratch->sample.cpu) : NULL;
	if (!ring)
		return COPY_NO_ROOM;
	uint64_t head_size = scratch->copy_offset, start = scratch->to_copy[1].start;
	uint64_t size = scratch->to_copy[1].end - start;
	OPAQUE(size);
	if (head_size > HEAD_MAX || size > room)
		return COPY_NEEDS_PIECES;
	uint8_t *record = reserve_cold_record(scratch, ring, COLD_OVERHEAD + room);
	if (!record)
		return COPY_NO_ROOM;
	struct stack_piece *piece = (void *)(record + head_size + sizeof(scratch->cold));
	*piece = (struct stack_piece){ start, size };
	if (bpf_probe_read_user(piece + 1, size, (void *)start)) {
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
		return COPY_NEEDS_PIECES;
	}
	submit_cold_record(scratch, record, head_size);
	return COPY_SENT;
}

/*
 * A reservation's size must be a constant. Choosing it in a loop is shorter, but a verifier that
 * joins paths then needs six passes over the whole program in place of one.
 */
#define EACH_STACK_KIB(apply) apply(2) apply(8) apply(16) apply(32) apply(64) apply(128) apply(256)
#define DEFINE_SENDER(kib)                                                                         \
	VERIFIED_ONCE int send_stack_within_##kib(void)                                            \
	{                                                                                          \
		return send_stack_within((kib) << 10);                                             \
	}
#define TRY_SENDER(kib)                                                                            \
	if (size <= (kib) << 10)                                                                   \
		return send_stack_within_##kib();
EACH_STACK_KIB(DEFINE_SENDER)

/** Most stacks go straight into the ring in one read. */
VERIFIED_ONCE int send_whole_stack(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch || scratch->to_copy[0].end)
		return COPY_NEEDS_PIECES;
	uint64_t size = scratch->to_copy[1].end - scratch->to_copy[1].start;
	scratch->copy_offset = sample_size(scratch);
	scratch->cold.pieces_size = sizeof(struct stack_piece) + size;
	EACH_STACK_KIB(TRY_SENDER)
	return COPY_NEEDS_PIECES;
}

/** For a stack with holes, one in two parts, or one that BPF has partly walked. */
VERIFIED_ONCE int send_stack_pieces(void)
{
	enum {
		/* Fits the smallest ring for as long as the agent has not been woken. */
		CAPACITY = 248 << 10,
		LAST_START = CAPACITY - sizeof(struct stack_piece) - STACK_PIECE_SIZE,
	};
	struct scratch *scratch = scratch_get();
	void *ring = scratch ? ring_of(scratch->sample.cpu) : NULL;
	uint8_t *record = ring ? reserve_cold_record(scratch, ring, CAPACITY) : NULL;
	if (!record)
		return COPY_NO_ROOM;
	volatile uint64_t *offset = &scratch->copy_offset;
	*offset = sample_size(scratch) + sizeof(scratch->cold);
	scratch->cold.pieces_size = 0;
#pragma nounroll
	for (int i = 0; i < MAX_STACK_PIECES; i++) {
		/* Most verifiers cannot carry a bound on size - 1 over to size. */
		uint64_t last = next_resident_piece() - 1, at = *offset;
		OPAQUE(last);
		if (last >= STACK_PIECE_SIZE || at > LAST_START)
			break;
		uint64_t size = last + 1;
		struct stack_piece *piece = (void *)(record + at);
		*piece = (struct stack_piece){ scratch->to_copy[0].start - size, size };
		if (!bpf_probe_read_user(piece + 1, size, (void *)piece->address))
			*offset += sizeof(*piece) + piece->size;
	}
	if (*offset > LAST_START || next_stack_piece())
		scratch->sample.flags |= SAMPLE_COPY_CUT;
	uint64_t head_size = sample_size(scratch);
	scratch->cold.pieces_size = *offset - head_size - sizeof(scratch->cold);
	submit_cold_record(scratch, record, head_size);
	return COPY_SENT;
}

/** Choose the frame that user space goes on from. @return its SP. */
VERIFIED_ONCE uint64_t begin_cold_sample(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	note_sighting();
	struct unwind_state *state = &scratch->cold.state;
	if (state->sp - state->regs[REG_SP] < RESUME_AFTER) {
		unwind_begin(state);
		scratch->sample.user_frames = 0;
	}
	void *ring = ring_of(scratch->sample.cpu);
	scratch->ring_used = ring ? bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) : 0;
	return state->sp;
}

/** After begin_cold_sample() and plan_stack_copy(). */
VERIFIED_ONCE int send_cold_sample(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return false;
	int result = send_whole_stack();
	if (result == COPY_SENT ||
	    (result == COPY_NEEDS_PIECES && send_stack_pieces() == COPY_SENT))
		return true;
	scratch->sample.end = END_RING_FULL;
	push_user_frame(scratch, unwind_address(&scratch->cold.state));
	return send_sample();
}
