#include "userspace/unwind/full_step.h"
#include "userspace/unwind/unwinder_internal.h"

struct walk {
	struct unwinder *unwinder;
	struct process *process;
	const struct foreign_code *foreign;
	struct stack_memory memory;
	struct unwind_state state;
	bool notes_wants;
	uint64_t work_limit; /* of the view */
	/* Following every register costs a search of the CFI for each frame, so it is a second try.
	 */
	bool follows_registers;
	struct register_set registers;
};

enum caller {
	NO_RETURN_ADDRESS,
	ROOT_CALLER,
	OTHER_CALLER
};

/* What a word of the stack is, if the stack above it starts at `sp`. */
static enum caller classify_word(struct walk *walk, uint64_t word, uint64_t sp)
{
	struct mapping *mapping = address_space_find(process_space(walk->process), word - 1);
	if (!mapping)
		return NO_RETURN_ADDRESS;
	struct binary_view *view = &walk->unwinder->view;
	struct binary_rules *rules = unwinder_open(walk->unwinder, walk->process, mapping);
	if (!rules || !mapping->segment)
		return OTHER_CALLER;
	uint64_t vaddr = mapping_elf_vaddr(mapping, word);
	if (!code_follows_call(view, vaddr))
		return rule_infer(view, vaddr, true).kind == RULE_SIGNAL ? OTHER_CALLER
									 : NO_RETURN_ADDRESS;
	enum rule_kind kind = rules_at(rules, view, vaddr - 1, false).kind;
	bool is_entry = kind == RULE_NO_CFI && sp == (walk->state.initial_sp & ~15ULL);
	return kind == RULE_ROOT || is_entry ? ROOT_CALLER : OTHER_CALLER;
}

/*
 * What calls main or a thread's function never returns, so its instructions do not tell its size.
 * But if the first return address above it is the root's, no frame can lie between the two.
 */
static struct rule rule_below_root(struct walk *walk)
{
	enum {
		MAX_FRAME_SIZE = 256
	};
	const struct unwind_state *state = &walk->state;
	enum caller caller = NO_RETURN_ADDRESS;
	int32_t size = 0;
	for (uint64_t word; caller == NO_RETURN_ADDRESS && size < MAX_FRAME_SIZE &&
			    stack_memory_read(&walk->memory, state->sp + size, &word);) {
		size += sizeof(word);
		caller = classify_word(walk, word, state->sp + size);
	}
	/* A frame that FP points into may vary in size. The caller's FP is lost, so spoil it. */
	if (caller != ROOT_CALLER || state->fp - state->sp < (uint64_t)size)
		return (struct rule){ .kind = RULE_NO_CFI };
	return (struct rule){ size, RULE_OFFSET, REG_SP, .fp_slot = -1, .ra_slot = -1 };
}

static bool has_overspent(const struct walk *walk)
{
	return walk->unwinder->view.work >= walk->work_limit;
}

static struct rule find_rule(struct walk *walk, struct mapping *mapping, uint64_t vaddr,
			     struct code_range *range)
{
	struct unwinder *unwinder = walk->unwinder;
	struct binary_rules *rules =
		has_overspent(walk) ? NULL : unwinder_open(unwinder, walk->process, mapping);
	if (!rules)
		return (struct rule){ .kind = RULE_MISSING };
	struct rule rule =
		rules_around(rules, &unwinder->view, vaddr, walk->state.interrupted, range);
	if (rule.kind == RULE_NO_CFI && !ARCH_HAS_LINK_REGISTER &&
	    !unwind_is_at_entry(&walk->state))
		rules_keep(rules, vaddr, rule = rule_below_root(walk));
	return rule;
}

static struct cached_rule *cache_set(struct unwinder *unwinder, uint32_t binary_id, uint64_t key)
{
	return unwinder->cache[abi_mix((uint64_t)binary_id << 40, key) % RULE_CACHE_SETS];
}

/* A hit moves to the first way and a new rule to the last, so leaves do not push callers out. */
static bool cache_find(struct cached_rule *set, uint32_t binary_id, uint64_t vaddr)
{
	if (vaddr - set[0].start < set[0].size && set[0].binary_id == binary_id)
		return true;
	if (vaddr - set[1].start >= set[1].size || set[1].binary_id != binary_id)
		return false;
	set[1] = EXCHANGE(set[0], set[1]);
	return true;
}

/* A rule is kept by its address, and by its neighbourhood, as it often holds for a whole body. */
static struct rule cached_rule(struct walk *walk, struct mapping *mapping, uint64_t vaddr)
{
	enum {
		NEIGHBOURHOOD_SHIFT = 9
	};
	struct unwinder *unwinder = walk->unwinder;
	uint32_t id = mapping->binary->id;
	struct cached_rule *exact = cache_set(unwinder, id, vaddr);
	if (cache_find(exact, id, vaddr))
		return exact->rule;
	struct cached_rule *near = cache_set(unwinder, id, ~(vaddr >> NEIGHBOURHOOD_SHIFT)), found;
	if (cache_find(near, id, vaddr)) {
		found = *near;
	} else {
		struct code_range range;
		found.rule = find_rule(walk, mapping, vaddr, &range);
		if (found.rule.kind == RULE_MISSING)
			return found.rule;
		if (range.end - range.start > UINT32_MAX)
			range = (struct code_range){ vaddr, vaddr + 1 };
		found = (struct cached_rule){ range.start, range.end - range.start, id,
					      found.rule };
		if (found.size > 1)
			near[1] = EXCHANGE(near[0], found);
	}
	if (found.size == 1 || !walk->state.interrupted)
		exact[1] = found;
	return found.rule;
}

static struct rule rule_of_frame(struct walk *walk, struct mapping *mapping, uint64_t address)
{
	if (mapping->file && !mapping->binary &&
	    files_open(&walk->unwinder->processes->files, mapping, &walk->process->witness) < 0)
		return (struct rule){ .kind = RULE_MISSING };
	if (!mapping->segment ||
	    elf_is_generated(&mapping->binary->elf, mapping_elf_vaddr(mapping, address)))
		return (struct rule){ .kind = RULE_FRAME_POINTER };
	struct rule rule = cached_rule(walk, mapping, mapping_elf_vaddr(mapping, address));
	if (rule.kind == RULE_NO_CFI && !unwind_is_at_entry(&walk->state))
		rule.kind = RULE_FRAME_POINTER;
	return rule;
}

static enum stack_end step_with_registers(struct walk *walk, struct mapping *mapping,
					  const struct rule *rule)
{
	struct unwinder *unwinder = walk->unwinder;
	struct unwind_state *state = &walk->state;
	register_set_update(&walk->registers, state);
	if (rule->kind == RULE_SIGNAL) {
		register_set_from_signal(&walk->registers, &walk->memory, state->sp);
		return unwind_step(state, rule, &walk->memory, unwinder->code_mask);
	}
	struct cfi_cursor cursor;
	struct binary_rules *rules =
		mapping->segment && rule->kind != RULE_ROOT && !state->sp_guessed
			? unwinder_open(unwinder, walk->process, mapping)
			: NULL;
	if (rules && rules_seek_row(rules, &unwinder->view,
				    mapping_elf_vaddr(mapping, unwind_address(state)), &cursor))
		return full_step(state, &walk->registers, &cursor, &walk->memory,
				 unwinder->code_mask);
	walk->registers.known = 0;
	enum stack_end end = unwind_step(state, rule, &walk->memory, unwinder->code_mask);
	return end == END_COLD ? END_NO_UNWIND_INFO : end;
}

static enum stack_end step_foreign(struct walk *walk, struct mapping *mapping,
				   struct user_stack *stack)
{
	struct foreign_step step = { mapping, &walk->state, &walk->memory, stack,
				     walk->unwinder->code_mask };
	enum stack_end end = walk->foreign->step(walk->foreign->context, &step);
	if (end != END_COLD)
		walk->registers.known = 0;
	return end;
}

static enum stack_end walk_frames(struct walk *walk, struct user_stack *stack)
{
	struct address_space *space = process_space(walk->process);
	struct mapping *mapping = NULL;
	/* A foreign step may push no frame, and its stack may be made to loop. */
	size_t steps_left = 8UL * MAX_USER_FRAMES;
	for (enum stack_end end = END_NONE;;) {
		if (end != END_NONE)
			return end;
		if (stack->count == MAX_USER_FRAMES || !steps_left--)
			return END_TOO_DEEP;
		uint64_t address = unwind_address(&walk->state);
		if (!mapping || address < mapping->start || address >= mapping->end) {
			if (!(mapping = address_space_find(space, address)))
				return END_NO_MAPPING;
			mapping->is_sampled = true;
		}
		if (walk->foreign && (end = step_foreign(walk, mapping, stack)) != END_COLD)
			continue;
		stack->frames[stack->count++] = address;
		if (walk->notes_wants)
			unwinder_want(walk->unwinder, walk->process, address);

		struct rule rule = rule_of_frame(walk, mapping, address);
		if ((rule.kind == RULE_MISSING || walk->follows_registers) && has_overspent(walk))
			end = END_TOO_COSTLY;
		else if (rule.kind == RULE_MISSING)
			end = END_FILE_GONE;
		else if (walk->follows_registers)
			end = step_with_registers(walk, mapping, &rule);
		else
			end = unwind_step(&walk->state, &rule, &walk->memory,
					  walk->unwinder->code_mask);
	}
}

void unwinder_finish(struct unwinder *unwinder, struct process *process,
		     const struct unwind_state *state, struct reader stack_pieces,
		     const struct notes *notes, const struct foreign_code *foreign,
		     struct user_stack *stack)
{
	struct walk walk;
	walk.unwinder = unwinder;
	walk.process = process;
	walk.foreign = foreign;
	walk.notes_wants = unwinder_note_cold(unwinder, process);
	uint64_t work_before = unwinder->view.work;
	walk.work_limit = work_before + allowance_left(&unwinder->allowances, process,
						       unwinder->processes->files.now_ns);
	stack_memory_init(&walk.memory, stack_pieces);
	stack_memory_add_notes(&walk.memory, notes);
	size_t walked = stack->count;
	walk.follows_registers = false;
	do {
		walk.state = *state;
		walk.registers.known = 0;
		stack->count = walked;
		stack->end = walk_frames(&walk, stack);
		walk.follows_registers = true;
	} while (stack->end == END_COLD);
	allowance_spend(&unwinder->allowances, process, unwinder->view.work - work_before);
}
