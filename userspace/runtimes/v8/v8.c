#include "userspace/runtimes/v8/v8.h"

#include "abi/runtimes/v8_stack.h"
#include "userspace/runtimes/v8/functions.h"
#include "userspace/unwind/stack_copy.h"

static const char language[] = "javascript";

enum {
	MAX_INLINE_DEPTH = 32,
	/* Frames that the window has already need none of the index. */
	TRIM_ABOVE_BYTES = 1536 << 10,
};

/** A function's frame in the current sample. */
struct found_frame {
	struct v8_frame frame;
	uint64_t closure; /* if BPF did not identify it, or 0 */
	size_t index;	  /* in a cold walk's stack */
};

struct v8_process {
	struct attachment attachment;
	struct v8_index index;
	bool is_briefed;

	VEC(struct found_frame) walked; /* by user space */
	struct v8_top top;
	size_t top_index, note_offset;
};

static struct v8_process *process_of(struct attachment *attachment)
{
	return CONTAINER_OF(attachment, struct v8_process, attachment);
}

static void *recognise(const struct elf_exports *exports, struct briefings *briefings)
{
	return v8_layout_read(exports);
}

static void forget(void *known, struct briefings *briefings)
{
	briefings_remove(briefings, ((struct v8_layout *)known)->program_key, RUNTIME_V8);
	free(known);
}

static struct elf_extent generated_code(const void *known)
{
	return ((const struct v8_layout *)known)->builtins;
}

static void prepare(struct attachment *attachment, struct runtime_sample *sample)
{
	struct v8_process *v8 = process_of(attachment);
	struct v8_layout *layout = attachment->known;
	if ((attachment->problem = layout->problem))
		return;
	v8->index.heap.layout = layout;
	v8->index.heap.memory = attachment->memory;
	v8->index.now_ns = sample->processes->files.now_ns;
	if (v8_index_bytes(&v8->index) - v8->index.script_bytes > TRIM_ABOVE_BYTES)
		v8_index_trim(&v8->index);
	v8->is_briefed = v8->is_briefed || runtime_brief(attachment, RUNTIME_V8, &layout->briefing);
	if (sample->program_key && sample->program_key != layout->program_key) {
		briefings_remove(attachment->briefings,
				 EXCHANGE(layout->program_key, sample->program_key), RUNTIME_V8);
		briefings_put(attachment->briefings, layout->program_key, RUNTIME_V8,
			      &layout->briefing, sizeof(layout->briefing));
	}
	v8->walked.count = v8->note_offset = 0;
	v8->top_index = SIZE_MAX;
}

static bool is_builtin(const struct v8_process *v8, const struct mapping *mapping, uint64_t address)
{
	return mapping->segment && mapping->binary->id == v8->attachment.binary_id &&
	       elf_is_generated(&mapping->binary->elf, mapping_elf_vaddr(mapping, address));
}

/* Frames come in rising order of address, and so do their notes. */
static const struct v8_frame *note_at(struct v8_process *v8, const struct notes *notes, uint32_t fp)
{
	for (const struct note *note; (note = notes_at(notes, v8->note_offset));
	     v8->note_offset += note->size) {
		const struct v8_frame *frame = (const void *)note;
		if ((note->kind == NOTE_V8_FRAME || note->kind == NOTE_V8_GUESS) &&
		    (int32_t)(frame->fp - fp) >= 0)
			return frame->fp == fp ? frame : NULL;
	}
	return NULL;
}

/* Only looks on: the native unwinder follows the frame pointers, and tells BPF how to. */
static enum stack_end step(struct attachment *attachment, struct runtime_sample *sample,
			   struct foreign_step *step)
{
	struct v8_process *v8 = process_of(attachment);
	const struct unwind_state *state = step->state;
	struct found_frame found = { .frame.address = unwind_address(state),
				     .index = step->stack->count };
	if (attachment->problem ||
	    (step->mapping->file && !is_builtin(v8, step->mapping, unwind_address(state))))
		return END_COLD;
	if (found.index <= v8->top_index) { /* a stack may be walked more than once */
		v8->walked.count = v8->note_offset = 0;
		v8->top_index = found.index;
		v8_start_top(state, &v8->index.heap.layout->briefing, &v8->top);
		v8->top.words[0] &= step->code_mask;
		for (size_t i = 0; i < V8_TOP_WORDS; i++)
			stack_memory_read(step->memory, state->sp + 8 * i, &v8->top.words[1 + i]);
	}
	if (!(found.closure = v8_read_frame(step->memory, state->fp, state->sp, &found.frame)))
		return END_COLD;
	const struct v8_frame *noted = note_at(v8, &sample->notes, found.frame.fp);
	if (noted) {
		found.frame.shared = noted->shared;
		found.frame.stamp = noted->stamp;
		found.closure = 0;
	}
	(void)vec_push(&v8->walked, found);
	return END_COLD;
}

struct mixing {
	struct v8_process *v8;
	struct runtime_sample *sample;
	size_t note_offset, walked;
	uint64_t last_closure;
	struct v8_function *last_function;
};

/* Take the next function's frame, if it is at `address`. */
static bool take_frame(struct mixing *mixing, uint64_t address, struct found_frame *out)
{
	const struct note *note;
	while ((note = notes_at(&mixing->sample->notes, mixing->note_offset)) &&
	       note->kind != NOTE_V8_FRAME)
		mixing->note_offset += note->size;
	if (note)
		*out = (struct found_frame){ *(const struct v8_frame *)note };
	else if (mixing->walked < mixing->v8->walked.count)
		*out = mixing->v8->walked.items[mixing->walked];
	else
		return false;
	if (out->frame.address != (uint32_t)address)
		return false;
	if (note)
		mixing->note_offset += note->size;
	else
		mixing->walked++;
	return true;
}

static struct v8_function *function_of(struct mixing *mixing, const struct found_frame *found)
{
	struct v8_index *index = &mixing->v8->index;
	if (!found->closure)
		return v8_function_find(index, found->frame.shared, found->frame.stamp);
	if (EXCHANGE(mixing->last_closure, found->closure) != found->closure)
		mixing->last_function = v8_function_at(
			index,
			target_word(index->heap.memory,
				    found->closure + index->heap.layout->briefing.function_shared));
	return mixing->last_function;
}

static struct source_frame call_of(const struct v8_function *function, int32_t line)
{
	return (struct source_frame){ function->name,
				      function->script ? function->script->name : NULL, line,
				      function->start_line };
}

static uint64_t key_of(const struct mixing *mixing, uint64_t first, uint64_t second)
{
	return hash_word(hash_word(mixing->v8->attachment.space_key + RUNTIME_V8, first), second);
}

static uint64_t frame_at_line(struct mixing *mixing, const struct v8_function *function,
			      int32_t line)
{
	struct frame_sink *sink = mixing->sample->sink;
	uint64_t key = key_of(mixing, function->shared, (uint64_t)function->stamp << 32 | line);
	struct source_frame call = call_of(function, line);
	return runtime_frame_find(sink, key) ?: runtime_frame_add(sink, key, language, &call, 1);
}

static uint64_t frame_in_code(struct mixing *mixing, const struct v8_code *code, uint64_t address)
{
	struct frame_sink *sink = mixing->sample->sink;
	struct v8_row row =
		v8_rows_find(&code->rows, address - code->start, code->function->start_line);
	if (row.inlining < 0)
		return frame_at_line(mixing, code->function, row.line);
	uint64_t key = key_of(mixing, code->fingerprint ^ code->start,
			      (uint64_t)row.inlining << 32 | row.line);
	uint64_t known = runtime_frame_find(sink, key);
	if (known)
		return known;
	struct source_frame calls[MAX_INLINE_DEPTH];
	size_t count = 0;
	for (; row.inlining >= 0; row = code->inlinings.items[row.inlining].call) {
		const struct v8_function *inlined = code->inlinings.items[row.inlining].function;
		if (inlined && count < MAX_INLINE_DEPTH - 1)
			calls[count++] = call_of(inlined, row.line);
	}
	calls[count++] = call_of(code->function, row.line);
	return runtime_frame_add(sink, key, language, calls, count);
}

/* The frame of a function that is in no code of its own: it is interpreted, or a builtin. */
static uint64_t frame_in_bytecode(struct mixing *mixing, const struct found_frame *found,
				  struct v8_function *function, const struct v8_top *top)
{
	struct v8_index *index = &mixing->v8->index;
	if (!v8_function_has_bytecode(index, function, found->frame.bytecode))
		return found->closure && function->script ? 0 : frame_at_line(mixing, function, 0);
	uint32_t first = index->heap.layout->bytecode_start - 1;
	uint32_t offset = found->frame.bytecode_offset - first;
	if (top && top->bytecode == found->frame.bytecode &&
	    top->bytecode_offset - first < function->bytecode_length)
		offset = top->bytecode_offset - first;
	int32_t line = offset == UINT32_MAX ? function->start_line : 0;
	if (offset < function->bytecode_length)
		line = v8_rows_find(&function->rows, offset, function->start_line).line;
	return frame_at_line(mixing, function, line);
}

/* A frame that has made a call. Nothing is trusted that only a closure says, as those move. */
static uint64_t name_caller(struct mixing *mixing, const struct found_frame *found,
			    uint64_t address, bool is_in_heap)
{
	struct frame_sink *sink = mixing->sample->sink;
	const struct v8_frame *frame = &found->frame;
	uint64_t key = key_of(mixing, hash_word(address, frame->stamp), frame->shared);
	uint64_t named = is_in_heap && !found->closure ? runtime_frame_find(sink, key) : 0;
	struct v8_function *function = named ? NULL : function_of(mixing, found);
	if (!function)
		return named;
	struct v8_code *code = is_in_heap ? v8_code_at(&mixing->v8->index, address) : NULL;
	if (!code || !v8_code_is_of(&mixing->v8->index, code, function))
		return frame_in_bytecode(mixing, found, function, NULL);
	named = frame_in_code(mixing, code, address);
	if (named && !found->closure)
		(void)map_put(&sink->frames, key, named);
	return named;
}

/* Whether the instruction builds a frame or returns, so that FP is still or again the caller's. */
static bool is_frameless(struct v8_process *v8, uint64_t address)
{
	uint32_t code = target_word(v8->attachment.memory, address);
	if (ARCH_HAS_LINK_REGISTER)
		return code == 0xd65f03c0 || code == 0xa9bf7bfd || code == 0x910003fd;
	return (code & 0xfe) == 0xc2 || (code & 0xff) == 0x55 || (code & 0xffffff) == 0xe58948;
}

struct return_address {
	bool is_seen;	/* some word points into generated code */
	uint64_t frame; /* one points into the function's own, and this is that frame */
};

static struct return_address find_return(struct mixing *mixing, const uint64_t *words, size_t count,
					 struct v8_function *function)
{
	struct v8_index *index = &mixing->v8->index;
	struct return_address found = { 0 };
	for (size_t i = 0; i < count && !found.frame; i++) {
		uint64_t address = words[i] - 1;
		const struct mapping *mapping =
			address_space_find(process_space(mixing->sample->process), address);
		found.is_seen |= mapping != NULL;
		struct v8_code *code =
			mapping && !mapping->file ? v8_code_maybe_at(index, address) : NULL;
		if (code && v8_code_is_of(index, code, function))
			found.frame = frame_in_code(mixing, code, address);
	}
	return found;
}

static uint64_t regexp_frame(struct mixing *mixing)
{
	struct frame_sink *sink = mixing->sample->sink;
	uint64_t key = key_of(mixing, 0, 0);
	return runtime_frame_find(sink, key)
		       ?: runtime_frame_add(sink, key, language,
					    &(struct source_frame){ "(regexp)" }, 1);
}

/** Either may be 0. */
struct top_frames {
	uint64_t code, caller;
};

/*
 * The innermost generated code is either in the frame that FP shows, or was called by it and has no
 * frame of its own. `address` is 0 for a builtin.
 */
static struct top_frames name_top(struct mixing *mixing, const struct found_frame *found,
				  const struct v8_top *top, uint64_t address)
{
	struct v8_index *index = &mixing->v8->index;
	struct v8_code *code = address ? v8_code_at(index, address) : NULL;
	if (code && code->kind == index->heap.layout->kind.regexp)
		return (struct top_frames){ regexp_frame(mixing) };
	struct v8_function *function = found ? function_of(mixing, found) : NULL;
	bool is_own = code && function && v8_code_is_of(index, code, function);
	struct top_frames named = { code && code->function ? frame_in_code(mixing, code, address)
							   : 0 };
	if (is_own) {
		bool may_recurse = false;
		for (size_t i = 0; i < ARRAY_LEN(top->words); i++)
			may_recurse |= top->words[i] - code->start < code->end - code->start;
		if (may_recurse && is_frameless(mixing->v8, address))
			named.caller =
				find_return(mixing, top->words, ARRAY_LEN(top->words), function)
					.frame;
	} else if (function) {
		struct return_address caller =
			find_return(mixing, top->words, ARRAY_LEN(top->words), function);
		/* A builtin that was not called builds the frame or takes it down. */
		bool is_at_edge = !address && !caller.is_seen && !found->closure &&
				  !v8_function_has_bytecode(index, function, found->frame.bytecode);
		if (is_at_edge)
			caller.frame =
				find_return(mixing, top->registers, V8_TOP_REGISTERS, function)
						.frame
					?: frame_at_line(mixing, function, function->start_line);
		named.caller = caller.frame ?: frame_in_bytecode(mixing, found, function, top);

		if (!caller.is_seen) /* so it had a frame, and other code has taken its place */
			named.code = 0;
	}
	return named;
}

static void insert_frame(struct user_stack *stack, size_t index, uint64_t frame)
{
	if (stack->count == MAX_USER_FRAMES) {
		stack->end = END_TOO_DEEP;
		if (index == stack->count--) {
			stack->count++;
			return;
		}
	}
	memmove(stack->frames + index + 1, stack->frames + index,
		(stack->count++ - index) * sizeof(frame));
	stack->frames[index] = frame;
}

/* The binary's own address for one in a copy of the builtins, which its symbols can name; or 0. */
static uint64_t original_builtin(struct mixing *mixing, const struct mapping *mapping,
				 uint64_t address)
{
	struct v8_process *v8 = mixing->v8;
	uint64_t original = v8_copied_builtin(&v8->index, mapping, v8->attachment.bias, address);
	const struct mapping *home =
		original ? address_space_find(process_space(mixing->sample->process), original)
			 : NULL;
	return home && is_builtin(v8, home, original) ? original : 0;
}

static void mix(struct attachment *attachment, struct runtime_sample *sample,
		struct user_stack *stack)
{
	struct v8_process *v8 = process_of(attachment);
	if (attachment->problem)
		return;
	/* A cold walk mostly starts again from the leaf, and has then taken what the notes say. */
	bool uses_notes = sample->record->user_frames;
	struct mixing mixing = { v8, sample, uses_notes ? 0 : SIZE_MAX };
	const struct v8_top *top = uses_notes ? notes_find(&sample->notes, NOTE_V8_TOP) : NULL;
	if (!top && v8->top_index != SIZE_MAX)
		top = &v8->top;

	const struct mapping *mapping = NULL;
	for (size_t i = 0; i < stack->count; i++) {
		uint64_t *frame = &stack->frames[i], address = *frame & ~FRAME_GLUE;
		if (address & FRAME_NAMED ||
		    ((!mapping || address < mapping->start || address >= mapping->end) &&
		     !(mapping = address_space_find(process_space(sample->process), address))))
			continue;
		struct found_frame found;
		bool is_found = take_frame(&mixing, address, &found);
		uint64_t original = mapping->file ? 0 : original_builtin(&mixing, mapping, address);
		bool is_in_heap = !mapping->file && !original;
		if (original || (mapping->binary && mapping->binary->id == attachment->binary_id))
			*frame = (original ?: address) | FRAME_GLUE;
		if (mapping->file && !is_builtin(v8, mapping, address))
			continue;
		if (top && top->address == (uint32_t)address) {
			struct top_frames named = name_top(&mixing, is_found ? &found : NULL,
							   MOVE(top), is_in_heap ? address : 0);
			*frame = named.code ?: *frame;
			if (named.caller)
				insert_frame(stack, ++i, named.caller);
		} else if (is_found) {
			/* A function without a name is still no glue. */
			*frame = name_caller(&mixing, &found, address, is_in_heap)
					 ?: *frame & ~FRAME_GLUE;
		}
	}
}

static size_t bytes(const struct attachment *attachment)
{
	const struct v8_process *v8 = (const struct v8_process *)attachment;
	return v8_index_bytes(&v8->index) + vec_bytes(&v8->walked);
}

static void empty(struct attachment *attachment)
{
	struct v8_process *v8 = process_of(attachment);
	v8_index_empty(&v8->index);
	vec_free(&v8->walked);
}

const struct runtime_ops v8_runtime = {
	.size = sizeof(struct v8_process),
	.recognise = recognise,
	.forget = forget,
	.generated_code = generated_code,
	.prepare = prepare,
	.step = step,
	.mix = mix,
	.bytes = bytes,
	.empty = empty,
};
