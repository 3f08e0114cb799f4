/**
 * @file HotSpot's frames are all in the copy of the stack, but are understood only through the
 * JVM's memory. So note which code was running, and have the agent look while the JVM is there.
 */
#pragma once
#include "abi/runtimes/hotspot.h"
#include "bpf/runtimes/briefings.h"

enum {
	HOTSPOT_LEAST_WAKE_GAP_NS = 20 * 1000 * 1000,
	/** A JVM that exits leaves at most this part of its life unseen by the agent. */
	HOTSPOT_UNSEEN_DIVISOR = 32,
	/** From this age on, the agent's own drains come about as often. */
	HOTSPOT_YOUNG_SECONDS = 20,
};

uint64_t hotspot_woke_ns;

/** One wake-up serves every JVM on the host. */
VERIFIED_ONCE int hotspot_wake_if_young(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	struct task_struct *task = current_task();
	uint64_t now_ns = scratch->sample.time_ns, gap_ns = now_ns - hotspot_woke_ns;
	uint64_t age_ns = now_ns - BPF_CORE_READ(task, group_leader, start_time);
	if (age_ns < HOTSPOT_YOUNG_SECONDS * 1000000000ULL &&
	    (int64_t)gap_ns > HOTSPOT_LEAST_WAKE_GAP_NS &&
	    gap_ns > age_ns / HOTSPOT_UNSEEN_DIVISOR) {
		hotspot_woke_ns = now_ns;
		scratch->sample.flags |= SAMPLE_FIRST_SIGHT;
	}
	return 0;
}

/** @return how many segments lie between the one described at `entry` and its block's first; or -1.
 */
VERIFIED_ONCE int hotspot_segments_back(uint64_t entry)
{
	enum {
		MAX_STEPS = 16 /* of up to 254 segments, each 64 bytes or more */
	};
	int back = 0;
#pragma nounroll
	for (int i = 0; i < MAX_STEPS; i++) {
		uint8_t step;
		if (bpf_probe_read_user(&step, 1, (void *)entry - back) ||
		    step == HOTSPOT_FREE_SEGMENT)
			break;
		if (!step)
			return back;
		back += step;
	}
	return -1;
}

VERIFIED_ONCE int note_hotspot(void)
{
	struct scratch *scratch = scratch_get();
	struct hotspot_note *note = note_begin();
	const struct hotspot_briefing *jvm =
		scratch ? briefing_of(scratch->sample.space_key, RUNTIME_HOTSPOT) : NULL;
	if (!jvm || !note)
		return 0;
	hotspot_wake_if_young();
	note->unloads = 0;
	if (jvm->unloads)
		bpf_probe_read_user(&note->unloads, sizeof(note->unloads), (void *)jvm->unloads);

	uint64_t pc = scratch->cold.state.pc, start = 0, segment_map = 0;
	for (int i = 0; i < HOTSPOT_MAX_HEAPS && !start; i++) {
		if (pc - jvm->heaps[i].start < jvm->heaps[i].size) {
			start = jvm->heaps[i].start;
			segment_map = jvm->heaps[i].segment_map;
		}
	}
	if (!start || bpf_probe_read_user(note->code, sizeof(note->code), (void *)pc))
		return note->unloads &&
		       note_end(NOTE_HOTSPOT, offsetof(struct hotspot_note, block));
	uint64_t segment = (pc - start) >> jvm->segment_shift;
	int back = hotspot_segments_back(segment_map + segment);
	note->block = start + ((segment - back) << jvm->segment_shift);
	if (back < 0 || bpf_probe_read_user(&note->compile_id, sizeof(note->compile_id),
					    (void *)note->block + jvm->compile_id_offset))
		note->block = 0;
	return note_end(NOTE_HOTSPOT, sizeof(*note));
}
