#include "base/clock.h"
#include "userspace/unwind/unwinder_internal.h"

/* Code that replaced other code stays on the cold path, where it cannot be stale, for this long. */
#define SETTLE_NS (5 * NS_PER_SECOND)
/* Nothing is shared for a younger process, as most of those are about to end. */
#define MIN_AGE_NS (250 * NS_PER_MS)

/*
 * Converting a page costs as much as a cold sample or two, and a compiler meets new pages without
 * end. So conversion is paid for by cold samples, which bounds its cost and the log's turnover,
 * and half of what can be saved up is kept for processes that have shown that they last.
 */
enum {
	CELLS_EARNED_PER_SAMPLE = 8,
	CELLS_PER_CONVERSION = 32
};
#define LASTING_AGE_NS (3 * NS_PER_SECOND)

static bool can_afford(const struct unwinder *unwinder, const struct process *process)
{
	bool lasts = unwinder->processes->files.now_ns - process->started_ns > LASTING_AGE_NS;
	return process->published.is_urgent ||
	       unwinder->cells_owed < unwinder->tables->cell_count / (lasts ? 2 : 4);
}

bool unwinder_note_cold(struct unwinder *unwinder, struct process *process)
{
	unwinder->cells_owed -= MIN(unwinder->cells_owed, CELLS_EARNED_PER_SAMPLE);
	return can_afford(unwinder, process);
}

void unwinder_want(struct unwinder *unwinder, struct process *process, uint64_t address)
{
	uint32_t pid = process->witness.pid;
	uint64_t hash = abi_mix((uint64_t)pid << 42, address);
	uint32_t *recent = &unwinder->recent_wants[hash % RECENT_WANTS];
	if (EXCHANGE(*recent, hash >> 32) != hash >> 32 && unwinder->wants.count < MAX_WANTS)
		(void)vec_push(&unwinder->wants, (struct want){ address, pid });
}

static bool spans_need_writing(const struct unwinder *unwinder, const struct process *process)
{
	return process->published.space_serial != process->space->serial ||
	       tables_is_old(unwinder->tables, process->published.position);
}

void unwinder_note_hot(struct unwinder *unwinder, struct process *process)
{
	if (process->space && spans_need_writing(unwinder, process))
		unwinder_want(unwinder, process, 0);
}

static bool is_publishable(const struct mapping *mapping, int64_t now_ns)
{
	if (!mapping->is_sampled || mapping->stays_cold || (mapping->file && !mapping->binary))
		return false;
	if (mapping->segment &&
	    mapping_elf_vaddr(mapping, mapping->end) >> CODE_PAGE_SHIFT > UINT32_MAX)
		return false;
	return !mapping->is_volatile || now_ns - mapping->mapped_ns > SETTLE_NS;
}

static struct span span_of(const struct mapping *mapping)
{
	uint64_t length = MIN((mapping->end - mapping->start) >> CODE_PAGE_SHIFT, SPAN_MAX_PAGES);
	struct span span = { .pages = mapping->start >> CODE_PAGE_SHIFT << SPAN_LENGTH_BITS |
				      length };
	if (mapping->segment) {
		span.binary_id = mapping->binary->id;
		span.elf_page = mapping_elf_vaddr(mapping, mapping->start) >> CODE_PAGE_SHIFT;
	}
	return span;
}

static void publish_spans(struct unwinder *unwinder, struct process *process)
{
	const struct address_space *space = process->space;
	cell_list *cells = &unwinder->cells;
	cells->count = 0;
	for (size_t i = space->mappings.count; i-- && cells->count < TABLE_MAX_CELLS;)
		if (is_publishable(&space->mappings.items[i], unwinder->processes->files.now_ns) &&
		    vec_push(cells, (union cell){ .span = span_of(&space->mappings.items[i]) }) < 0)
			return;
	struct publication *published = &process->published;
	/* A new generation empties BPF's rule caches for the process, and shows which samples are
	 * stale. */
	if (published->space_serial != space->serial)
		published->generation = ++unwinder->processes->last_serial;
	published->space_serial = space->serial;
	published->is_inspected = false;
	published->written_ns = unwinder->processes->files.now_ns;
	published->position = tables_put(unwinder->tables, process->space_key,
					 published->generation, cells->items, cells->count);
}

static bool has_span(struct tables *tables, const struct process *process,
		     const struct mapping *mapping)
{
	union cell found;
	uint64_t table = table_locate(tables, process->space_key);
	return table_search(tables, table, span_needle(mapping->start), &found) &&
	       found.span.pages == span_of(mapping).pages;
}

/* An exit record followed by samples was only that of its first thread. */
static bool is_running(const struct process *process)
{
	return process && process_space(process) && process->space_key &&
	       (!process->exited_ns || process->active_ns - process->exited_ns > MIN_AGE_NS);
}

static void publish_page(struct unwinder *unwinder, struct process *process,
			 struct mapping *mapping, uint64_t vaddr)
{
	uint64_t page = vaddr >> CODE_PAGE_SHIFT, key = code_page_key(mapping->binary->id, page);
	uint64_t table = table_locate(unwinder->tables, key);
	union cell found;
	bool is_there = !tables_is_old(unwinder->tables, table) &&
			table_search(unwinder->tables, table, rule_needle(vaddr), &found);
	unwinder->cells_owed += is_there && !process->published.is_urgent; /* looking costs too */
	if (is_there && found.rule.kind != RULE_NO_CFI)
		return;
	struct binary_rules *rules = unwinder_open(unwinder, process, mapping);
	if (!rules || (is_there && !rules_has_inferred(rules, vaddr)))
		return;
	if (rules_of_page(rules, &unwinder->view, page, &unwinder->cells) < 0)
		return;
	tables_put(unwinder->tables, key, 0, unwinder->cells.items, unwinder->cells.count);
	/* An urgent process cannot wait for its turn, and must not use up the others'. */
	if (!process->published.is_urgent)
		unwinder->cells_owed += CELLS_PER_CONVERSION + unwinder->cells.count;
}

static void publish(struct unwinder *unwinder, struct process *process, uint64_t address)
{
	int64_t now_ns = unwinder->processes->files.now_ns;
	struct mapping *mapping = address_space_find(process->space, address);
	if (mapping && !is_publishable(mapping, now_ns))
		mapping = NULL;
	bool lacks_span = mapping && process->published.written_ns != now_ns &&
			  !has_span(unwinder->tables, process, mapping);
	if (lacks_span || spans_need_writing(unwinder, process))
		publish_spans(unwinder, process);
	if (!mapping || !mapping->segment || !can_afford(unwinder, process) ||
	    !allowance_left(&unwinder->allowances, process, now_ns))
		return;
	uint64_t work_before = unwinder->view.work;
	publish_page(unwinder, process, mapping, mapping_elf_vaddr(mapping, address));
	allowance_spend(&unwinder->allowances, process, unwinder->view.work - work_before);
}

void unwinder_publish(struct unwinder *unwinder)
{
	int64_t now_ns = unwinder->processes->files.now_ns;
	size_t waiting = 0;
	vec_each(want, &unwinder->wants) {
		struct process *process = processes_find(unwinder->processes, want->pid);
		if (!is_running(process))
			continue;
		if (now_ns - process->started_ns < MIN_AGE_NS && !process->published.is_urgent)
			unwinder->wants.items[waiting++] = *want;
		else
			publish(unwinder, process, want->address);
	}
	if (unwinder->wants.count > waiting)
		memset(unwinder->recent_wants, 0, sizeof(unwinder->recent_wants));
	unwinder->wants.count = waiting;
}
