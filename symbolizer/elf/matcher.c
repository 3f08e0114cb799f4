#include "symbolizer/elf/matcher.h"

#include <errno.h>
#include <string.h>

#include "symbolizer/protocol.h"

/* Every symbol of a file is placed among the addresses, and most fall in a slice that has none. */
static int make_slices(struct matcher *matcher)
{
	enum {
		SLICES_PER_ADDRESS = 16,
		MOST_SLICES = 1 << 15
	};
	struct addresses addresses = matcher->addresses;
	if (!addresses.count)
		return 0;
	uint64_t first = addresses.items[0], span = addresses.items[addresses.count - 1] - first;
	while (span >> matcher->slice_shift >=
	       MIN(addresses.count * SLICES_PER_ADDRESS, MOST_SLICES))
		matcher->slice_shift++;
	matcher->slice_count = (span >> matcher->slice_shift) + 1;
	if (!(matcher->slices = calloc(matcher->slice_count + 1, sizeof(*matcher->slices))))
		return -ENOMEM;
	for (size_t slice = 0, index = 0; slice <= matcher->slice_count; slice++) {
		while (index < addresses.count &&
		       (addresses.items[index] - first) >> matcher->slice_shift < slice)
			index++;
		matcher->slices[slice] = index;
	}
	return 0;
}

/* The same as addresses_from(). */
static size_t gap_of(const struct matcher *matcher, uint64_t start)
{
	struct addresses all = matcher->addresses;
	if (!all.count || start <= all.items[0])
		return 0;
	uint64_t slice = (start - all.items[0]) >> matcher->slice_shift;
	if (slice >= matcher->slice_count)
		return all.count;
	size_t first = matcher->slices[slice];
	struct addresses near = { all.items + first, matcher->slices[slice + 1] - first };
	return first + addresses_from(near, start);
}

int matcher_init(struct matcher *matcher, struct addresses addresses, bool llvm_names)
{
	*matcher = (struct matcher){ addresses, llvm_names,
				     calloc(addresses.count + 1, sizeof(*matcher->gaps)) };
	if (!matcher->gaps)
		return -ENOMEM;
	for (size_t i = 0; i <= addresses.count; i++)
		matcher->gaps[i].first_start = UINT64_MAX;
	return make_slices(matcher);
}

void matcher_drop(struct matcher *matcher)
{
	free(matcher->gaps);
	free(matcher->slices);
}

/* Lower is nearer to what the programmer called: "malloc", not "__GI___libc_malloc". */
static size_t obscurity(const struct symbol *symbol)
{
	char name[MAX_NAME_SIZE];
	symbol->source->name(symbol->source, symbol->id, name);
	const char *version = strchr(name, '@');
	bool is_obsolete = version && version[1] != '@';
	return ((is_obsolete * 8 + MIN(strspn(name, "_"), 3) * 2 + symbol->is_local) << 16) +
	       strcspn(name, "@");
}

static bool is_better_alias(const struct matcher *matcher, const struct symbol *symbol,
			    const struct symbol *other)
{
	enum symbol_origin origin = symbol->source->origin, other_origin = other->source->origin;
	if (matcher->llvm_names && (origin == ORIGIN_PROGRAM) != (other_origin == ORIGIN_PROGRAM))
		return origin == ORIGIN_PROGRAM;
	if (symbol->is_label != other->is_label)
		return other->is_label;
	if (origin == ORIGIN_GO || other_origin == ORIGIN_GO)
		return origin == ORIGIN_GO;
	if (symbol->end != other->end)
		return symbol->end > other->end;
	if (origin != other_origin)
		return origin > other_origin;
	/* Comparing names is slow, and matters only if the symbol holds a wanted address. */
	size_t index = gap_of(matcher, symbol->start);
	if (index == matcher->addresses.count || matcher->addresses.items[index] >= symbol->end)
		return false;
	return matcher->llvm_names || obscurity(symbol) < obscurity(other);
}

void matcher_offer(struct matcher *matcher, const struct symbol *symbol)
{
	struct matcher_gap *gap = &matcher->gaps[gap_of(matcher, symbol->start)];
	struct symbol *last = &gap->last, *farthest = &gap->farthest;
	gap->first_start = MIN(gap->first_start, symbol->start);
	if (!last->source || symbol->start > last->start ||
	    (symbol->start == last->start && is_better_alias(matcher, symbol, last)))
		*last = *symbol;
	if (symbol->is_label || symbol->end < farthest->end)
		return;
	if (symbol->end > farthest->end || symbol->start < farthest->start ||
	    (symbol->start == farthest->start && is_better_alias(matcher, symbol, farthest)))
		*farthest = *symbol;
}

void matcher_finish(struct matcher *matcher)
{
	struct matcher_gap *gaps = matcher->gaps;
	for (size_t i = 1; i < matcher->addresses.count; i++) {
		if (!gaps[i].last.source)
			gaps[i].last = gaps[i - 1].last;
		if (gaps[i].farthest.end <= gaps[i - 1].farthest.end)
			gaps[i].farthest = gaps[i - 1].farthest;
	}
	for (size_t i = matcher->addresses.count; i > 0; i--)
		gaps[i - 1].first_start = MIN(gaps[i - 1].first_start, gaps[i].first_start);
}

struct symbol matcher_result(const struct matcher *matcher, size_t index)
{
	uint64_t address = matcher->addresses.items[index];
	const struct symbol *last = &matcher->gaps[index].last;
	const struct symbol *enclosing = &matcher->gaps[index].farthest;
	struct symbol result = { .end = UINT64_MAX };
	bool in_enclosing = address < enclosing->end;
	if (address < last->end && !(last->is_label && in_enclosing && !matcher->llvm_names))
		result = *last;
	else if (in_enclosing)
		result = *enclosing;

	result.start = last->start;
	if (last->end <= address)
		result.start = MAX(result.start, last->end);
	else
		result.end = MIN(result.end, last->end);
	if (!in_enclosing)
		result.start = MAX(result.start, enclosing->end);
	result.end = MIN(result.end, matcher->gaps[index + 1].first_start);
	return result;
}
