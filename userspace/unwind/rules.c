#include "userspace/unwind/rules.h"

#include <dwarf.h>

enum {
	MAX_INFERRED = 4096
};

static const struct rule full_cfi = { .kind = RULE_FULL_CFI }, no_cfi = { .kind = RULE_NO_CFI };

static bool set_base(struct rule *rule, uint64_t dwarf_reg, int64_t offset)
{
	rule->reg = register_from_dwarf(dwarf_reg);
	rule->cfa_offset = (int32_t)offset;
	return rule->reg != REG_NONE && rule->reg != REG_PC && rule->cfa_offset == offset;
}

/* Expressions that begin with a register and an offset. @return what follows. */
static struct reader expression_base(const struct cfi_place *place, struct rule *rule)
{
	struct reader r = reader_of(place->expression, place->expression_size);
	unsigned reg = reader_u8(&r) - DW_OP_breg0;
	r.failed |= reg >= 32 || !set_base(rule, reg, reader_sleb(&r));
	return r;
}

/* Linkers describe a whole PLT as SP + offset + (PC % 16 >= threshold) * 8. */
static bool match_plt(struct reader r, struct rule *rule)
{
	static const uint8_t before[] = { DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and };
	static const uint8_t after[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };
	if (reader_left(&r) != sizeof(before) + 1 + sizeof(after) ||
	    register_from_dwarf(16) != REG_PC)
		return false;
	const uint8_t *ops = reader_take(&r, reader_left(&r));
	rule->kind = RULE_PLT;
	rule->operand = ops[sizeof(before)] - DW_OP_lit0;
	return !memcmp(ops, before, sizeof(before)) &&
	       !memcmp(ops + sizeof(before) + 1, after, sizeof(after)) && rule->operand >= 0 &&
	       rule->operand <= 16;
}

/* Code that realigns its stack keeps the old SP in a slot. */
static bool match_load(struct reader r, struct rule *rule)
{
	if (reader_u8(&r) != DW_OP_deref)
		return false;
	uint64_t addend = 0;
	if (reader_left(&r))
		addend = reader_u8(&r) == DW_OP_plus_uconst ? reader_uleb(&r) : UINT64_MAX;
	rule->kind = RULE_LOAD;
	rule->operand = (int32_t)addend;
	return !r.failed && !reader_left(&r) && addend <= INT32_MAX;
}

static bool set_cfa(struct rule *rule, const struct cfi_place *cfa)
{
	rule->kind = RULE_OFFSET;
	if (cfa->how != CFI_IS_EXPRESSION)
		return cfa->how == CFI_IS_OFFSET && set_base(rule, cfa->reg, cfa->offset);
	struct reader rest = expression_base(cfa, rule);
	return match_plt(rest, rule) || match_load(rest, rule);
}

static bool set_slot(int16_t *slot, const struct cfi_place *place)
{
	if (place->how != CFI_AT_OFFSET)
		return place->how == CFI_SAME;
	*slot = (int16_t)(place->offset / 8);
	return *slot && *slot != SLOT_AT_FP && *slot * 8 == place->offset;
}

static bool set_fp_slot(struct rule *rule, const struct cfi_place *place)
{
	if (place->how != CFI_AT_EXPRESSION)
		return place->how == CFI_UNDEFINED || set_slot(&rule->fp_slot, place);
	struct rule base = { 0 };
	struct reader rest = expression_base(place, &base);
	rule->fp_slot = SLOT_AT_FP;
	return !rest.failed && !reader_left(&rest) && base.reg == REG_FP && !base.cfa_offset;
}

/*
 * On aarch64 a PLT pushes 16 bytes, LR among them, on its way to the loader. glibc's CFI for lazy
 * binding leaves them out of the frame, and so has LR above what it calls the caller's SP.
 */
static void include_plt_push(struct rule *rule, const struct cfi_cursor *cursor)
{
	/* It also says so one instruction late. */
	static const uint8_t lr_above_cfa[] = { DW_CFA_offset_extended_sf, 30, 0x7f };
	struct reader rest = cursor->fde.program;
	const uint8_t *next = reader_take(&rest, sizeof(lr_above_cfa));
	if (cursor->start == cursor->fde.start && !rest.failed &&
	    !memcmp(next, lr_above_cfa, sizeof(lr_above_cfa)))
		rule->ra_slot = 1;
	if (rule->kind != RULE_OFFSET || rule->ra_slot != 1 || rule->fp_slot == SLOT_AT_FP ||
	    rule->fp_slot < INT16_MIN + 2 || rule->cfa_offset > INT32_MAX - 16)
		return;
	rule->cfa_offset += 16;
	rule->fp_slot -= rule->fp_slot ? 2 : 0;
	rule->ra_slot = rule->cfa_offset ? -1 : 0; /* at the last instruction it has been popped */
}

static struct rule rule_of_row(struct binary_view *view, const struct cfi_cursor *cursor)
{
	const struct cfi_place *places = cursor->row.registers;
	const struct cie *cie = &cursor->fde.cie;
	if (places[cie->return_column].how == CFI_UNDEFINED)
		return (struct rule){ .kind = RULE_ROOT };
	if (cie->is_signal)
		return (struct rule){ .kind = RULE_SIGNAL };
	struct rule rule = { 0 };
	bool fits = set_cfa(&rule, &cursor->row.cfa) &&
		    set_slot(&rule.ra_slot, &places[cie->return_column]) &&
		    set_fp_slot(&rule, &places[DWARF_FP]) && places[DWARF_SP].how == CFI_SAME;
	bool is_in_link_register =
		ARCH_HAS_LINK_REGISTER && register_from_dwarf(cie->return_column) == REG_LR;
	if (is_in_link_register)
		include_plt_push(&rule, cursor);
	if (fits && rule.kind == RULE_OFFSET && !rule.ra_slot && fde_is_clone(view, &cursor->fde))
		rule.kind = RULE_CLONE;
	return fits && (rule.ra_slot || is_in_link_register) ? rule : full_cfi;
}

bool rules_seek_row(struct binary_rules *rules, struct binary_view *view, uint64_t vaddr,
		    struct cfi_cursor *cursor)
{
	struct fde fde;
	if (!cfi_source_find(&rules->cfi, view, vaddr, &fde))
		return false;
	cfi_cursor_start(cursor, &fde);
	while (cfi_cursor_next(cursor))
		if (vaddr < cursor->end)
			return true;
	return false;
}

/* The number of inferred rules below `vaddr`. */
static size_t inferred_below(const struct binary_rules *rules, uint64_t vaddr)
{
	return vec_count_while(&rules->inferred, known, known->vaddr < vaddr);
}

bool rules_has_inferred(const struct binary_rules *rules, uint64_t vaddr)
{
	return inferred_below(rules, vaddr) != inferred_below(rules, vaddr + 1);
}

void rules_keep(struct binary_rules *rules, uint64_t vaddr, struct rule rule)
{
	if (rule.kind == RULE_NO_CFI || rules->inferred.count == MAX_INFERRED ||
	    vec_reserve(&rules->inferred, 1) < 0)
		return;
	size_t at = inferred_below(rules, vaddr);
	struct inferred_rule *slot = rules->inferred.items + at;
	memmove(slot + 1, slot, (rules->inferred.count++ - at) * sizeof(*slot));
	*slot = (struct inferred_rule){ vaddr, rule };
}

/* Only samples show where instructions begin, so these rules are learned one address at a time. */
static struct rule infer_and_keep(struct binary_rules *rules, struct binary_view *view,
				  uint64_t vaddr, bool interrupted)
{
	if (rules_has_inferred(rules, vaddr))
		return rules->inferred.items[inferred_below(rules, vaddr)].rule;
	struct rule rule = rule_infer(view, vaddr + !interrupted, interrupted);
	rules_keep(rules, vaddr, rule);
	return rule;
}

struct rule rules_around(struct binary_rules *rules, struct binary_view *view, uint64_t vaddr,
			 bool interrupted, struct code_range *range)
{
	struct cfi_cursor cursor;
	*range = (struct code_range){ vaddr, vaddr + 1 };
	if (rules_seek_row(rules, view, vaddr, &cursor)) {
		*range = (struct code_range){ cursor.start, cursor.end };
		return rule_of_row(view, &cursor);
	}
	struct rule rule = no_cfi;
	if (rules->cfi.is_go) {
		struct go_cursor go;
		go_cursor_start(&go, &rules->go, view);
		rule = go_cursor_rule(&go, vaddr, &(uint64_t){ vaddr + 1 });
	}
	return rule.kind == RULE_NO_CFI ? infer_and_keep(rules, view, vaddr, interrupted) : rule;
}

/* `out` has room for a rule at every byte. */
static void append(cell_list *out, uint64_t vaddr, struct rule rule)
{
	if (out->count) {
		const struct rule *last = &out->items[out->count - 1].rule;
		rule.start = last->start;
		if (!memcmp(&rule, last, sizeof(rule)))
			return;
	}
	rule.start = vaddr % CODE_PAGE_SIZE;
	out->items[out->count++].rule = rule;
}

static void append_gap(const struct binary_rules *rules, uint64_t start, uint64_t end,
		       cell_list *out)
{
	for (size_t i = inferred_below(rules, start);
	     i < rules->inferred.count && rules->inferred.items[i].vaddr < end; i++) {
		const struct inferred_rule *known = &rules->inferred.items[i];
		if (start < known->vaddr)
			append(out, start, no_cfi);
		append(out, known->vaddr, known->rule);
		start = known->vaddr + 1;
	}
	if (start < end)
		append(out, start, no_cfi);
}

/* Each byte of a page may claim a megabyte of tables. Past the limit, the rest stays cold. */
struct page_cost {
	uint64_t last_work, total;
};

static bool is_too_costly(struct page_cost *cost, const struct binary_view *view)
{
	enum {
		MAX_STEP_WORK = 1 << 20, /* one may have indexed the whole file */
		MAX_PAGE_WORK = 8 << 20,
	};
	uint64_t step = view->work - EXCHANGE(cost->last_work, view->work);
	cost->total += MIN(step, MAX_STEP_WORK);
	return cost->total > MAX_PAGE_WORK;
}

static void append_go(struct binary_rules *rules, struct binary_view *view, uint64_t start,
		      uint64_t end, struct page_cost *cost, cell_list *out)
{
	struct go_cursor cursor;
	go_cursor_start(&cursor, &rules->go, view);
	for (uint64_t next; start < end; start = next) {
		next = end;
		struct rule rule = is_too_costly(cost, view)
					   ? full_cfi
					   : go_cursor_rule(&cursor, start, &next);
		if (rule.kind == RULE_NO_CFI)
			append_gap(rules, start, next, out);
		else
			append(out, start, rule);
	}
}

int rules_of_page(struct binary_rules *rules, struct binary_view *view, uint64_t elf_page,
		  cell_list *out)
{
	out->count = 0;
	if (vec_reserve(out, CODE_PAGE_SIZE) < 0)
		return -ENOMEM;
	struct cfi_cursor cursor;
	uint64_t at = elf_page << CODE_PAGE_SHIFT, end = at + CODE_PAGE_SIZE;
	struct page_cost cost = { view->work };
	for (struct fde fde; at < end; at = fde.end) {
		if (is_too_costly(&cost, view)) {
			append(out, at, full_cfi);
			break;
		}
		if (cfi_source_find(&rules->cfi, view, at, &fde)) {
			cfi_cursor_start(&cursor, &fde);
			while (at < end && cfi_cursor_next(&cursor)) {
				if (at < cursor.end)
					append(out, at, rule_of_row(view, &cursor));
				at = MAX(at, cursor.end);
			}
		}
		if (rules->cfi.is_go)
			append_go(rules, view, at, MIN(fde.end, end), &cost, out);
		else if (at < MIN(fde.end, end) && elf_is_generated(view->elf, at))
			append(out, at, (struct rule){ .kind = RULE_FRAME_POINTER });
		else
			append_gap(rules, at, MIN(fde.end, end), out);
	}
	return 0;
}

void binary_rules_drop(struct binary_rules *rules)
{
	cfi_source_drop(&rules->cfi);
	vec_free(&rules->inferred);
}
