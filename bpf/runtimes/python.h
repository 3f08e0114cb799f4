/**
 * @file Note the current thread's CPython frames, and the names and line tables of their code.
 * One step function does all the looping, which keeps the verifier's work small.
 */
#pragma once
#include "abi/runtimes/python.h"
#include "bpf/runtimes/briefings.h"
#include "bpf/runtimes/memos.h"

enum python_phase {
	PYTHON_DONE,
	PYTHON_FIND_LIBRARY,
	PYTHON_OPEN_RUNTIME,
	PYTHON_FIND_THREAD,
	PYTHON_READ_FRAME,
	PYTHON_COPY_CODE,
	PYTHON_NOTE_FRAME,
};

enum {
	PYTHON_STEPS_PER_BATCH = 64,
	PYTHON_BATCHES = 64,
	/* For one sample. Frames beyond these are named only if their code is known already. */
	PYTHON_MAX_COPIED = 512 << 10,
	PYTHON_MAX_SENT = 160 << 10,
	PYTHON_SENT_SLOTS = 128,
	PYTHON_HASH_BLOCK = 64,
};

struct python_walk {
	struct python_briefing told;
	uint64_t now_ns, space_key, thread_key, thread_pointer, bias;
	/* The next of each to visit. */
	uint64_t library, interpreter, thread, frame;
	uint64_t outer_frame; /* see python_give_up() */
	uint64_t hinted_thread, has_subinterpreters;
	uint64_t phase, copied, may_send;
	struct python_frame_note noted;
	struct python_end_note end;
	struct python_code_copy {
		uint64_t address, key, parts[PYTHON_PARTS + 1];
		uint64_t part, at, left, width, copied_before, is_sending;
		struct python_code_note note;
	} code;
	uint64_t sent[PYTHON_SENT_SLOTS]; /* ids ^ the time of the sample that took them */
	uint8_t object[256 + 32];	  /* the structure that was read last */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct python_walk));
} python_walks SEC(".maps");

ABI_INLINE struct python_walk *python_walk_get(void)
{
	return array_at(&python_walks, scratch_slot());
}

/** The word at `address`, or 0. */
VERIFIED_ONCE uint64_t python_word(uint64_t address)
{
	uint64_t word;
	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

ABI_INLINE bool python_load(struct python_walk *walk, uint64_t address, uint8_t size)
{
	return !bpf_probe_read_user(walk->object, size, (void *)address);
}

ABI_INLINE uint64_t python_field(const struct python_walk *walk, uint64_t offset)
{
	return *(const uint64_t *)&walk->object[offset];
}

/** Go through the loader's list. Libraries differ in where they have their dynamic section. */
ABI_INLINE enum python_phase python_find_library(struct python_walk *walk)
{
	enum {
		LINK_BIAS = 0,
		LINK_DYNAMIC = 16,
		LINK_NEXT = 24,
		LINK_SIZE = 32
	};
	if (!walk->library || !python_load(walk, walk->library, LINK_SIZE))
		return PYTHON_DONE;
	walk->bias = python_field(walk, LINK_BIAS);
	walk->library = python_field(walk, LINK_NEXT);
	return python_field(walk, LINK_DYNAMIC) - walk->bias == walk->told.dynamic
		       ? PYTHON_OPEN_RUNTIME
		       : PYTHON_FIND_LIBRARY;
}

ABI_INLINE enum python_phase python_open_runtime(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->told.layout;
	walk->interpreter =
		python_word(walk->bias + walk->told.runtime + layout->runtime_interpreters);
	if (!walk->interpreter)
		return PYTHON_DONE;
	walk->has_subinterpreters = python_word(walk->interpreter + layout->interpreter_next);
	walk->thread = walk->hinted_thread =
		walk->has_subinterpreters ? 0 : memo_recall(walk->thread_key, 0);
	return PYTHON_FIND_THREAD;
}

/**
 * A thread state holds pthread_self(), which every C library keeps at or just below the thread
 * pointer. So neither the GIL nor the layout of thread-local storage matters.
 */
ABI_INLINE enum python_phase python_find_thread(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->told.layout;
	uint64_t thread = walk->thread;
	if (!thread) {
		if (!walk->interpreter)
			return PYTHON_DONE;
		walk->thread = python_word(walk->interpreter + layout->interpreter_threads);
		walk->interpreter = python_word(walk->interpreter + layout->interpreter_next);
		walk->hinted_thread = 0;
		return PYTHON_FIND_THREAD;
	}
	python_load(walk, thread, layout->thread_size); /* zeros if it fails */
	uint64_t next = python_field(walk, layout->thread_next);
	walk->thread = walk->hinted_thread ? 0 : next;
	/* aarch64 saves the pointer on a switch. A program that has had none has one thread. */
	if (walk->thread_pointer
		    ? walk->thread_pointer - python_field(walk, layout->thread_id) >= 4096
		    : next)
		return PYTHON_FIND_THREAD;
	memo_confirm(walk->thread_key, thread, walk->now_ns);
	walk->frame = python_field(walk, layout->thread_frame);
	walk->outer_frame = 0;
	if (layout->has_cframe) {
		uint64_t at = layout->cframe_frame;
		python_load(walk, walk->frame, at + 16);
		walk->frame = python_field(walk, at);
		if (!walk->end.frames)
			walk->outer_frame = python_word(python_field(walk, at + 8) + at);
	}
	return PYTHON_READ_FRAME;
}

/**
 * In 3.11 and 3.12 a loop that is starting publishes its _PyCFrame before it has filled it in. If
 * its frames do not lead to the frame of the loop outside it, start again from that.
 */
ABI_INLINE enum python_phase python_give_up(struct python_walk *walk)
{
	walk->frame = walk->outer_frame;
	walk->outer_frame = walk->code.address = walk->end.frames = walk->end.loops = 0;
	return walk->frame ? PYTHON_READ_FRAME : PYTHON_DONE;
}

ABI_INLINE bool python_was_sent(const struct python_walk *walk, uint64_t id)
{
	return has_receipt(id) || walk->sent[id % PYTHON_SENT_SLOTS] == (id ^ walk->now_ns);
}

ABI_INLINE enum python_phase python_start_copy(struct python_walk *walk, bool is_sending)
{
	struct python_code_copy *code = &walk->code;
	code->part = code->left = 0;
	code->is_sending = is_sending;
	code->copied_before = walk->copied;
	code->note.id = walk->told.seed;
	return PYTHON_COPY_CODE;
}

/** Find the id of `code.address` by the object's own fields, or start to read what they lead to. */
VERIFIED_ONCE int python_identify_code(void)
{
	struct python_walk *walk = python_walk_get();
	if (!walk)
		return PYTHON_DONE;
	const struct python_layout *layout = &walk->told.layout;
	struct python_code_copy *code = &walk->code;
	walk->noted.code = 0;
	if (!python_load(walk, code->address, layout->code_size))
		return python_give_up(walk);
	uint64_t key = abi_mix(walk->space_key, code->address);
#pragma unroll
	for (int part = 0; part < PYTHON_PARTS; part++)
		key = abi_mix(key,
			      code->parts[part] = python_field(walk, layout->code_parts[part]));
		/* Constants follow the first line: counts, pointers, and from 3.12 a serial number.
		 */
#pragma unroll
	for (uint64_t offset = 0; offset < 32; offset += 8)
		key = abi_mix(key, python_field(walk, layout->code_first_line + offset));
	code->key = key;

	uint64_t id = memo_recall(key, walk->now_ns);
	walk->noted.code = id;
	if (id && python_was_sent(walk, id))
		return PYTHON_NOTE_FRAME;
	uint64_t type = python_field(walk, layout->object_type);
	if (python_word(type + layout->object_type + PYTHON_TYPE_SIZE) != layout->code_size)
		return python_give_up(walk);
	if (walk->copied > PYTHON_MAX_COPIED)
		return PYTHON_NOTE_FRAME;
	code->note = (struct python_code_note){ .first_line = python_field(
							walk, layout->code_first_line) };
	return python_start_copy(walk, false);
}

/** In bytes, for the frame that was loaded last. It is negative before the first instruction. */
ABI_INLINE int64_t python_frame_position(const struct python_walk *walk, uint64_t code)
{
	const struct python_layout *layout = &walk->told.layout;
	uint64_t position = python_field(walk, layout->frame_position);
	if (layout->position_unit)
		return (int64_t)(int32_t)position * layout->position_unit;
	uint64_t copy = (uint32_t)python_field(walk, layout->frame_copy);
	if (!layout->frame_copy || !copy)
		return (int64_t)(position - code - layout->code_size);
	return (int64_t)(position -
			 python_word(python_word(code + layout->code_copies) + 8 + 8 * copy));
}

ABI_INLINE enum python_phase python_read_frame(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->told.layout;
	if (!(walk->frame | walk->outer_frame)) {
		/* A thread may have an idle state too, and one in each interpreter. */
		if (!walk->end.frames)
			walk->end.loops = 0;
		walk->end.is_whole = true;
		return walk->end.frames && !walk->has_subinterpreters ? PYTHON_DONE
								      : PYTHON_FIND_THREAD;
	}
	walk->end.is_whole = false;
	if (!python_load(walk, walk->frame, layout->frame_size))
		return python_give_up(walk);
	walk->frame = python_field(walk, layout->frame_previous);
	uint8_t mark = walk->object[layout->frame_mark];
	walk->noted.loop = walk->end.loops;
	if (mark >= layout->first_entry_mark) {
		if (walk->outer_frame && walk->outer_frame != walk->frame)
			return python_give_up(walk);
		walk->outer_frame = 0;
		walk->end.loops += walk->frame || !layout->has_base_frame;
		if (layout->has_shim_frames)
			return PYTHON_READ_FRAME;
	}

	uint64_t code = python_field(walk, layout->frame_code) & ~7ULL; /* it may be tagged */
	uint64_t position = (uint64_t)(python_frame_position(walk, code) + 2) / 2;
	walk->noted.position = position < PYTHON_NO_POSITION ? position : PYTHON_NO_POSITION;
	if (code == walk->code.address)
		return PYTHON_NOTE_FRAME;
	walk->code.address = code;
	return python_identify_code();
}

/** Two rounds, as a difference in the top bit passes through one whatever the seed. */
ABI_INLINE uint64_t python_hash(uint64_t hash, uint64_t word)
{
	return abi_mix(abi_mix(hash, word), 0);
}

/** Fold in a block of the piece that is being written. */
VERIFIED_ONCE uint64_t python_hash_block(uint64_t hash, uint64_t offset)
{
	const struct python_piece_note *piece = note_begin();
	if (!piece)
		return 0;
	const uint64_t *words = (const uint64_t *)&piece->bytes[offset & (PYTHON_PIECE_SIZE - 8)];
#pragma unroll
	for (int i = 0; i < PYTHON_HASH_BLOCK / 8; i++)
		hash = python_hash(hash, words[i]);
	return hash;
}

/** Find the bytes of the current part. Without them it is empty. */
VERIFIED_ONCE int python_open_part(void)
{
	enum {
		KIND = 7,
		IS_COMPACT = 8,
		IS_ASCII = 16
	};
	struct python_walk *walk = python_walk_get();
	if (!walk)
		return 0;
	const struct python_layout *layout = &walk->told.layout;
	struct python_code_copy *code = &walk->code;
	uint64_t object = code->parts[code->part & PYTHON_PARTS];
	if (!python_load(walk, object, layout->string_state + 8)) {
		walk->end.missed = object;
		code->note.has_cut_lines |= code->part == PYTHON_LINES;
		return 0;
	}
	uint64_t length = python_field(walk, layout->object_type + PYTHON_OBJECT_LENGTH);
	if (code->part == PYTHON_LINES) {
		if (length > PYTHON_MAX_LINES_SIZE) {
			code->note.has_cut_lines = true;
			length = PYTHON_MAX_LINES_SIZE;
		}
		code->at = object + layout->bytes_data;
		code->left = length;
		code->width = 1;
		return 0;
	}
	uint64_t state = python_field(walk, layout->string_state) >> layout->string_kind_bit;
	code->width = state & KIND;
	code->at =
		object + (state & IS_ASCII ? layout->string_ascii_data : layout->string_wide_data);
	if (state & IS_COMPACT && length <= PYTHON_MAX_CHARACTERS)
		code->left = length * (state & KIND);
	return 0;
}

/** Read the next piece into the notebook, where it stays only if it is to be sent. */
VERIFIED_ONCE uint64_t python_read_piece(void)
{
	struct python_walk *walk = python_walk_get();
	struct python_piece_note *piece = note_begin();
	if (!walk || !piece)
		return 0;
	struct python_code_copy *code = &walk->code;
	uint64_t size = code->left;
	OPAQUE(size);
	if (size > PYTHON_PIECE_SIZE)
		size = PYTHON_PIECE_SIZE;
	if (bpf_probe_read_user(piece->bytes, size, (void *)code->at)) {
		walk->end.missed = code->at;
		code->note.has_cut_lines |= code->part == PYTHON_LINES;
		code->left = 0;
		return 0;
	}
	__builtin_memset(__builtin_assume_aligned(piece->bytes + size, 8), 0, PYTHON_HASH_BLOCK);
	*piece = (struct python_piece_note){ .part = code->part, code->width, size };
	code->note.id = python_hash(code->note.id, *(uint64_t *)piece);
	code->at += size;
	code->left -= size;
	walk->copied += size + 2 * sizeof(struct python_code_note);
	return size;
}

VERIFIED_ONCE uint64_t python_hash_piece(uint64_t hash, uint64_t size)
{
	uint64_t offset = 0;
#pragma nounroll
	for (; offset < PYTHON_PIECE_SIZE && offset < size; offset += PYTHON_HASH_BLOCK)
		hash = python_hash_block(hash, offset);
	return hash;
}

/** A first pass only finds the id. A second sends the pieces, if user space lacks them. */
ABI_INLINE enum python_phase python_copy_code(struct python_walk *walk)
{
	struct python_code_copy *code = &walk->code;
	if (!code->left)
		python_open_part();
	uint64_t size = python_read_piece();
	code->note.id = python_hash_piece(code->note.id, size);
	if (size && code->is_sending)
		note_end(NOTE_PYTHON_PIECE, sizeof(struct python_piece_note) + size);
	if (code->left || ++code->part < PYTHON_PARTS)
		return PYTHON_COPY_CODE;

	uint64_t id = code->note.id = python_hash(code->note.id, *(uint64_t *)&code->note);
	walk->noted.code = id;
	memo_confirm(code->key, id, walk->now_ns);
	size = walk->copied - code->copied_before;
	if (!code->is_sending) {
		if (python_was_sent(walk, id) || size > walk->may_send)
			return PYTHON_NOTE_FRAME;
		walk->may_send -= size;
		return python_start_copy(walk, true);
	}
	struct python_code_note *note = note_begin();
	if (!note)
		return PYTHON_DONE;
	*note = code->note;
	note_end(NOTE_PYTHON_CODE, sizeof(*note));
	walk->sent[id % PYTHON_SENT_SLOTS] = id ^ walk->now_ns;
	return PYTHON_NOTE_FRAME;
}

/** @return whether there is another. */
VERIFIED_ONCE int python_step(void)
{
	struct python_walk *walk = python_walk_get();
	if (!walk)
		return false;
	volatile uint64_t *phase = &walk->phase;
	if (*phase == PYTHON_READ_FRAME)
		*phase = python_read_frame(walk);
	else if (*phase == PYTHON_COPY_CODE)
		*phase = python_copy_code(walk);
	else if (*phase == PYTHON_FIND_THREAD)
		*phase = python_find_thread(walk);
	else if (*phase == PYTHON_OPEN_RUNTIME)
		*phase = python_open_runtime(walk);
	else
		*phase = python_find_library(walk);
	if (*phase != PYTHON_NOTE_FRAME)
		return (int)*phase;

	struct python_frame_note *note = note_begin();
	if (!note)
		return false;
	*note = walk->noted;
	*phase = PYTHON_READ_FRAME;
	return note_end(NOTE_PYTHON_FRAME, sizeof(*note)) && ++walk->end.frames <= MAX_USER_FRAMES;
}

VERIFIED_ONCE int python_batch(void)
{
#pragma nounroll
	for (int i = 0; i < PYTHON_STEPS_PER_BATCH; i++)
		if (!python_step())
			return false;
	return true;
}

/** @return whether `subject` has a briefing. */
VERIFIED_ONCE int python_begin(uint64_t subject)
{
	enum {
		DEBUG_LIBRARIES = 8 /* r_debug.r_map */
	};
	const struct python_briefing *told = briefing_of(subject, RUNTIME_PYTHON);
	struct scratch *scratch = scratch_get();
	struct python_walk *walk = python_walk_get();
	void *ring = scratch ? ring_of(scratch->sample.cpu) : NULL;
	if (!told || !walk || !ring)
		return false;
	struct task_struct *task = current_task();
	walk->told = *told;
	walk->now_ns = scratch->sample.time_ns;
	walk->space_key = scratch->sample.space_key;
	walk->thread_key = abi_mix(walk->space_key, scratch->sample.tid);
	walk->thread_pointer = TASK_THREAD_POINTER(task);
	walk->copied = walk->code.address = 0;
	walk->end = (struct python_end_note){ 0 };

	/* As with stacks, the last eighth of the ring is kept for bare samples. */
	int64_t room = (int64_t)(settings.ring_size / 8 * 7ULL -
				 bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA));
	walk->may_send = room < 0 ? 0 : room < PYTHON_MAX_SENT ? room : PYTHON_MAX_SENT;

	walk->phase = PYTHON_OPEN_RUNTIME;
	walk->bias = told->anchor;
	if (told->place != PYTHON_AT_BIAS)
		walk->bias += BPF_CORE_READ(task, mm, end_code);
	if (told->place == PYTHON_IN_LIBRARY) {
		walk->library = python_word(python_word(walk->bias) + DEBUG_LIBRARIES);
		walk->phase = PYTHON_FIND_LIBRARY;
	}
	return true;
}

VERIFIED_ONCE int python_end(void)
{
	struct scratch *scratch = scratch_get();
	struct python_walk *walk = python_walk_get();
	struct python_end_note *note = note_begin();
	if (!scratch || !walk || !note || !walk->end.frames)
		return false;
	*note = walk->end;
	note->assumed = python_assumption(&walk->told, walk->bias);
	if (walk->end.loops >= walk->told.deep_loops)
		scratch->glue =
			(struct glue_filter){ walk->end.loops, 0, walk->bias, walk->told.code };
	return note_end(NOTE_PYTHON_END, sizeof(*note));
}

/** @return whether the process or its program is known to have CPython. */
ABI_INLINE bool note_python(uint64_t space_key, uint64_t program_key)
{
	if (!python_begin(space_key) && !python_begin(program_key))
		return false;
#pragma nounroll
	for (int i = 0; i < PYTHON_BATCHES && python_batch(); i++)
		;
	return python_end();
}
