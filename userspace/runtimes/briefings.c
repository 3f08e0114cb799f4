#include "userspace/runtimes/briefings.h"

#include <bpf/bpf.h>

static struct briefed *find(struct briefings *briefings, uint64_t subject, enum runtime_kind kind)
{
	vec_each(given, &briefings->given)
		if (given->subject == subject && given->kind == kind)
			return given;
	return NULL;
}

bool briefings_put(struct briefings *briefings, uint64_t subject, enum runtime_kind kind,
		   const void *data, size_t size)
{
	_Static_assert(RUNTIME_COUNT <= 8 * sizeof(*briefings->filter), "a bit for each kind");
	struct briefing value = { 0 };
	memcpy(&value, data, size);
	uint64_t key = briefing_key(subject, kind);
	if (!briefings->filter || vec_reserve(&briefings->given, 1) < 0 ||
	    bpf_map_update_elem(briefings->map_fd, &key, &value, BPF_ANY) < 0)
		return false;
	if (!find(briefings, subject, kind))
		briefings->given.items[briefings->given.count++] =
			(struct briefed){ subject, kind };
	briefings->filter[subject % BRIEFING_FILTER_SLOTS] |= 1 << kind;
	return true;
}

void briefings_remove(struct briefings *briefings, uint64_t subject, enum runtime_kind kind)
{
	struct briefed *found = find(briefings, subject, kind);
	if (!found)
		return;
	*found = briefings->given.items[--briefings->given.count];
	uint8_t kinds = 0;
	vec_each(given, &briefings->given)
		if (given->subject % BRIEFING_FILTER_SLOTS == subject % BRIEFING_FILTER_SLOTS)
			kinds |= 1 << given->kind;
	briefings->filter[subject % BRIEFING_FILTER_SLOTS] = kinds;
	uint64_t key = briefing_key(subject, kind);
	bpf_map_delete_elem(briefings->map_fd, &key);
}

void briefings_put_program(struct briefings *briefings, uint64_t program_key,
			   enum runtime_kind kind, const void *data, size_t size)
{
	if (!briefings_put(briefings, program_key, kind, data, size))
		return;
	struct briefed *programs = briefings->programs;
	for (size_t i = 0; i < MAX_BRIEFED_PROGRAMS; i++)
		if (programs[i].subject == program_key && programs[i].kind == kind)
			return;
	struct briefed *oldest = &programs[briefings->programs_briefed++ % MAX_BRIEFED_PROGRAMS];
	briefings_remove(briefings, oldest->subject, oldest->kind);
	*oldest = (struct briefed){ program_key, kind };
}

void briefings_give_receipt(struct briefings *briefings, uint64_t id)
{
	volatile uint32_t *slots = briefings->receipts;
	size_t first = id % RECEIPT_SLOTS, second = first ^ 1;
	if (!slots || slots[first] == receipt_of(id) || slots[second] == receipt_of(id))
		return;
	if (slots[first])
		slots[second] = slots[first];
	slots[first] = receipt_of(id);
}

void briefings_void_receipt(struct briefings *briefings, uint64_t id)
{
	for (uint64_t way = 0; briefings->receipts && way < 2; way++)
		if (briefings->receipts[(id ^ way) % RECEIPT_SLOTS] == receipt_of(id))
			briefings->receipts[(id ^ way) % RECEIPT_SLOTS] = 0;
}

void briefings_drop(struct briefings *briefings)
{
	vec_free(&briefings->given);
}
