#include "userspace/capture/pending_notes.h"

static uint32_t sender_of(const struct sample_record *record)
{
	return ((uint32_t)record->cpu << 8 | record->source) * SCRATCH_POOL + record->slot + 1;
}

/* Only senders that are between their notes and their sample have one, so there are few. */
static struct note_holder *holder_of(struct pending_notes *pending, uint32_t sender)
{
	vec_each(holder, &pending->holders)
		if (holder->sender == sender)
			return holder;
	return NULL;
}

void pending_notes_add(struct pending_notes *pending, const struct sample_record *record)
{
	struct note_holder *holder = holder_of(pending, sender_of(record)) ?: holder_of(pending, 0);
	if (!holder) {
		if (vec_push(&pending->holders, (struct note_holder){ 0 }) < 0)
			return;
		holder = &pending->holders.items[pending->holders.count - 1];
	}
	if (!holder->sender || holder->time_ns != record->time_ns) {
		holder->sender = sender_of(record);
		holder->time_ns = record->time_ns;
		holder->is_whole = true;
		holder->bytes.count = 0;
	}
	size_t size = record->layout;
	if (holder->bytes.count + size > MAX_NOTES_SIZE || vec_reserve(&holder->bytes, size) < 0) {
		holder->is_whole = false;
		return;
	}
	memcpy(holder->bytes.items + holder->bytes.count, record + 1, size);
	holder->bytes.count += size;
}

bool pending_notes_take(struct pending_notes *pending, const struct sample_record *sample,
			struct notes *out)
{
	*out = (struct notes){ 0 };
	if (!(sample->flags & SAMPLE_HAS_NOTES))
		return true;
	struct note_holder *holder = holder_of(pending, sender_of(sample));
	if (!holder)
		return false;
	holder->sender = 0;
	*out = (struct notes){ holder->bytes.items, holder->bytes.count };
	return holder->is_whole && holder->time_ns == sample->time_ns;
}

void pending_notes_drop(struct pending_notes *pending)
{
	vec_each(holder, &pending->holders)
		vec_free(&holder->bytes);
	vec_free(&pending->holders);
}
