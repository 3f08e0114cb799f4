#include "userspace/process/data_place.h"

#include "base/text.h"

enum {
	LOWEST_MAPPING = 64 << 10,
	RED_ZONE = 512,		  /* what one push or store can reach below the stack pointer */
	PROBE_REACH = 64 << 10,	  /* and what a probe for more stack can */
	NEAR_FRAMES = 16 << 10,	  /* on a stack that is carved from the heap, as Go's are */
	LARGEST_GUARD = 64 << 10, /* an allocator's reserve is larger */
	THREAD_STACK = 8 << 20,	  /* the kernel may have joined it to a mapping above */
};

enum data_use data_use_of(const struct kernel_mapping *mapping)
{
	const char *path = mapping->path;
	if (mapping->is_code)
		return DATA_NONE;
	if (mapping->key.inode)
		return DATA_OTHER;
	if (!strcmp(path, "[stack]"))
		return DATA_STACK;
	if (path[0] == '[' && strcmp(path, "[heap]") != 0 && !text_starts_with(path, "[anon:"))
		return DATA_OTHER;
	return mapping->is_inaccessible ? DATA_GUARD : DATA_ANONYMOUS;
}

static struct mapping *mapping_below(const struct address_space *space, uint64_t address)
{
	return address_space_overlap(space, 0, address + 1);
}

static struct mapping *mapping_above(const struct address_space *space, uint64_t address)
{
	size_t above = space ? vec_count_while(&space->mappings, each, each->start > address) : 0;
	return above ? &space->mappings.items[above - 1] : NULL;
}

static bool shows_same_file(const struct mapping *a, const struct mapping *b)
{
	return a && b && a->file && b->file && a->file->key.device == b->file->key.device &&
	       a->file->key.inode == b->file->key.inode;
}

/*
 * The kernel reports no unmapping, so what is mapped at the address must be just what loading the
 * file put there: its own bytes, or zeros from where those end to the end of the segment.
 */
static bool is_as_loaded(const struct elf_segment *segment, const struct mapping *holder,
			 uint64_t bias)
{
	const struct elf_extent *extent = &segment->extent;
	if (holder->file)
		return holder->start - holder->offset == bias + extent->vaddr - extent->offset;
	uint64_t page = getpagesize(), zeros = bias + extent->vaddr + extent->size;
	return holder->start >= (zeros & -page) && holder->start <= roundup(zeros, page) &&
	       holder->end - bias >= extent->vaddr + segment->memory_size;
}

static bool find_image(struct files *files, struct process *process, const struct mapping *holder,
		       uint64_t address, struct data_place *out)
{
	const struct address_space *space = process->space;
	const struct mapping *file =
		holder->file ? holder : address_space_find(space->data, holder->start - 1);
	struct mapping *neighbours[] = { mapping_below(space, address),
					 mapping_above(space, address) };
	for (size_t i = 0; i < ARRAY_LEN(neighbours); i++) {
		struct mapping *code = neighbours[i];
		if (!shows_same_file(code, file))
			continue;
		if (!code->binary)
			files_open(files, code, &process->witness);
		if (!code->segment) {
			out->is_unread |= !code->binary;
			continue;
		}
		uint64_t vaddr = mapping_elf_vaddr(code, address);
		const struct elf_segment *segment = elf_segment_at(&code->binary->elf, vaddr);
		if (segment && is_as_loaded(segment, holder, address - vaddr)) {
			*out = (struct data_place){ PLACE_IMAGE, code, vaddr };
			return true;
		}
	}
	return false;
}

/* A thread's stack is plain anonymous memory, with a guard below it. */
static bool is_in_thread_stack(const struct address_space *data, const struct mapping *holder,
			       uint64_t address, uint64_t sp)
{
	if (sp < holder->start || sp > holder->end)
		return false;
	if (address + RED_ZONE >= sp && address < sp + NEAR_FRAMES)
		return true;
	const struct mapping *guard = address_space_find(data, holder->start - 1);
	return guard && guard->data_use == DATA_GUARD &&
	       guard->end - guard->start <= LARGEST_GUARD && address - holder->start < THREAD_STACK;
}

struct data_place data_place_find(struct files *files, struct process *process, uint64_t address,
				  uint64_t sp)
{
	const struct address_space *data = process->space->data;
	const struct mapping *holder = address_space_find(data, address);
	const struct mapping *code = address_space_find(process->space, address);
	struct data_place place = { PLACE_OTHER };
	if (code && (!holder || code->mapped_ns >= holder->mapped_ns))
		holder = code;
	if (!holder) {
		/* The stack grows only after the fault, and what realloc() moves gets no record. */
		const struct mapping *above = mapping_above(data, address);
		bool is_stack =
			above && above->data_use == DATA_STACK &&
			(sp ? address + PROBE_REACH >= sp : above->start - address < THREAD_STACK);
		place.kind = is_stack			 ? PLACE_STACK
			     : address >= LOWEST_MAPPING ? PLACE_HEAP
							 : PLACE_OTHER;
	} else if (find_image(files, process, holder, address, &place) || place.is_unread) {
		return place;
	} else if (holder->data_use == DATA_STACK) {
		place.kind = PLACE_STACK;
	} else if (holder->data_use == DATA_ANONYMOUS) {
		place.kind =
			is_in_thread_stack(data, holder, address, sp) ? PLACE_STACK : PLACE_HEAP;
	}
	return place;
}
