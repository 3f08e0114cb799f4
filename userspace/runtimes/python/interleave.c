/** @file Put each Python frame where the activation of the evaluation loop that runs it is. */
#include "userspace/runtimes/python/python.h"

enum {
	/* Of line tables, for the frames of one sample that are new to the window. */
	MAX_SEARCHED_BYTES = 1 << 20
};

struct mixer {
	const struct attachment *attachment;
	const struct python_briefing *briefing;
	const struct python_codes *codes;
	struct runtime_sample *sample;
	size_t searched_bytes;
};

/* The frame that the interpreter makes to check what __init__ returns. Tracebacks omit it too. */
static bool is_internal(const struct python_code *code)
{
	return !strcmp(code->file, "__init__") && !strcmp(code->name, "__init__");
}

/* @return 0 if it is left out. */
static uint64_t name_frame(struct mixer *mixer, const struct python_frame_note *note)
{
	struct frame_sink *sink = mixer->sample->sink;
	uint64_t key = hash_word(note->code, note->position), frame = runtime_frame_find(sink, key);
	if (frame)
		return frame;
	const struct python_code *code = python_codes_find(mixer->codes, note->code);
	if (!code || !*code->name) {
		key = hash_word(0, RUNTIME_PYTHON + PYTHON_NO_POSITION);
		return runtime_frame_find(sink, key)
			       ?: runtime_frame_add(sink, key, "python",
						    &(struct source_frame){ "[unnamed]" }, 1);
	}
	if (is_internal(code))
		return 0;
	struct source_frame call = { code->name, code->file, 0, code->first_line };
	if (!note->position) {
		call.line = code->first_line;
	} else if (mixer->searched_bytes > MAX_SEARCHED_BYTES) {
		key = hash_word(note->code, PYTHON_NO_POSITION);
	} else if (note->position != PYTHON_NO_POSITION) {
		mixer->searched_bytes += code->lines.size;
		call.line = python_line_of(code, mixer->briefing->layout.line_format,
					   note->position - 1);
	}
	return runtime_frame_add(sink, key, "python", &call, 1);
}

static bool is_loop(const struct mixer *mixer, uint64_t frame)
{
	return is_in_loop(&mixer->briefing->code, (frame & ~FRAME_GLUE) - mixer->attachment->bias);
}

/* A greenlet's Python frames begin with it, while its native ones go on into its parent's. */
static bool is_in_greenlet(const struct mixer *mixer, const struct user_stack *stack)
{
	const struct address_space *space = process_space(mixer->sample->process);
	for (size_t i = 0; i < stack->count; i++) {
		const struct mapping *mapping =
			stack->frames[i] & FRAME_MARKS
				? NULL
				: address_space_find(space, stack->frames[i]);
		if (mapping && mapping->file && strstr(mapping->file->path, "/_greenlet."))
			return true;
	}
	return false;
}

/*
 * The number that the innermost native activation has among Python's. The two disagree only at the
 * leaf: a loop that is starting or ending has no frame yet, and throw() links one without a loop.
 */
static long first_loop(const struct mixer *mixer, const struct user_stack *stack, long native_loops,
		       long python_loops)
{
	if (native_loops == python_loops + 1)
		return is_in_greenlet(mixer, stack) ? 0 : -1;
	return stack->end == END_ROOT ? MAX(python_loops - native_loops, 0) : 0;
}

static void push(struct user_stack *stack, uint64_t frame)
{
	if (stack->count == MAX_USER_FRAMES)
		stack->end = END_TOO_DEEP;
	else if (frame)
		stack->frames[stack->count++] = frame;
}

void python_interleave(const struct attachment *attachment, const struct python_codes *codes,
		       const struct python_end_note *end, struct runtime_sample *sample,
		       struct user_stack *stack)
{
	const struct python_build *build = attachment->known;
	struct mixer mixer = { attachment, &build->briefing, codes, sample };
	const struct python_frame_note *noted[2 * (MAX_USER_FRAMES + 1)];
	size_t noted_count = 0, next = 0;
	notes_each(note, &sample->notes)
		if (note->kind == NOTE_PYTHON_FRAME && noted_count < ARRAY_LEN(noted))
			noted[noted_count++] = (const void *)note;
	size_t count = MIN(end->frames, noted_count);
	const struct python_frame_note **frames = noted + noted_count - count;
	long native_loops = 0, loop = 0;
	for (size_t i = 0; i < stack->count; i++)
		native_loops += is_loop(&mixer, stack->frames[i]);
	if (!count || (!native_loops && stack->end == END_ROOT))
		return;
	bool is_whole = end->is_whole;
	if (is_whole)
		loop = first_loop(&mixer, stack, native_loops,
				  MAX(end->loops, frames[count - 1]->loop + 1));

	uint64_t native[MAX_USER_FRAMES];
	size_t native_count = EXCHANGE(stack->count, 0);
	memcpy(native, stack->frames, native_count * sizeof(*native));
	bool keeps_glue = attachment->keeps_glue && native_count + count <= MAX_USER_FRAMES;
	for (size_t i = 0; i < native_count && (next < count || is_whole); i++) {
		size_t last = next;
		if (is_loop(&mixer, native[i])) {
			while (last < count && frames[last]->loop <= loop)
				last++;
			loop++;
		}
		/* Python's frames take their loop's place, and come first where there is no room.
		 */
		bool is_hidden = last > next || (native[i] & FRAME_GLUE && next && next < count);
		if (!is_hidden && stack->count + count - next >= MAX_USER_FRAMES)
			stack->end = END_TOO_DEEP;
		else if (!is_hidden || keeps_glue)
			push(stack, native[i]);
		for (; next < last; next++)
			push(stack, name_frame(&mixer, frames[next]));
	}
	/* Python's frames do not need the native ones, so they go on where those were cut. */
	for (; next < count; next++)
		push(stack, name_frame(&mixer, frames[next]));
	if (!is_whole)
		stack->end = END_TOO_DEEP;
}
