/** @file Note the function of each V8 frame that the native walk passes. */
#pragma once
#include "abi/runtimes/v8_stack.h"
#include "bpf/runtimes/briefings.h"

enum {
	V8_SIGHTINGS = 2048,
	/** The agent is woken at most this often in a process's life so far. */
	V8_WAKES_PER_AGE = 32,
};

uint32_t v8_sightings[V8_SIGHTINGS];
uint64_t v8_woken_ns;

/** Before the walk. */
VERIFIED_ONCE int v8_begin(uint64_t subject)
{
	struct scratch *scratch = scratch_get();
	const struct v8_briefing *briefing = scratch ? briefing_of(subject, RUNTIME_V8) : NULL;
	if (!briefing)
		return 0;
	struct task_struct *task = current_task();
	uint64_t now_ns = scratch->sample.time_ns;
	uint64_t pause_ns =
		(now_ns - BPF_CORE_READ(task, group_leader, start_time)) / V8_WAKES_PER_AGE;
	scratch->v8 = (struct v8_walk){
		*briefing,
		.is_on = true,
		.may_wake = pause_ns < 1000000000 && now_ns - v8_woken_ns > pause_ns,
	};
	return 0;
}

/** Names are in the heap, and a young process may be gone by the next drain. */
VERIFIED_ONCE int v8_note_sighting(uint64_t address)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	/* Finely, since a function's optimised code may lie just after its baseline code. */
	uint64_t key = abi_mix(scratch->sample.space_key ^ scratch->v8.shared, address >> 7);
	uint32_t *seen = &v8_sightings[key % V8_SIGHTINGS];
	if (*seen != key >> 32) {
		*seen = key >> 32;
		scratch->sample.flags |= SAMPLE_FIRST_SIGHT;
		v8_woken_ns = scratch->sample.time_ns;
	}
	return 0;
}

/** Leaves `shared` 0 if it is no closure. */
VERIFIED_ONCE int v8_identify(uint64_t function)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	struct v8_walk *walk = &scratch->v8;
	struct v8_shared_tail tail;
	uint64_t shared, script_id;
	walk->function = function;
	walk->shared = 0;
	bpf_probe_read_user(&shared, sizeof(shared),
			    (void *)function + walk->briefing.function_shared);
	if (!v8_is_pointer(shared))
		return 0;
	bpf_probe_read_user(&tail, sizeof(tail), (void *)shared + walk->briefing.shared_script);
	if (!v8_is_pointer(tail.script))
		return 0;
	bpf_probe_read_user(&script_id, sizeof(script_id),
			    (void *)tail.script + walk->briefing.script_id);
	walk->shared = shared;
	walk->stamp = v8_stamp(&tail, script_id);
	return 0;
}

VERIFIED_ONCE int v8_note_frame(uint32_t kind, uint64_t address, uint64_t fp, uint64_t sp)
{
	struct scratch *scratch = scratch_get();
	struct v8_frame *frame = note_begin();
	if (!scratch || !frame)
		return 0;
	uint64_t function = v8_read_frame(&scratch->stack, fp, sp, frame);
	if (!function)
		return 0;
	if (function != scratch->v8.function)
		v8_identify(function);
	if (!scratch->v8.shared)
		return 0;
	if (scratch->v8.may_wake)
		v8_note_sighting(address ?: scratch->cold.state.pc); /* a guess has none */
	frame->address = address;
	frame->shared = scratch->v8.shared;
	frame->stamp = scratch->v8.stamp;
	return note_end(kind, sizeof(*frame));
}

VERIFIED_ONCE int v8_note_top(void)
{
	struct scratch *scratch = scratch_get();
	struct v8_top *top = note_begin();
	if (!scratch || !top)
		return 0;
	scratch->v8.has_top = true;
	v8_start_top(&scratch->cold.state, &scratch->v8.briefing, top);
	top->words[0] &= settings.code_mask;
	bpf_probe_read_user(&top->words[1], V8_TOP_WORDS * sizeof(uint64_t),
			    (void *)scratch->cold.state.sp);
	return note_end(NOTE_V8_TOP, sizeof(*top));
}

ABI_INLINE int v8_note_walked(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	if (!scratch->v8.has_top)
		v8_note_top();
	const struct unwind_state *state = &scratch->cold.state;
	return v8_note_frame(NOTE_V8_FRAME, unwind_address(state), state->fp, state->sp);
}

VERIFIED_ONCE int v8_guess_frame(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return false;
	uint64_t fp = scratch->v8.guessed_fp, next;
	if (fp - scratch->cold.state.sp > MAX_STACK_SIZE)
		return false;
	v8_note_frame(NOTE_V8_GUESS, 0, fp, scratch->cold.state.sp);
	if (!stack_memory_read(&scratch->stack, fp, &next))
		return false;
	scratch->v8.guessed_fp = next;
	return next > fp;
}

VERIFIED_ONCE int v8_guess_batch(void)
{
#pragma nounroll
	for (int i = 0; i < FRAMES_PER_BATCH; i++)
		if (!v8_guess_frame())
			return false;
	return true;
}

/** After the walk. Node's own C++ keeps frame pointers, so they mostly reach every frame left. */
VERIFIED_ONCE int v8_end(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch || !scratch->v8.is_on)
		return 0;
	scratch->v8.is_on = false;
	if (scratch->sample.end != END_COLD)
		return 0;
	scratch->stack.size = 0;
	scratch->v8.guessed_fp = scratch->cold.state.fp;
#pragma nounroll
	for (int i = 0; i < MAX_USER_FRAMES / FRAMES_PER_BATCH && v8_guess_batch(); i++)
		;
	return 0;
}
