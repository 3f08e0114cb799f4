#include "userspace/capture/carry.h"

struct carrier carrier_begin(struct window *from, struct window *to)
{
	return (struct carrier){ from, to, { .into = to->profile, .from = from->profile } };
}

struct place carry(struct carrier *carrier, struct place place)
{
	if (place.stack < 0 || place.labels < 0)
		return place;
	return (struct place){ import_stack(&carrier->importer, place.stack),
			       import_label_set(&carrier->importer, place.labels) };
}

/* One file for each mapping, or those that every window adds would pile up. */
static void carry_file(struct carrier *carrier, struct mapped_file file, struct binary *binary,
		       struct map *done)
{
	struct window *to = carrier->to;
	const id_list *imported = &carrier->importer.mappings;
	if ((size_t)file.mapping >= imported->count || !imported->items[file.mapping])
		return;
	file.mapping = imported->items[file.mapping] - 1;
	if (map_get(done, file.mapping) || map_put(done, file.mapping, 1) < 0 ||
	    vec_reserve(&to->files, 1) < 0 || (binary && vec_push(&to->pinned, binary) < 0))
		return;
	if (binary)
		binary_pin(binary);
	file.path = wick_text(to->profile, wick_string(to->profile, file.path));
	to->files.items[to->files.count++] = file;
}

void carrier_end(struct carrier *carrier)
{
	struct window *from = carrier->from, *to = carrier->to;
	if (carrier->importer.stacks.count) {
		AUTO(map) struct map done = { 0 };
		struct binary **binary = from->pinned.items; /* one for each open file, in order */
		vec_each(file, &from->files)
			if (file->fd >= 0)
				carry_file(carrier, *file, *binary++, &done);
		vec_each(file, &from->files)
			if (file->fd < 0)
				carry_file(carrier, *file, NULL, &done);
		to->carried_bytes = window_bytes(to);
		to->carried_files = to->pinned.count;
	}
	importer_drop(&carrier->importer);
}
