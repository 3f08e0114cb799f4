/**
 * @file From a frame in the code cache to its caller.
 * A Java frame that is waiting in a call is where the JVM says. One that was interrupted, or a
 * stub's, may be half built: there the caller is the first guess from which the stack leads on.
 */
#include "userspace/runtimes/hotspot/machine.h"
#include "userspace/runtimes/hotspot/sites.h"
#include "userspace/unwind/infer.h"
#include "userspace/unwind/stack_copy.h"

#define UNKNOWN_METHOD "[unknown method]"

enum {
	/* Stale return addresses lie all over a stack, but seldom this many in step. */
	FRAMES_TO_BELIEVE = 3,
	/* A search meets so many more of them that it must find more. */
	FRAMES_TO_BELIEVE_SEARCH = 64,
	/* Code that calls a stub may have pushed every register, vectors included. */
	MAX_PUSHED = 3328,
	MAX_PUSHED_INTEGERS = 320,
	MAX_STUB_FRAME = 16 << 10,
	OSR_PROLOGUE_SIZE = 32,
};

struct walk {
	struct jvm *jvm;
	struct runtime_sample *sample;
	struct foreign_step *step;
	struct unwind_state *state;
	const struct hotspot_note *note; /* if it is about this frame */
};

static uint64_t word_at(const struct walk *walk, uint64_t address)
{
	return stack_memory_word(walk->step->memory, address);
}

/* The caller of a frame that ends at `end`, with a return address and a saved FP. */
static struct jvm_frame caller_at(const struct walk *walk, uint64_t end)
{
	return (struct jvm_frame){ word_at(walk, end - 8) & walk->step->code_mask, end,
				   word_at(walk, end - 16) };
}

static void guess_ending_at(const struct walk *walk, uint64_t end, struct jvm_guesses *guesses)
{
	struct jvm_frame caller = caller_at(walk, end);
	jvm_guess(guesses, caller.pc, caller.sp, caller.fp);
}

static struct jvm_frame caller_of_frameless(const struct walk *walk)
{
	const struct unwind_state *state = walk->state;
	if (ARCH_HAS_LINK_REGISTER)
		return (struct jvm_frame){ state->lr, state->sp, state->fp };
	return (struct jvm_frame){ word_at(walk, state->sp), state->sp + 8, state->fp };
}

static void guess_frameless(const struct walk *walk, struct jvm_guesses *guesses)
{
	struct jvm_frame caller = caller_of_frameless(walk);
	jvm_guess(guesses, caller.pc, caller.sp, caller.fp);
}

static bool has_bytecode(const struct jvm_method *method, uint64_t pointer)
{
	return method &&
	       (method->bytecodes_size ? pointer - method->bytecodes < method->bytecodes_size
				       : !pointer || pointer == method->bytecodes);
}

/* The frame's pointers to its method and into that method's bytecodes vouch for each other. */
static struct jvm_call interpreted_call(const struct walk *walk, uint64_t fp)
{
	uint64_t address = word_at(walk, fp + INTERPRETED_METHOD);
	uint64_t pointer = word_at(walk, fp + jvm_interpreted_bytecode_slot);
	const struct jvm_method *method = address ? jvm_method_at(walk->jvm, address, false) : NULL;
	if (method && !has_bytecode(method, pointer)) /* its class may have been redefined */
		method = jvm_method_at(walk->jvm, address, true);
	if (!has_bytecode(method, pointer))
		return (struct jvm_call){ NULL };
	return (struct jvm_call){ method, pointer ? (int32_t)(pointer - method->bytecodes) : 0 };
}

static bool is_above(uint64_t address, uint64_t sp, uint64_t most)
{
	return address - sp <= most;
}

/* When its code is thrown away, a frame's return address is moved aside for a handler's. */
static const struct jvm_site *site_of(const struct walk *walk, const struct jvm_frame *frame)
{
	const struct jvm_site *site = jvm_site_returned_to(walk->jvm, frame->pc);
	const struct jvm_blob *blob = site ? site->blob : NULL;
	if (!blob || (frame->pc != blob->deopt_handlers[0] && frame->pc != blob->deopt_handlers[1]))
		return site;
	site = jvm_site_returned_to(walk->jvm, word_at(walk, frame->sp + blob->original_pc_offset));
	return site && site->blob == blob ? site : NULL;
}

/* Whether `frame` and the next few are Java's. `least` is what its own return address needs. */
static bool leads_on(const struct walk *walk, struct jvm_frame frame, enum jvm_evidence least,
		     int frames)
{
	for (int depth = 0; depth < frames; depth++) {
		frame.pc &= walk->step->code_mask;
		if (frame.pc == walk->jvm->call_stub_return)
			return is_above(frame.fp, frame.sp, MAX_STUB_FRAME);
		const struct jvm_site *site =
			jvm_heap_of(walk->jvm, frame.pc) ? site_of(walk, &frame) : NULL;
		if (!site)
			return false;
		if (site->blob->kind == BLOB_INTERPRETER)
			return is_above(frame.fp, frame.sp, INTERPRETED_MAX_LOCALS) &&
			       interpreted_call(walk, frame.fp).method;
		if (!jvm_blob_is_method(site->blob))
			return depth ? site->blob->kind == BLOB_STUB && !site->blob->frame_size
				     : frames == FRAMES_TO_BELIEVE &&
					       site->evidence != RETURN_IMPOSSIBLE;
		if (site->evidence < least || !site->blob->frame_size)
			return false;
		frame = caller_at(walk, frame.sp + site->blob->frame_size);
		least = RETURN_UNKNOWN;
	}
	return true;
}

static void push(const struct walk *walk, uint64_t frame)
{
	struct user_stack *stack = walk->step->stack;
	stack->frames[stack->count++] = frame & FRAME_NAMED ? frame : unwind_address(walk->state);
}

static bool is_in_doubt(const struct walk *walk, int64_t doubted_ns)
{
	if ((int64_t)walk->sample->record->time_ns <= doubted_ns)
		return true;
	/* Classes were unloaded after the JVM was last seen, and there is no telling which. */
	const struct hotspot_note *note =
		jvm_is_gone(walk->jvm) ? notes_find(&walk->sample->notes, NOTE_HOTSPOT) : NULL;
	/* If the count had only just moved, what was read then may still have been an old class. */
	const struct jvm_watch *unloads = &walk->jvm->unloads;
	return note && note->unloads && note->unloads + unloads->has_moved > unloads->value;
}

static void push_calls(const struct walk *walk, uint64_t key, const struct jvm_call *calls,
		       size_t count, int64_t doubted_ns)
{
	struct frame_sink *sink = walk->sample->sink;
	push(walk, count && !is_in_doubt(walk, doubted_ns)
			   ? jvm_frame_of_calls(walk->jvm, sink, key, calls, count)
			   : jvm_frame_named(sink, UNKNOWN_METHOD));
}

static void push_stub(const struct walk *walk, const char *name)
{
	push(walk, jvm_frame_named(walk->sample->sink, name) | FRAME_GLUE);
}

/* The code that ran here can no longer be known, so neither can the size of its frame. */
static enum stack_end end_in_lost_code(const struct walk *walk)
{
	push(walk, jvm_frame_named(walk->sample->sink, UNKNOWN_METHOD));
	return jvm_is_gone(walk->jvm) ? END_FILE_GONE : END_STALE_MAPPING;
}

static enum stack_end move_to(const struct walk *walk, struct jvm_frame caller)
{
	if (!caller.pc)
		return END_UNREADABLE_STACK;
	if (caller.sp < walk->state->sp)
		return END_BAD_FRAME;
	unwind_move_to_caller(walk->state, caller.pc & walk->step->code_mask, caller.sp, caller.fp);
	return END_NONE;
}

/* Only generated code calls a Java method. */
static enum stack_end leave_java(const struct walk *walk, struct jvm_frame caller)
{
	walk->jvm->java_return = caller.pc & walk->step->code_mask;
	if (caller.pc && !jvm_heap_of(walk->jvm, walk->jvm->java_return))
		return END_BAD_FRAME;
	return move_to(walk, caller);
}

static const struct jvm_frame *first_to_lead_on(const struct walk *walk,
						const struct jvm_guesses *guesses,
						enum jvm_evidence least)
{
	for (size_t i = 0; i < guesses->count; i++)
		if (leads_on(walk, guesses->callers[i], least, FRAMES_TO_BELIEVE))
			return &guesses->callers[i];
	return NULL;
}

/* For a frame that ends at `end` or, if registers have been pushed, somewhat above. */
static bool search_upwards(const struct walk *walk, uint64_t end, enum jvm_evidence least,
			   struct jvm_frame *out)
{
	for (uint64_t pushed = 0; pushed <= MAX_PUSHED && !jvm_is_gone(walk->jvm); pushed += 8) {
		*out = caller_at(walk, end + pushed);
		if (leads_on(walk, *out, least, FRAMES_TO_BELIEVE_SEARCH))
			return true;
	}
	return false;
}

/* `room` is for the bytes, unless BPF has sent them. */
static struct reader code_at_pc(const struct walk *walk, uint8_t room[HOTSPOT_CODE_WINDOW])
{
	if (walk->note)
		return reader_of(walk->note->code, sizeof(walk->note->code));
	return reader_of(room, target_read_some(walk->jvm->attachment.memory, walk->state->pc, room,
						HOTSPOT_CODE_WINDOW));
}

/* Follow the instructions at the PC, past any branch that need not be taken, up to `limit`. */
static enum path_event follow(const struct walk *walk, uint64_t limit, struct path *path)
{
	uint8_t room[HOTSPOT_CODE_WINDOW];
	struct reader code = code_at_pc(walk, room);
	uint64_t start = walk->state->pc, target;
	*path = path_from(start, true);
	enum path_event event = PATH_CONTINUES;
	while ((event == PATH_CONTINUES || event == PATH_MAY_JUMP) && path->pc < limit &&
	       path->pc - start < code.size)
		event = path_step(
			path,
			reader_of(code.data + (path->pc - start), code.size - (path->pc - start)),
			&target);
	return event;
}

static void guess_by_rule(const struct walk *walk, const struct rule *rule,
			  struct jvm_guesses *guesses)
{
	const struct unwind_state *state = walk->state;
	uint64_t end = (rule->reg == REG_FP ? state->fp : state->sp) + rule->cfa_offset;
	jvm_guess(guesses, rule->ra_slot ? word_at(walk, end + rule->ra_slot * 8LL) : state->lr,
		  end, rule->fp_slot ? word_at(walk, end + rule->fp_slot * 8LL) : state->fp);
}

/* The rest of the prologue tells what is still missing from the frame. */
static void guess_in_prologue(const struct walk *walk, const struct jvm_blob *blob,
			      const struct path *rest, struct jvm_guesses *guesses)
{
	if (rest->sp.reg != REG_SP)
		return;
	struct rule rule = { (int32_t)(rest->sp.offset + blob->frame_size), .reg = REG_SP,
			     .fp_slot = rest->caller_fp.pushed_to.reg == REG_NONE ? -2 : 0,
			     .ra_slot = rest->return_address.pushed_to.reg == REG_NONE ? -1 : 0 };
	guess_by_rule(walk, &rule, guesses);
}

static void guess_in_method(const struct walk *walk, const struct jvm_blob *blob,
			    struct jvm_guesses *guesses)
{
	uint64_t pc = walk->state->pc, prologue_end = blob->frame_complete;
	if (pc <= blob->verified_entry || !blob->frame_size) {
		guess_frameless(walk, guesses);
		return;
	}
	if (blob->osr_entry > prologue_end && pc >= blob->osr_entry)
		prologue_end = blob->osr_entry + OSR_PROLOGUE_SIZE;
	struct path path;
	struct rule rule;
	enum path_event event = follow(walk, pc < prologue_end ? prologue_end : UINT64_MAX, &path);
	/* An exception leaves by a jump, once the frame has been taken down. */
	if (event == PATH_JUMPS && path.sp.offset > 0 && path.caller_fp.state == ON_STACK)
		guess_ending_at(walk,
				walk->state->sp + path.sp.offset + (ARCH_HAS_LINK_REGISTER ? 0 : 8),
				guesses);
	else if (event == PATH_RETURNS && rule_of_path(&path, &rule))
		guess_by_rule(walk, &rule, guesses);
	else if (pc < prologue_end)
		guess_in_prologue(walk, blob, &path, guesses);
	guess_ending_at(walk, walk->state->sp + blob->frame_size, guesses);
	guess_frameless(walk, guesses);
}

static enum stack_end step_method(const struct walk *walk, const struct jvm_blob *blob,
				  const struct jvm_site *site)
{
	if (site)
		push_calls(walk, site->key, site->calls, site->call_count, site->doubted_ns);
	else
		push_calls(walk, 0, NULL, 0, 0);
	uint64_t end = walk->state->sp + blob->frame_size;
	if (!walk->state->interrupted && site && site->evidence == RETURN_RECORDED)
		return leave_java(walk, caller_at(walk, end));

	struct jvm_guesses guesses = { .count = 0 };
	if (walk->state->interrupted)
		guess_in_method(walk, blob, &guesses);
	else
		guess_ending_at(walk, end, &guesses);
	const struct jvm_frame *caller = first_to_lead_on(walk, &guesses, RETURN_UNKNOWN);
	struct jvm_frame found;
	/* If the likeliest leads to code that is lost, another must not pass over that. */
	if (!caller && !jvm_heap_of(walk->jvm, guesses.callers[0].pc) &&
	    search_upwards(walk, end, RETURN_UNKNOWN, &found))
		caller = &found;
	return leave_java(walk, caller ? *caller : guesses.callers[0]);
}

/* A method's way in and out count for the line that calls it. */
static bool leave_half_built(const struct walk *walk)
{
	struct jvm_guesses guesses = { .count = 0 };
	uint8_t room[HOTSPOT_CODE_WINDOW];
	if (jvm_is_method_entry(walk->jvm, walk->state->pc))
		jvm_guess_entering(walk->jvm, walk->step, &guesses);
	jvm_guess_leaving(walk->step, code_at_pc(walk, room), &guesses);
	const struct jvm_frame *caller = first_to_lead_on(walk, &guesses, RETURN_UNKNOWN);
	return caller && leave_java(walk, *caller) == END_NONE;
}

static enum stack_end step_interpreted(const struct walk *walk)
{
	const struct unwind_state *state = walk->state;
	if (state->has_regs && leave_half_built(walk))
		return END_NONE;
	uint64_t fp = state->fp;
	struct jvm_frame caller = caller_at(walk, fp + 16);
	caller.sp = word_at(walk, fp + INTERPRETED_CALLER_SP);
	/* On aarch64 a frame may lie in the unused part of an interpreted caller's operand stack.
	 */
	if (ARCH_HAS_LINK_REGISTER && is_above(fp + 16, caller.sp, INTERPRETED_MAX_LOCALS))
		caller.sp = fp + 16;
	struct jvm_call call = interpreted_call(walk, fp);
	/* The frame is told of the current bytecode only before a call. */
	uint64_t current = state->regs[jvm_bytecode_register];
	if (state->has_regs && current && has_bytecode(call.method, current))
		call.bytecode = (int32_t)(current - call.method->bytecodes);
	if (call.method)
		push_calls(walk, jvm_calls_key(&call, 1), &call, 1, call.method->doubted_ns);
	else
		push_calls(walk, 0, NULL, 0, 0);
	if (!is_above(fp, state->sp, INTERPRETED_MAX_LOCALS))
		return END_BAD_FRAME;
	if (caller.pc && !is_above(caller.sp, fp, INTERPRETED_MAX_LOCALS))
		return caller.sp ? END_BAD_FRAME : END_UNREADABLE_STACK;
	return leave_java(walk, caller);
}

static bool is_native_code(const struct walk *walk, uint64_t pc)
{
	const struct mapping *mapping = address_space_find(process_space(walk->sample->process),
							   pc & walk->step->code_mask);
	return mapping && mapping->file && !jvm_heap_of(walk->jvm, pc);
}

/* Compiled code leaves FP alone, or uses it for data, so it may be that of a frame further up. */
static bool may_own_fp(const struct walk *walk)
{
	const struct unwind_state *state = walk->state;
	return is_above(state->fp, state->sp, MAX_STUB_FRAME) &&
	       !interpreted_call(walk, state->fp).method;
}

static void guess_in_stub(const struct walk *walk, const struct jvm_blob *blob,
			  struct jvm_guesses *guesses)
{
	const struct unwind_state *state = walk->state;
	if (state->interrupted && blob->kind == BLOB_STUB) {
		struct path path;
		struct rule rule;
		enum path_event event = follow(walk, UINT64_MAX, &path);
		struct anchored saved_fp = path.caller_fp.pushed_to;
		if (event == PATH_RETURNS && rule_of_path(&path, &rule))
			guess_by_rule(walk, &rule, guesses);
		else if (saved_fp.reg == REG_SP && saved_fp.offset >= -16 && saved_fp.offset < 0)
			guess_frameless(walk, guesses);
		else if (path.fp.reg == REG_SP &&
			 !path.fp.offset) /* about to point at its record */
			guess_ending_at(walk, state->sp + 16, guesses);
	}
	if (blob->frame_size)
		guess_ending_at(walk, state->sp + blob->frame_size, guesses);
	if ((blob->kind == BLOB_STUB || (ARCH_HAS_LINK_REGISTER && !state->interrupted)) &&
	    may_own_fp(walk))
		guess_ending_at(walk, state->fp + 16, guesses);
	if (state->interrupted)
		guess_frameless(walk, guesses);
	if (state->has_regs && blob->kind == BLOB_TRAMPOLINE)
		jvm_guess_adapting(walk->jvm, walk->step, guesses);
}

/* An adapter that calls the VM has pushed every register, one of which points at its own start. */
static bool is_pointed_at(const struct walk *walk, uint64_t slot)
{
	for (uint64_t at = slot - MAX_PUSHED_INTEGERS; at < slot; at += 8)
		if (word_at(walk, at) == slot)
			return true;
	return false;
}

/* For a stub that has pushed registers, and kept no record of how many. */
static enum stack_end search_from_stub(const struct walk *walk, const struct jvm_blob *blob)
{
	const struct unwind_state *state = walk->state;
	for (uint64_t pushed = 0; pushed <= MAX_PUSHED && !jvm_is_gone(walk->jvm); pushed += 8) {
		uint64_t slot = state->sp + pushed;
		struct jvm_frame found = { word_at(walk, slot), slot + 8, state->fp };
		if (jvm_heap_of(walk->jvm, found.pc) &&
		    (blob->kind == BLOB_STUB ? pushed <= MAX_PUSHED_INTEGERS
					     : is_pointed_at(walk, slot)) &&
		    leads_on(walk, found, RETURN_FOLLOWS_CALL, FRAMES_TO_BELIEVE_SEARCH))
			return move_to(walk, found);
	}
	return END_NO_UNWIND_INFO;
}

static enum stack_end step_stub(const struct walk *walk, const struct jvm_blob *blob)
{
	push_stub(walk, blob->name);
	struct jvm_guesses guesses = { .count = 0 };
	guess_in_stub(walk, blob, &guesses);
	const struct jvm_frame *caller = first_to_lead_on(walk, &guesses, RETURN_FOLLOWS_CALL);
	if (caller)
		return move_to(walk, *caller);
	/* The VM calls some stubs itself; but FP may also be that of its call into Java. */
	for (size_t i = 0; i < guesses.count && blob->kind == BLOB_STUB; i++) {
		struct jvm_frame guess = guesses.callers[i];
		if (!is_native_code(walk, guess.pc))
			continue;
		for (uint64_t at = walk->state->sp; at < guess.sp; at += 8)
			if (word_at(walk, at) == walk->jvm->call_stub_return &&
			    word_at(walk, at - 8) == walk->state->fp)
				guess.pc = 0;
		if (guess.pc)
			return move_to(walk, guess);
	}
	return ARCH_HAS_LINK_REGISTER ? END_NO_UNWIND_INFO : search_from_stub(walk, blob);
}

/* A stub that has called Java was called by native code, and has a frame record. */
static enum stack_end step_entry(const struct walk *walk, const char *name)
{
	push_stub(walk, name);
	struct jvm_frame caller = caller_at(walk, walk->state->fp + 16);
	if (!is_above(walk->state->fp, walk->state->sp, MAX_STUB_FRAME) ||
	    (caller.pc && !is_native_code(walk, caller.pc)))
		return END_BAD_FRAME;
	return move_to(walk, caller);
}

static enum stack_end step_interrupted(struct walk *walk)
{
	struct jvm *jvm = walk->jvm;
	uint64_t pc = walk->state->pc;
	const struct hotspot_note *note = notes_find(&walk->sample->notes, NOTE_HOTSPOT);
	if (walk->state->has_regs && note && note->head.size == sizeof(*note))
		walk->note = note;
	bool is_noted = walk->note && walk->note->block;
	struct jvm_blob *blob =
		is_noted ? jvm_blob_noted(jvm, pc, walk->note) : jvm_blob_at(jvm, pc, false);
	if (!blob || (!is_noted && (int64_t)walk->sample->record->time_ns <= blob->doubted_ns))
		return end_in_lost_code(walk);
	if (blob->kind == BLOB_INTERPRETER)
		return step_interpreted(walk);
	if (jvm_blob_is_method(blob))
		return step_method(walk, blob, jvm_site_interrupted(jvm, blob, pc));
	return step_stub(walk, blob);
}

enum stack_end jvm_step(struct jvm *jvm, struct runtime_sample *sample, struct foreign_step *step)
{
	struct unwind_state *state = step->state;
	struct walk walk = { jvm, sample, step, state };
	bool is_from_java = EXCHANGE(jvm->java_return, 0) == state->pc;
	if (state->interrupted)
		return step_interrupted(&walk);
	if (state->pc == jvm->call_stub_return)
		return step_entry(&walk, "[call stub]");
	const struct jvm_site *site =
		site_of(&walk, &(struct jvm_frame){ state->pc, state->sp, state->fp });
	if (!site)
		return end_in_lost_code(&walk);
	const struct jvm_blob *blob = site->blob;
	if (blob->kind == BLOB_INTERPRETER)
		return step_interpreted(&walk);
	if (jvm_blob_is_method(blob))
		return site->evidence < (is_from_java ? RETURN_UNKNOWN : RETURN_FOLLOWS_CALL)
			       ? end_in_lost_code(&walk)
			       : step_method(&walk, blob, site);
	if (!is_from_java)
		return step_stub(&walk, blob);
	/* A virtual thread that has been parked returns to a stub, which fetches its next frames.
	 */
	return site->evidence == RETURN_FOLLOWS_CALL ? step_entry(&walk, blob->name)
						     : END_UNREADABLE_STACK;
}
