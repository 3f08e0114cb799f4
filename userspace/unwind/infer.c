#include "userspace/unwind/infer.h"

enum {
	MAX_INSTRUCTIONS = 2048,
	MAX_PENDING = 32,
	MAX_TARGETS = 128
};

static bool set_slot(int16_t *slot, const struct whereabouts *value, struct anchored cfa)
{
	int64_t offset = value->slot.offset - cfa.offset;
	*slot = value->state == ON_STACK ? (int16_t)(offset / 8) : 0;
	return value->state == UNCHANGED ||
	       (value->state == ON_STACK && value->slot.reg == cfa.reg && offset < 0 &&
		*slot * 8 == offset);
}

bool rule_of_path(const struct path *path, struct rule *rule)
{
	struct anchored cfa = path->sp;
	*rule = (struct rule){ .kind = RULE_OFFSET,
			       .reg = cfa.reg,
			       .cfa_offset = (int32_t)cfa.offset };
	return cfa.reg != REG_NONE && cfa.offset >= 0 && cfa.offset == rule->cfa_offset &&
	       path_is_aligned(path) && set_slot(&rule->fp_slot, &path->caller_fp, cfa) &&
	       set_slot(&rule->ra_slot, &path->return_address, cfa);
}

struct search {
	struct path pending[MAX_PENDING];
	uint64_t targets[MAX_TARGETS];
	size_t pending_count, target_count;
};

static void follow_later(struct search *search, struct path path, uint64_t target)
{
	for (size_t i = 0; i < search->target_count; i++)
		if (search->targets[i] == target)
			return;
	if (search->target_count == MAX_TARGETS || search->pending_count == MAX_PENDING)
		return;
	search->targets[search->target_count++] = path.pc = target;
	search->pending[search->pending_count++] = path;
}

struct path path_from(uint64_t pc, bool interrupted)
{
	return (struct path){
		.pc = pc,
		.sp = { REG_SP },
		.fp = { REG_FP },
		.caller_fp = { UNCHANGED, unanchored, unanchored },
		.return_address = { interrupted ? UNCHANGED : OVERWRITTEN, unanchored, unanchored },
		.sp_at_call = interrupted ? unanchored : (struct anchored){ REG_SP },
	};
}

/* All that the view's last read of code holds from `vaddr` on. */
struct code_window {
	uint64_t vaddr;
	struct reader bytes;
};

static struct reader code_at(struct code_window *window, struct binary_view *view, uint64_t vaddr)
{
	uint64_t skip = vaddr - window->vaddr;
	if (skip < window->bytes.size && window->bytes.size - skip >= MAX_INSTRUCTION_SIZE)
		return reader_of(window->bytes.data + skip, window->bytes.size - skip);
	*window = (struct code_window){ vaddr, binary_view_code(view, vaddr) };
	return window->bytes;
}

static struct rule follow_to_return(struct binary_view *view, uint64_t pc, bool interrupted)
{
	struct search search;
	search.pending_count = search.target_count = 0;
	struct path path = path_from(pc, interrupted);
	struct code_window code = { 0 };
	for (int steps = 0; steps < MAX_INSTRUCTIONS; steps++) {
		uint64_t target = 0;
		struct rule rule;
		view->work += MAX_INSTRUCTION_SIZE / 2;
		enum path_event event = path_step(&path, code_at(&code, view, path.pc), &target);
		if (event == PATH_IS_SIGNAL_RETURN && !steps)
			return (struct rule){ .kind = RULE_SIGNAL };
		if (event == PATH_RETURNS && rule_of_path(&path, &rule))
			return rule;
		if (event == PATH_JUMPS || event == PATH_MAY_JUMP)
			follow_later(&search, path, target);
		if (event == PATH_CONTINUES || event == PATH_MAY_JUMP)
			continue;
		if (!search.pending_count)
			break;
		path = search.pending[--search.pending_count];
	}
	return (struct rule){ .kind = RULE_NO_CFI };
}

static bool find_clone_stub(struct binary_view *view, uint64_t pc, struct clone_stub *out)
{
	enum {
		STUB_SIZE = 48
	};
	uint64_t first = pc - STUB_SIZE;
	struct elf_extent rest = elf_extent_from(view->elf, first);
	struct reader code =
		binary_view_read(view, &view->code, rest.offset, MIN(rest.size, 2 * STUB_SIZE));
	for (size_t at = 0; at < MIN(reader_left(&code), STUB_SIZE); at++)
		if (clone_stub_match(reader_of(code.data + at, MIN(code.size - at, STUB_SIZE)),
				     first + at, out) &&
		    out->shared <= pc && pc < out->end)
			return true;
	return false;
}

static bool is_inside_signal_return(struct binary_view *view, uint64_t pc)
{
	for (size_t i = 0; i < ARRAY_LEN(signal_return_ends); i++) {
		struct path path = path_from(pc - signal_return_ends[i], true);
		uint64_t target;
		if (path_step(&path, binary_view_code(view, path.pc), &target) ==
		    PATH_IS_SIGNAL_RETURN)
			return true;
	}
	return false;
}

struct rule rule_infer(struct binary_view *view, uint64_t pc, bool interrupted)
{
	struct clone_stub stub;
	bool is_in_clone = find_clone_stub(view, pc, &stub); /* first: its read serves the rest */
	if (interrupted && is_inside_signal_return(view, pc))
		return (struct rule){ .kind = RULE_SIGNAL };
	if (is_in_clone && pc >= stub.child)
		return (struct rule){ .kind = RULE_ROOT };
	struct rule rule = follow_to_return(view, pc, interrupted);
	if (is_in_clone && rule.kind == RULE_OFFSET)
		rule.kind = RULE_CLONE;
	return rule;
}

bool code_follows_call(struct binary_view *view, uint64_t vaddr)
{
	for (uint64_t length = 2, target; length <= 8; length++) {
		struct path path = path_from(vaddr - length, true);
		path_step(&path, binary_view_code(view, path.pc), &target);
		if (path.pc == vaddr && path.sp_at_call.reg != REG_NONE)
			return true;
	}
	return false;
}
