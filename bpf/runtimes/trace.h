/** @file Copy the current thread's OpenTelemetry context. */
#pragma once
#include "abi/runtimes/trace.h"
#include "bpf/runtimes/briefings.h"

enum {
	NEWCOMER_SLOTS = 1024,
	LAST_SUMMONS = 512
};

/* Direct-mapped: a collision changes only how soon user space looks at a process. */
uint64_t newcomers[NEWCOMER_SLOTS]; /* the top of a space key, over a count of samples */
uint32_t publishing_programs[NEWCOMER_SLOTS];

ABI_INLINE uint64_t read_user_word(uint64_t address)
{
	uint64_t word;
	bpf_probe_read_user(&word, sizeof(word), (void *)address); /* 0 if that fails */
	return word;
}

ABI_INLINE uint64_t current_program_hash(void)
{
	struct task_struct *task = current_task();
	return abi_mix(1, BPF_CORE_READ(task, mm, exe_file, f_inode, i_ino));
}

/**
 * Nothing tells of a process that publishes its context, so user space is woken to look at the 1st,
 * 2nd, 4th... sample of each. For a program that has never published, that is so only once an
 * epoch.
 */
VERIFIED_ONCE int summon_for_traces(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	struct sample_record *sample = &scratch->sample;
	uint64_t *newcomer = &newcomers[sample->space_key % NEWCOMER_SLOTS];
	uint32_t before = *newcomer >> 32 == sample->space_key >> 32 ? *newcomer : 0;
	if (before == LAST_SUMMONS)
		return 0;
	*newcomer = (sample->space_key >> 32 << 32) + before + 1;
	if (before & (before + 1))
		return 0;
	uint64_t program = current_program_hash();
	uint64_t key = abi_mix(abi_mix(program, before), sample->time_ns >> SIGHTING_EPOCH_SHIFT);
	if (sightings[key % SIGHTINGS] != key >> 32 ||
	    publishing_programs[program % NEWCOMER_SLOTS] == program >> 32)
		sample->flags |= SAMPLE_FIRST_SIGHT;
	sightings[key % SIGHTINGS] = key >> 32;
	return 0;
}

/** The address of a module's TLS block; 0 if this thread has not used it yet. */
ABI_INLINE uint64_t tls_block(const struct trace_briefing *briefing, const struct tls_place *place,
			      uint64_t thread_pointer)
{
	uint64_t vector = read_user_word(thread_pointer + briefing->vector_offset);
	/* musl's entries are one word, after their count. glibc's are two, with the count at -1. */
	uint64_t entry_size = briefing->is_glibc ? 16 : 8;
	if (place->module > read_user_word(briefing->is_glibc ? vector - entry_size : vector) ||
	    (place->generation && place->generation > read_user_word(vector)))
		return 0;
	uint64_t block = read_user_word(vector + place->module * entry_size);
	return block == UINT64_MAX ? 0 : block;
}

/** @return whether there is no need to try the next variable. */
VERIFIED_ONCE int note_trace_variable(uint64_t index)
{
	struct scratch *scratch = scratch_get();
	const struct trace_briefing *briefing =
		scratch ? briefing_of(scratch->sample.space_key, RUNTIME_TRACE) : NULL;
	struct trace_note *note = note_begin();
	OPAQUE(index);
	if (!briefing || !note || index >= MAX_TRACE_VARIABLES || index >= briefing->count)
		return true;
	const struct tls_place *place = &briefing->places[index];
	struct task_struct *task = current_task();
	uint64_t base = TASK_THREAD_POINTER(task);
	if (place->module)
		base = tls_block(briefing, place, base);
	const uint8_t *record = base ? (void *)read_user_word(base + place->offset) : NULL;
	if (!record || bpf_probe_read_user(&note->context, sizeof(note->context), record) ||
	    note->context.valid != 1)
		return index + 1 == briefing->count;
	uint64_t size = note->context.attributes_size;
	OPAQUE(size);
	if (size > MAX_TRACE_ATTRIBUTES_SIZE)
		size = MAX_TRACE_ATTRIBUTES_SIZE;
	if (bpf_probe_read_user(note->attributes, size, record + sizeof(note->context)))
		size = 0;
	note->context.attributes_size = size;
	note_end(NOTE_TRACE, sizeof(*note) + size);
	return true;
}

VERIFIED_ONCE int note_trace(uint32_t briefed)
{
	if (!(briefed & 1 << RUNTIME_TRACE))
		return summon_for_traces();
	uint64_t program = current_program_hash();
	if (publishing_programs[program % NEWCOMER_SLOTS] != program >> 32)
		publishing_programs[program % NEWCOMER_SLOTS] = program >> 32;
#pragma nounroll
	for (uint32_t i = 0; i < MAX_TRACE_VARIABLES && !note_trace_variable(i); i++)
		;
	return 0;
}
