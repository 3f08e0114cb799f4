#include "userspace/unwind/go_rules.h"

#include "base/text.h"

enum {
	MAX_FRAME_SIZE = 1 << 30,
	MAX_PADDING = 64,
	MAX_ROLE_NAME = 40,
};

enum shape {
	SHAPE_PLAIN,
	SHAPE_ROOT,
	SHAPE_CLONE,	  /* landmarks: the system call, and the parent's return */
	SHAPE_C_FRAME,	  /* its frame record is where C has it, from the landmark on */
	SHAPE_TAIL_CALLS, /* past the landmark it has popped its frame, unknown to the table */
};

struct go_role {
	const char *name;
	bool is_assembly; /* which tells it from a wrapper of the same name */
	enum go_move move;
	enum shape shape;
	const struct go_instruction *landmarks[2];
};

static const struct go_role roles[] = {
	{ "runtime.systemstack", true, GO_SYSTEM_STACK, SHAPE_TAIL_CALLS, { &go_frame_pop } },
	{ "runtime.asmcgocall", true, GO_CGO_CALL },
	{ "runtime.cgocallback", true, GO_CALLBACK },
	{ "runtime.mcall", true, GO_YIELD },
	{ "runtime.morestack", true, GO_GROW },
	{ "runtime.morestack_noctxt", true, GO_GROW },
	{ "gogo", true, GO_RESUME },
	{ "runtime.execute", false, GO_CHANGE },
	{ "runtime.coroswitch_m", false, GO_CHANGE },
	{ "runtime.asyncPreempt", true, GO_INJECTED },
	{ "runtime.sigpanic0", true, GO_INJECTED },
	{ "runtime.sigpanic", false, GO_INJECTED },
	{ "runtime.sigtramp", true, GO_HANDLER },
	{ "runtime.cgoSigtramp", true, GO_HANDLER },
	{ "crosscall2", true, .shape = SHAPE_C_FRAME, .landmarks = { &go_record_store } },
	{ "runtime.clone", true, .shape = SHAPE_CLONE,
	  .landmarks = { &go_system_call, &go_return } },
};
static const struct go_role trampoline = { .shape = SHAPE_PLAIN }, root = { .shape = SHAPE_ROOT };

static const struct go_role *role_of(const struct go_table *table,
				     const struct go_function *function)
{
	char name[MAX_ROLE_NAME];
	region_string(&table->names, function->name, name, sizeof(name));
	bool is_assembly = function->flags & GO_IS_ASSEMBLY;
	for (const struct go_role *role = roles; role < roles + ARRAY_LEN(roles); role++)
		if (role->is_assembly == is_assembly && !strcmp(name, role->name))
			return role;
	if (is_assembly && text_starts_with(name, "runtime.sigreturn"))
		return &trampoline;
	bool is_entry = is_assembly && text_starts_with(name, "_rt0_") && !strstr(name, "_lib");
	return is_entry || function->flags & GO_IS_TOP_FRAME ? &root : NULL;
}

static void find_landmarks(struct go_cursor *cursor)
{
	uint8_t code[GO_MAX_CODE];
	size_t size = go_file_code(cursor->view->fd, cursor->view->elf, &cursor->function, code);
	const uint8_t *from = code;
	for (size_t i = 0; i < ARRAY_LEN(cursor->landmarks); i++) {
		const struct go_instruction *wanted = cursor->role->landmarks[i];
		if (!wanted || !wanted->size ||
		    !(from = memmem(from, code + size - from, wanted->bytes, wanted->size)))
			return;
		from += wanted->size;
		cursor->landmarks[i] = cursor->function.start + (from - code);
	}
}

static bool enter_function(struct go_cursor *cursor, uint64_t vaddr)
{
	struct go_function *function = &cursor->function;
	if (!go_table_find(cursor->table, vaddr, function) || vaddr < function->start ||
	    vaddr >= function->end) {
		function->end = 0;
		return false;
	}
	cursor->role = role_of(cursor->table, function);
	memset(cursor->landmarks, 0, sizeof(cursor->landmarks));
	if (cursor->role && cursor->role->landmarks[0])
		find_landmarks(cursor);

	/* The first run is the entry, where there is no frame yet. */
	struct go_runs *sizes = &cursor->sizes;
	go_runs_start(sizes, cursor->table, function, function->stack_table);
	bool has_frame = go_runs_seek(sizes, function->start) && go_runs_seek(sizes, sizes->end);
	cursor->frame_size = has_frame ? CLAMP(sizes->value, 0, MAX_FRAME_SIZE) : 0;
	cursor->frame_start = has_frame ? sizes->start : 0;
	go_runs_start(sizes, cursor->table, function, function->stack_table);
	return true;
}

/* An address, and how far its rule is known to hold. */
struct stretch {
	uint64_t start, end;
};

static bool is_before(struct stretch *stretch, uint64_t boundary)
{
	if (stretch->start >= boundary)
		return false;
	stretch->end = MIN(stretch->end, boundary);
	return true;
}

static bool has_frame_pointer(const struct go_cursor *cursor, struct stretch *stretch)
{
	struct go_margins margins = go_frame_margins(cursor);
	return cursor->sizes.value > 0 && !is_before(stretch, cursor->frame_start + margins.head) &&
	       is_before(stretch, cursor->sizes.end - margins.tail);
}

/* Such as calls to the vDSO, which align SP or move it to the thread's own stack. */
static struct rule rule_of_moved_sp(const struct go_cursor *cursor, struct stretch *stretch,
				    struct rule rule)
{
	if (!cursor->frame_size)
		return (struct rule){ .kind = RULE_GO, .operand = GO_UNKNOWN };
	if (has_frame_pointer(cursor, stretch)) {
		rule.reg = REG_FP;
		rule.cfa_offset = -8 * rule.fp_slot;
	}
	return rule;
}

static struct rule rule_of_role(const struct go_cursor *cursor, struct stretch *stretch,
				struct rule rule)
{
	const struct go_role *role = cursor->role;
	const uint64_t *landmarks = cursor->landmarks;
	if (role == &trampoline)
		return (struct rule){ .kind = RULE_SIGNAL };
	if (role->shape == SHAPE_ROOT)
		return (struct rule){ .kind = RULE_ROOT };
	if (role->shape == SHAPE_CLONE && landmarks[1] && !is_before(stretch, landmarks[0]))
		rule.kind = is_before(stretch, landmarks[1]) ? RULE_CLONE : RULE_ROOT;
	if (role->shape == SHAPE_C_FRAME && landmarks[0] && cursor->sizes.value) {
		bool is_stored = !is_before(stretch, landmarks[0]);
		rule.ra_slot = is_stored ? -1 : 0;
		rule.fp_slot = is_stored ? -2 : 0;
	}
	if (role->shape == SHAPE_TAIL_CALLS && landmarks[0] && !is_before(stretch, landmarks[0]))
		return go_frame_rule(cursor, 0);
	if (!role->move || (role->move == GO_CGO_CALL && cursor->frame_size &&
			    !has_frame_pointer(cursor, stretch)))
		return rule;
	rule.kind = RULE_GO;
	rule.operand = role->move;
	return rule;
}

static struct rule rule_of_stretch(struct go_cursor *cursor, struct stretch *stretch)
{
	const struct go_function *function = &cursor->function;
	struct go_runs *sizes = &cursor->sizes;
	is_before(stretch, function->end);
	/* Go's own linker puts C and trampolines among the functions, without tables. */
	if (!go_runs_seek(sizes, stretch->start))
		return (struct rule){ .kind = RULE_NO_CFI };
	bool is_padded = function->end - sizes->end < MAX_PADDING && go_runs_is_last(sizes);
	if (!is_padded)
		is_before(stretch, sizes->end);

	if (sizes->value % 8 || sizes->value > MAX_FRAME_SIZE)
		return (struct rule){ .kind = RULE_GO, .operand = GO_UNKNOWN };
	struct rule rule = go_frame_rule(cursor, sizes->value);
	if (rule.kind != RULE_OFFSET)
		return rule;
	/* FP is saved after the frame is made. Only C, which calls assembly, may miss it. */
	bool is_new_frame = cursor->role && sizes->start == cursor->frame_start &&
			    is_before(stretch, cursor->frame_start + 1);
	if (is_new_frame)
		rule.fp_slot = 0;
	if (cursor->role)
		return rule_of_role(cursor, stretch, rule);
	return function->flags & GO_WRITES_SP ? rule_of_moved_sp(cursor, stretch, rule) : rule;
}

void go_cursor_start(struct go_cursor *cursor, struct go_rules *rules, struct binary_view *view)
{
	/* The pager knows files by descriptors, which are used again. */
	if (view->paged_id != view->binary_id || view->paged_fd != view->fd)
		pager_forget(&view->pager, view->fd);
	view->paged_id = view->binary_id;
	view->paged_fd = view->fd;
	if (!EXCHANGE(rules->is_read, true)) {
		struct go_sections sections = go_file_sections(view->fd, view->elf, &view->pager);
		go_table_read(&rules->table, &sections);
		view->work += EXCHANGE(view->pager.work, 0);
	}
	go_table_move(&rules->table, &view->pager, view->fd);
	cursor->table = &rules->table;
	cursor->view = view;
	cursor->function.end = 0;
}

struct rule go_cursor_rule(struct go_cursor *cursor, uint64_t vaddr, uint64_t *end)
{
	/* Go has kept frame pointers since 1.12, and its first frame has a null one. */
	if (!cursor->table->function_count)
		return (struct rule){ .kind = RULE_FRAME_POINTER, .operand = true };
	struct stretch stretch = { vaddr, *end };
	struct rule rule = { .kind = RULE_NO_CFI };
	if (vaddr < cursor->function.end || enter_function(cursor, vaddr))
		rule = rule_of_stretch(cursor, &stretch);
	else
		is_before(&stretch, go_table_start(cursor->table, 0));
	cursor->view->work += EXCHANGE(cursor->view->pager.work, 0);
	*end = stretch.end;
	return rule;
}
