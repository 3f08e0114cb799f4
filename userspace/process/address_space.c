#include "userspace/process/address_space.h"

struct address_space *address_space_new(void)
{
	struct address_space *space = calloc(1, sizeof(*space));
	if (space)
		space->references = 1;
	return space;
}

void address_space_free(struct address_space *space)
{
	if (!space || --space->references)
		return;
	vec_each(mapping, &space->mappings)
		mapping_retain(mapping, -1);
	if (space->mappings.items)
		free(space->mappings.items - space->front_room);
	address_space_free(space->data);
	free(space);
}

static int unshare_space(struct address_space **owner)
{
	struct address_space *shared = *owner;
	if (shared->references == 1)
		return 0;
	AUTO(address_space) struct address_space *copy = address_space_new();
	if (!copy || vec_reserve(&copy->mappings, shared->mappings.count + 2) < 0)
		return -ENOMEM;
	vec_each(mapping, &shared->mappings) {
		copy->mappings.items[copy->mappings.count++] = *mapping;
		mapping_retain(mapping, 1);
	}
	copy->serial = shared->serial;
	copy->program_address = shared->program_address;
	if ((copy->data = shared->data))
		copy->data->references++;
	shared->references--;
	*owner = MOVE(copy);
	return 0;
}

/* The number of mappings that start above `address`. */
static size_t count_above(const struct address_space *space, uint64_t address)
{
	/* Without branches: this runs several times for each sample, and no outcome is likely. */
	const struct mapping *items = space->mappings.items;
	size_t first = 0, left = space->mappings.count;
	for (; left > 1; left -= left / 2)
		first += left / 2 & -(size_t)(items[first + left / 2 - 1].start > address);
	return first + (left && items[first].start > address);
}

struct mapping *address_space_overlap(const struct address_space *space, uint64_t start,
				      uint64_t end)
{
	size_t at = space ? count_above(space, end - 1) : 0;
	if (!space || at == space->mappings.count || start >= space->mappings.items[at].end)
		return NULL;
	return &space->mappings.items[at];
}

/*
 * A JIT protects and grows its pages all the time. All anonymous code is walked in the same way, so
 * nothing that BPF knows is outdated by that: it becomes one mapping with what it overlaps.
 */
static void join_anonymous(struct mapping *added, const struct mapping *covered, size_t count)
{
	bool replaces_file = added->is_late || added->is_volatile;
	for (size_t i = 0; i < count; i++)
		replaces_file |= covered[i].file != NULL;
	if (replaces_file)
		return;
	added->serial = 0;
	for (const struct mapping *old = covered; old < covered + count; old++) {
		added->start = MIN(added->start, old->start);
		added->end = MAX(added->end, old->end);
		added->is_sampled |= old->is_sampled;
		added->stays_cold |= old->stays_cold;
		if (old->serial <= added->serial)
			continue;
		added->serial = old->serial;
		added->mapped_ns = old->mapped_ns;
		added->is_volatile = old->is_volatile;
		added->is_late = old->is_late;
	}
}

/* For two more at the low end, and once that has proved costly, at the high end too. */
static int make_room(struct address_space *space)
{
	size_t count = space->mappings.count;
	bool wants_front = space->shift_debt || space->front_room;
	if (space->mappings.capacity - count >= 2 && (!wants_front || space->front_room >= 2))
		return 0;
	size_t front = wants_front ? count / 2 + 2 : 0, capacity = MAX(count + count / 2 + 2, 12);
	struct mapping *block = reallocarray(NULL, front + capacity, sizeof(*block));
	if (!block)
		return -ENOMEM;
	if (space->mappings.items) {
		memcpy(block + front, space->mappings.items, count * sizeof(*block));
		free(space->mappings.items - space->front_room);
	}
	space->mappings.items = block + front;
	space->mappings.capacity = capacity;
	space->front_room = front;
	return 0;
}

/* Thousands of mappings that each come in the middle would each move half of the others. */
static bool can_shift(struct address_space *space, size_t count)
{
	enum {
		FREE_SHIFTS = 1024,
		MAX_DEBT = 4 << 20
	};
	space->shift_debt = MAX(space->shift_debt + count, FREE_SHIFTS) - FREE_SHIFTS;
	return space->shift_debt <= MAX_DEBT;
}

static int add_mapping(struct address_space **owner, const struct mapping *mapping)
{
	/* A JIT reports the same pages whenever it makes them executable again. */
	const struct mapping *known = mapping->file || mapping->data_use
					      ? NULL
					      : address_space_find(*owner, mapping->start);
	if (mapping->start >= mapping->end || (known && !known->file && known->end >= mapping->end))
		return 0;
	if ((*owner)->mappings.count >= ADDRESS_SPACE_MAX_MAPPINGS)
		return -E2BIG;
	if (unshare_space(owner) < 0 || make_room(*owner) < 0)
		return -ENOMEM;

	struct address_space *space = *owner;
	struct mapping *items = space->mappings.items, added = *mapping;
	size_t first = count_above(space, added.end - 1), last = first;
	for (; last < space->mappings.count && items[last].end > added.start; last++) {
		bool was_used = items[last].is_sampled || items[last].is_volatile;
		added.is_volatile |= was_used && (added.file || items[last].file);
	}
	if (!added.file && !added.data_use)
		join_anonymous(&added, items + first, last - first);

	struct mapping parts[3];
	size_t count = 0;
	if (first < last && items[first].end > added.end) {
		parts[count] = items[first];
		parts[count].offset += added.end - items[first].start;
		parts[count++].start = added.end;
	}
	parts[count++] = added;
	if (first < last && items[last - 1].start < added.start) {
		parts[count] = items[last - 1];
		parts[count++].end = added.start;
	}

	ptrdiff_t growth = (ptrdiff_t)count - (ptrdiff_t)(last - first);
	size_t below = space->mappings.count - last;
	bool moves_front = growth > 0 && (size_t)growth <= space->front_room && first < below;
	if (growth && !can_shift(space, moves_front ? first : below))
		return -E2BIG;
	for (size_t i = 0; i < count; i++)
		mapping_retain(&parts[i], 1);
	for (size_t i = first; i < last; i++)
		mapping_retain(&items[i], -1);
	if (moves_front) {
		items = space->mappings.items =
			memmove(items - growth, items, first * sizeof(*items));
		space->front_room -= growth;
		space->mappings.capacity += growth;
	} else {
		memmove(items + first + count, items + last, below * sizeof(*items));
	}
	memcpy(items + first, parts, count * sizeof(*items));
	space->mappings.count += growth;
	space->serial = MAX(space->serial, added.serial);
	return 0;
}

int address_space_map(struct address_space **owner, const struct mapping *mapping)
{
	if (!mapping->data_use)
		return add_mapping(owner, mapping);
	if (unshare_space(owner) < 0 || !((*owner)->data = (*owner)->data ?: address_space_new()))
		return -ENOMEM;
	return add_mapping(&(*owner)->data, mapping);
}
