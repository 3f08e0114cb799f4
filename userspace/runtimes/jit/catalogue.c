#include "userspace/runtimes/jit/catalogue.h"

enum {
	PAGE_SHIFT = 12,
	LEAST_BLOCK_SHIFT = 12,
	MAX_BLOCKS = 4096,
	MAX_ANSWERS = 4096,
	MAX_PAGES_OF_ENTRY = 64, /* a larger one counts as being everywhere */
	MAX_HISTORY = 256,	 /* entries to step back over, for one frame */

	/* In bytes: some tens of milliseconds of reading at once, and 32 MB a second. */
	MOST_CREDIT = 24 << 20,
	NS_PER_CREDIT = 32,
	/** Long searches leave this much for short ones. */
	RESERVED_CREDIT = 4 << 20,
	SHORT_SEARCH_BLOCKS = 4,
	MAX_GROWTH_TO_FOLLOW = 1 << 20,
};

enum outcome {
	UNAFFORDABLE, /* so far: nothing from `entry.offset` on has the address */
	ABSENT,
	PRESENT
};

/** The last entry for every address from `low` to `high`, in one page. */
struct answer {
	struct answer *next;
	uint64_t low, high;
	enum outcome outcome;
	bool is_first; /* no earlier entry has the address */
	struct jit_entry entry;
};

static unsigned block_shift(const struct catalogue *catalogue)
{
	return LEAST_BLOCK_SHIFT + catalogue->doublings;
}

void catalogue_earn(struct catalogue *catalogue, int64_t passed_ns)
{
	catalogue->file.credit =
		MIN(catalogue->file.credit + passed_ns / NS_PER_CREDIT, MOST_CREDIT);
}

static void forget_answers(struct catalogue *catalogue)
{
	map_each(slot, &catalogue->recent)
		for (struct answer *answer = slot->pointer; answer;)
			free(EXCHANGE(answer, answer->next));
	map_drop(&catalogue->recent);
	catalogue->answer_count = 0;
}

static bool is_huge(const struct jit_entry *entry)
{
	return (entry->end - entry->start) >> PAGE_SHIFT >= MAX_PAGES_OF_ENTRY;
}

static void outdate_answers(const struct jit_entry *entry, void *context)
{
	struct catalogue *catalogue = context;
	if (is_huge(entry))
		forget_answers(catalogue);
	for (uint64_t page = entry->start >> PAGE_SHIFT;
	     catalogue->answer_count && page <= (entry->end - 1) >> PAGE_SHIFT; page++) {
		struct answer *list = map_get_pointer(&catalogue->recent, page);
		for (struct answer **link = &list; *link;) {
			if ((*link)->low < entry->end && entry->start < (*link)->high) {
				free(EXCHANGE(*link, (*link)->next));
				catalogue->answer_count--;
			} else {
				link = &(*link)->next;
			}
		}
		if (list)
			map_probe(&catalogue->recent, page)->pointer = list;
		else
			map_remove(&catalogue->recent, page);
	}
}

/* Two bits of one word. */
static uint64_t page_bits(uint64_t hash)
{
	return 1ULL << hash % 64 | 1ULL << hash / 64 % 64;
}

static void block_add(struct jit_block *block, const struct jit_entry *entry)
{
	if (!block->high)
		*block = (struct jit_block){ UINT64_MAX, .first = entry->first, block->is_known };
	block->low = MIN(block->low, entry->start);
	block->high = MAX(block->high, entry->end);
	if (is_huge(entry)) {
		memset(block->pages, 0xff, sizeof(block->pages));
		return;
	}
	for (uint64_t page = entry->start >> PAGE_SHIFT; page <= (entry->end - 1) >> PAGE_SHIFT;
	     page++) {
		uint64_t hash = hash_word(0, page);
		block->pages[hash >> 60] |= page_bits(hash);
	}
}

static struct jit_block block_join(struct jit_block older, const struct jit_block *newer)
{
	older.is_known &= newer->is_known;
	if (!newer->high)
		return older;
	older.first = older.high ? older.first : newer->first;
	older.low = older.high ? MIN(older.low, newer->low) : newer->low;
	older.high = MAX(older.high, newer->high);
	for (size_t i = 0; i < ARRAY_LEN(older.pages); i++)
		older.pages[i] |= newer->pages[i];
	return older;
}

/* Have blocks for the first `size` bytes. */
static bool cover(struct catalogue *catalogue, uint64_t size)
{
	for (; size >> block_shift(catalogue) >= MAX_BLOCKS; catalogue->doublings++) {
		struct jit_block *blocks = catalogue->blocks.items;
		size_t count = catalogue->blocks.count;
		for (size_t i = 0; i < count; i += 2)
			blocks[i / 2] =
				i + 1 < count ? block_join(blocks[i], &blocks[i + 1]) : blocks[i];
		catalogue->blocks.count = howmany(count, 2);
	}
	while (catalogue->blocks.count <= size >> block_shift(catalogue))
		if (vec_push(&catalogue->blocks,
			     (struct jit_block){ .is_known = catalogue->file.is_dump }) < 0)
			return false;
	return true;
}

static void add_record(const struct jit_entry *entry, void *context)
{
	struct catalogue *catalogue = context;
	block_add(&catalogue->blocks.items[entry->offset >> block_shift(catalogue)], entry);
	outdate_answers(entry, catalogue);
	catalogue->last_time_ns = entry->time_ns;
}

void catalogue_grow(struct catalogue *catalogue, uint64_t size)
{
	struct jit_file *file = &catalogue->file;
	uint64_t end = size <= catalogue->end || file->is_dump ? size : perf_map_end(file, size);
	if (end <= catalogue->end || !cover(catalogue, end))
		return;
	if (file->is_dump) {
		catalogue->end = jitdump_scan(file, catalogue->end, end, end, RESERVED_CREDIT,
					      &(struct jit_visitor){ add_record, catalogue });
		catalogue->is_behind = catalogue->end < end && file->credit <= RESERVED_CREDIT;
		return;
	}
	if (end - catalogue->end > MAX_GROWTH_TO_FOLLOW || file->credit < RESERVED_CREDIT)
		forget_answers(catalogue);
	if (catalogue->answer_count)
		perf_map_scan(file, catalogue->end, end,
			      &(struct jit_visitor){ outdate_answers, catalogue });
	catalogue->blocks.items[catalogue->end >> block_shift(catalogue)].is_known = false;
	catalogue->end = end;
}

struct search {
	uint64_t address, before;
	uint64_t low, high; /* what newer blocks have left of the page */
	struct jit_block *to_fill;
	struct answer answer;
};

static void consider(const struct jit_entry *entry, void *context)
{
	struct search *search = context;
	struct answer *answer = &search->answer;
	if (search->to_fill)
		block_add(search->to_fill, entry);
	if (entry->offset >= search->before)
		return;
	if (entry->end <= search->address)
		answer->low = MAX(answer->low, entry->end);
	else if (entry->start > search->address)
		answer->high = MIN(answer->high, entry->start);
	else
		*answer =
			(struct answer){ NULL, MAX(search->low, entry->start),
					 MIN(search->high, entry->end), PRESENT, .entry = *entry };
}

/* Search on from `so_far.entry.offset`, towards the start of the file. */
static struct answer search_on(struct catalogue *catalogue, uint64_t address, struct answer so_far)
{
	const uint64_t before = so_far.entry.offset;
	struct jit_file *file = &catalogue->file;
	const unsigned shift = block_shift(catalogue);
	const uint64_t page = address >> PAGE_SHIFT, low = page << PAGE_SHIFT,
		       high = low + (1 << PAGE_SHIFT), hash = hash_word(0, page);
	struct search search = { address, before,
				 .answer = { NULL, so_far.low, so_far.high, ABSENT } };
	const struct jit_visitor visitor = { consider, &search };
	size_t count = MIN(catalogue->blocks.count, howmany(before, 1ULL << shift));
	file->credit -= (int64_t)count * 4;
	for (int blocks_read = 0; count-- && search.answer.outcome == ABSENT;) {
		struct jit_block *block = &catalogue->blocks.items[count];
		if (block->is_known && (block->high <= low || block->low >= high ||
					page_bits(hash) & ~block->pages[hash >> 60]))
			continue;
		bool is_short = before == catalogue->end && blocks_read++ < SHORT_SEARCH_BLOCKS;
		if (file->credit <= (is_short ? 0 : RESERVED_CREDIT)) {
			search.answer.outcome = UNAFFORDABLE;
			search.answer.entry.offset = MIN(before, (count + 1) << shift);
			break;
		}
		search.low = search.answer.low;
		search.high = search.answer.high;
		search.to_fill = EXCHANGE(block->is_known, true) ? NULL : block;
		uint64_t end = MIN((count + 1) << shift, catalogue->end);
		if (file->is_dump)
			jitdump_scan(file, block->first, end, catalogue->end, INT64_MIN / 2,
				     &visitor);
		else
			perf_map_scan(file, count << shift, end, &visitor);
	}
	return search.answer;
}

/* The last entry with `address` that lies before an offset. */
static struct answer find_last(struct catalogue *catalogue, uint64_t address, uint64_t before)
{
	uint64_t low = address >> PAGE_SHIFT << PAGE_SHIFT;
	return search_on(
		catalogue, address,
		(struct answer){ NULL, low, low + (1 << PAGE_SHIFT), .entry.offset = before });
}

static struct answer *find_newest(struct catalogue *catalogue, uint64_t address)
{
	for (struct answer *known = map_get_pointer(&catalogue->recent, address >> PAGE_SHIFT);
	     known; known = known->next) {
		if (address < known->low || address >= known->high)
			continue;
		if (known->outcome == UNAFFORDABLE && catalogue->file.credit > RESERVED_CREDIT) {
			struct answer *next = known->next;
			*known = search_on(catalogue, address, *known);
			known->next = next;
		}
		return known;
	}
	if (catalogue->file.credit <= 0)
		return NULL;
	struct answer found = find_last(catalogue, address, catalogue->end);
	AUTO(heap) struct answer *answer = malloc(sizeof(*answer));
	if (!answer)
		return NULL;
	if (catalogue->answer_count == MAX_ANSWERS)
		forget_answers(catalogue);
	*answer = found;
	answer->next = map_get_pointer(&catalogue->recent, address >> PAGE_SHIFT);
	if (map_put_pointer(&catalogue->recent, address >> PAGE_SHIFT, answer) < 0)
		return NULL;
	catalogue->answer_count++;
	return MOVE(answer);
}

static bool is_later(const struct catalogue *catalogue, const struct jit_entry *entry,
		     uint64_t moment)
{
	return (catalogue->file.is_dump ? entry->time_ns : entry->offset) >= moment;
}

static bool have_same_name(struct catalogue *catalogue, const struct jit_entry *first,
			   const struct jit_entry *second, uint64_t address)
{
	struct jit_source one, other;
	return catalogue_describe(catalogue, *first, address, &one) &&
	       catalogue_describe(catalogue, *second, address, &other) &&
	       strcmp(one.function, other.function) == 0;
}

/* Code that was listed only after it ran, as in a map written on request, has its first name. */
bool catalogue_find(struct catalogue *catalogue, uint64_t address, uint64_t moment,
		    struct jit_entry *out)
{
	if (catalogue->is_behind && (moment == MOMENT_UNKNOWN || moment >= catalogue->last_time_ns))
		return false;
	const struct jit_past *last = &catalogue->past;
	if (moment != MOMENT_UNKNOWN && address >= last->low && address < last->high &&
	    !is_later(catalogue, &last->entry, moment) &&
	    is_later(catalogue, &last->successor, moment)) {
		*out = last->entry;
		return true;
	}
	struct answer *newest = find_newest(catalogue, address);
	if (!newest || newest->outcome != PRESENT)
		return false;
	*out = newest->entry;
	uint64_t low = newest->low, high = newest->high;
	for (int step = 0; !newest->is_first && is_later(catalogue, out, moment); step++) {
		struct answer earlier = find_last(catalogue, address, out->offset);
		if (earlier.outcome == ABSENT) {
			if (!step) {
				newest->is_first = true;
				newest->low = MAX(newest->low, earlier.low);
				newest->high = MIN(newest->high, earlier.high);
			}
			break;
		}
		if (earlier.outcome == UNAFFORDABLE || step == MAX_HISTORY ||
		    (moment == MOMENT_UNKNOWN &&
		     !have_same_name(catalogue, out, &earlier.entry, address)))
			return false;
		low = MAX(low, earlier.low);
		high = MIN(high, earlier.high);
		catalogue->past = (struct jit_past){ low, high, earlier.entry, *out };
		*out = earlier.entry;
	}
	return true;
}

bool catalogue_describe(struct catalogue *catalogue, struct jit_entry entry, uint64_t address,
			struct jit_source *out)
{
	if (catalogue->file.credit <= 0)
		return false;
	if (!catalogue->file.is_dump)
		return perf_map_describe(&catalogue->file, &entry, out);
	for (int moves = 0; entry.moved_from; moves++) {
		address += entry.moved_from - entry.start;
		struct answer before = find_last(catalogue, address, entry.offset);
		if (moves == MAX_HISTORY || before.outcome != PRESENT ||
		    before.entry.start != entry.moved_from)
			return false;
		entry = before.entry;
	}
	return jitdump_describe(&catalogue->file, &entry, address, out);
}

size_t catalogue_bytes(const struct catalogue *catalogue)
{
	return vec_bytes(&catalogue->blocks) + map_bytes(&catalogue->recent) +
	       catalogue->answer_count * sizeof(struct answer);
}

void catalogue_clear(struct catalogue *catalogue)
{
	forget_answers(catalogue);
	vec_free(&catalogue->blocks);
	*catalogue = (struct catalogue){ catalogue->file };
}
