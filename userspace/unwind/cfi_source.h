/**
 * @file Find the FDE of an address, reading only the few bytes of the file that it takes.
 * Files are read, never mapped: a target may truncate one at any time.
 */
#pragma once
#include "base/vec.h"
#include "symbolizer/region.h"
#include "userspace/process/elf_layout.h"
#include "userspace/unwind/cfi.h"

/** The last bytes read for one purpose, from any file. Neighbouring reads are common. */
struct read_cache {
	uint32_t binary_id;
	uint64_t offset;
	VEC(uint8_t) bytes;
};

/** An open binary, and the buffers that what is read from it borrows. */
struct binary_view {
	int fd;
	uint32_t binary_id;
	const struct elf_layout *elf;
	uint64_t work; /* only grows: about one for each byte that was read or interpreted */
	struct read_cache table, fde, cie, code;
	/* For Go's tables, with the file that it last served. */
	struct pager pager;
	uint32_t paged_id;
	int paged_fd;
};

/** `size` bytes at `offset`, valid until the next read through `cache`; or a failed reader. */
struct reader binary_view_read(struct binary_view *view, struct read_cache *cache, uint64_t offset,
			       uint64_t size);
enum {
	MAX_INSTRUCTION_SIZE = 16
};
/** At least MAX_INSTRUCTION_SIZE bytes of code at `vaddr`, unless its segment ends first. */
struct reader binary_view_code(struct binary_view *view, uint64_t vaddr);
void binary_view_drop(struct binary_view *view);

enum {
	MAX_KNOWN_CIE_PROGRAM = 32
};

/** One section of CFI, with its entries in order of address. */
struct cfi_section {
	struct elf_extent extent;
	bool is_eh_frame;
	size_t count;
	/* Either the table in .eh_frame_hdr, which is read and kept a block at a time... */
	uint64_t table_offset, table_base;
	int32_t *block_starts;
	struct table_entry {
		int32_t start, fde;
	} * *blocks;
	size_t block_count, block_bytes;
	/* ...or one built by reading the section through. */
	struct fde_ref {
		uint64_t start, offset;
	} * built;
	/* Nearly all FDEs share one or two. */
	struct known_cie {
		uint64_t offset; /* plus one, or 0 */
		struct cie cie;
		uint8_t program[MAX_KNOWN_CIE_PROGRAM];
	} cies[4];
	unsigned next_cie;
};

/** All zeros before its first use. */
struct cfi_source {
	struct cfi_section eh_frame, debug_frame;
	bool has_read_header, has_read_sections, is_go;
	size_t bytes;
};

/**
 * Find the FDE that covers `vaddr`. If there is none, `out->end` is where the next one starts.
 * `out` borrows from `view`.
 */
bool cfi_source_find(struct cfi_source *source, struct binary_view *view, uint64_t vaddr,
		     struct fde *out);

static inline size_t cfi_source_bytes(const struct cfi_source *source)
{
	return source->bytes + source->eh_frame.block_bytes;
}

void cfi_source_drop(struct cfi_source *source);
