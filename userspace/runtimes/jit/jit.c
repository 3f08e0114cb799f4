#include "userspace/runtimes/jit/jit.h"

#include <sys/stat.h>

#include "abi/runtimes/jit.h"
#include "base/clock.h"
#include "userspace/runtimes/jit/catalogue.h"
#include "userspace/runtimes/jit/files.h"

#define MAX_SEARCH_PAUSE_NS (2 * NS_PER_SECOND)
/* A dump whose times are further ahead than this has another clock. */
#define MAX_CLOCK_LEAD_NS (10 * NS_PER_SECOND)

enum {
	/** Counting a descriptor as memory keeps their number within the limit too. */
	BYTES_PER_DESCRIPTOR = 64 << 10
};

struct listing {
	struct catalogue catalogue;
	bool is_open;
	uint32_t version;  /* changes when the file is replaced or rewritten */
	uint64_t modified; /* a hash of the time */
	uint64_t tail_hash;
};

struct jit_process {
	struct attachment attachment;
	struct listing dump, map;
	uint32_t own_pid;
	uint64_t searched_serial; /* of the address space */
	int64_t first_ns, refreshed_ns, search_ns;
};

static void restart(struct jit_process *jit, struct listing *listing)
{
	struct catalogue *catalogue = &listing->catalogue;
	catalogue_clear(catalogue);
	listing->version++;
	listing->modified = 0;
	if (listing->is_open && !catalogue->file.is_dump)
		runtime_brief(&jit->attachment, RUNTIME_JIT,
			      (&(struct jit_briefing){ catalogue->file.fd, listing->version }));
}

static void close_listing(struct jit_process *jit, struct listing *listing)
{
	if (!EXCHANGE(listing->is_open, false))
		return;
	if (listing == &jit->map)
		briefings_remove(jit->attachment.briefings, jit->attachment.space_key, RUNTIME_JIT);
	close(listing->catalogue.file.fd);
	restart(jit, listing);
}

static void adopt(struct jit_process *jit, struct listing *listing, int fd)
{
	if (fd < 0)
		return;
	close_listing(jit, listing);
	listing->is_open = true;
	listing->catalogue.file.fd = fd;
	listing->catalogue.file.is_dump = listing == &jit->dump;
	restart(jit, listing);
}

static uint64_t tail_hash(struct catalogue *catalogue)
{
	uint8_t bytes[256];
	uint64_t size = MIN(catalogue->end, sizeof(bytes));
	return hash_bytes(bytes, jit_read(&catalogue->file, bytes, size, catalogue->end - size));
}

/* @return whether the file still has a name. */
static bool follow(struct jit_process *jit, struct listing *listing)
{
	struct catalogue *catalogue = &listing->catalogue;
	struct stat status;
	if (!listing->is_open || fstat(catalogue->file.fd, &status) < 0)
		return false;
	uint64_t modified = hash_word(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
	if (modified == listing->modified && (uint64_t)status.st_size == catalogue->end)
		return status.st_nlink;
	if (catalogue->end && tail_hash(catalogue) != listing->tail_hash)
		restart(jit, listing);
	if (catalogue->file.is_dump && !catalogue->end)
		catalogue->end = jitdump_begin(&catalogue->file, jit->own_pid);
	if (catalogue->end || !catalogue->file.is_dump)
		catalogue_grow(catalogue, status.st_size);
	listing->modified = modified;
	listing->tail_hash = tail_hash(catalogue);
	return status.st_nlink;
}

/* Once in each drain. */
static void refresh(struct jit_process *jit, struct runtime_sample *sample)
{
	int64_t now_ns = sample->processes->files.now_ns;
	int64_t passed_ns = now_ns - EXCHANGE(jit->refreshed_ns, now_ns);
	if (!passed_ns)
		return;
	jit->first_ns = jit->first_ns ?: now_ns;
	if (!jit->own_pid && !(jit->own_pid = jit_own_pid(sample)))
		return;
	catalogue_earn(&jit->dump.catalogue, passed_ns);
	catalogue_earn(&jit->map.catalogue, passed_ns);

	uint64_t serial = process_space(sample->process)->serial;
	if (!jit->dump.is_open && EXCHANGE(jit->searched_serial, serial) != serial)
		adopt(jit, &jit->dump, jit_open_dump(sample, jit->own_pid));
	follow(jit, &jit->dump);
	if (follow(jit, &jit->map) || now_ns < jit->search_ns)
		return;
	/* Most processes with generated code never have one. */
	jit->search_ns = now_ns + MIN((now_ns - jit->first_ns) / 8, MAX_SEARCH_PAUSE_NS);
	adopt(jit, &jit->map, jit_open_map(sample, jit->own_pid));
	follow(jit, &jit->map);
}

static uint64_t moment_of(const struct listing *listing, const struct runtime_sample *sample)
{
	if (listing->catalogue.file.is_dump)
		return listing->catalogue.last_time_ns >
				       (uint64_t)sample->processes->files.now_ns + MAX_CLOCK_LEAD_NS
			       ? MOMENT_UNKNOWN
			       : sample->record->time_ns;
	const struct jit_map_size *note = notes_find(&sample->notes, NOTE_JIT_MAP_SIZE);
	return note && note->version == listing->version ? note->size : MOMENT_UNKNOWN;
}

static uint64_t name_frame(struct listing *listing, struct runtime_sample *sample, uint64_t moment,
			   uint64_t address)
{
	struct catalogue *catalogue = &listing->catalogue;
	struct jit_entry entry;
	if (!listing->is_open || !catalogue_find(catalogue, address, moment, &entry))
		return 0;
	bool may_have_lines = entry.first != entry.offset || entry.moved_from;
	uint64_t key = hash_word(sample->record->space_key + RUNTIME_JIT,
				 listing->version * 2ULL + catalogue->file.is_dump);
	key = hash_word(hash_word(key, entry.offset), may_have_lines ? address : 0);
	uint64_t known = runtime_frame_find(sample->sink, key);
	struct jit_source source;
	if (known || !catalogue_describe(catalogue, entry, address, &source))
		return known;
	return runtime_frame_add(
		sample->sink, key, "jit",
		&(struct source_frame){ source.function, source.file, source.line }, 1);
}

static void mix(struct attachment *attachment, struct runtime_sample *sample,
		struct user_stack *stack)
{
	struct jit_process *jit = CONTAINER_OF(attachment, struct jit_process, attachment);
	const struct address_space *space = process_space(sample->process);
	if (!space)
		return;
	refresh(jit, sample);
	if (!jit->dump.is_open && !jit->map.is_open)
		return;
	uint64_t time = moment_of(&jit->dump, sample), size = moment_of(&jit->map, sample);
	const struct mapping *mapping = NULL;
	for (uint64_t *frame = stack->frames; frame < stack->frames + stack->count; frame++) {
		if (*frame & FRAME_MARKS)
			continue;
		if (!mapping || *frame < mapping->start || *frame >= mapping->end)
			mapping = address_space_find(space, *frame);
		if (mapping && !mapping->segment)
			*frame = name_frame(&jit->dump, sample, time, *frame)
					 ?: name_frame(&jit->map, sample, size, *frame)
						    ?: *frame;
	}
}

static size_t bytes(const struct attachment *attachment)
{
	const struct jit_process *jit = (const struct jit_process *)attachment;
	return catalogue_bytes(&jit->dump.catalogue) + catalogue_bytes(&jit->map.catalogue) +
	       (size_t)(jit->dump.is_open + jit->map.is_open) * BYTES_PER_DESCRIPTOR;
}

static void empty(struct attachment *attachment)
{
	struct jit_process *jit = CONTAINER_OF(attachment, struct jit_process, attachment);
	close_listing(jit, &jit->dump);
	close_listing(jit, &jit->map);
	jit->searched_serial = jit->search_ns = 0;
}

const struct runtime_ops jit_runtime = {
	.size = sizeof(struct jit_process),
	.mix = mix,
	.bytes = bytes,
	.empty = empty,
};
