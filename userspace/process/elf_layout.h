/**
 * @file Where the parts of an ELF file are: the little that the agent itself reads from one.
 * Symbols and DWARF are left to the sandboxed worker.
 */
#pragma once
#include "base/macros.h"

enum {
	ELF_MAX_SEGMENTS = 16,
	ELF_MAX_BUILD_ID = 64
};

struct elf_extent {
	uint64_t offset, vaddr, size;
};

struct elf_layout {
	struct elf_segment {
		struct elf_extent extent;
		uint64_t align; /* a power of two */
		bool is_code;
		uint64_t memory_size; /* with the zeros that follow its part of the file */
	} segments[ELF_MAX_SEGMENTS];
	size_t segment_count;
	struct elf_extent eh_frame_hdr, dynamic;
	struct elf_tls {
		uint64_t vaddr, size, align; /* `size` is in memory; 0 without thread-local data */
	} tls;
	struct elf_extent generated; /* set by a runtime: code that is left by frame pointers */
	uint64_t sections_offset;
	uint16_t section_count, section_names;
	char build_id[2 * ELF_MAX_BUILD_ID + 1]; /* hex, or "" */
};

static inline bool elf_is_generated(const struct elf_layout *elf, uint64_t vaddr)
{
	return vaddr - elf->generated.vaddr < elf->generated.size;
}

/** A size of 0 means that the section is missing or compressed. */
struct elf_sections {
	struct elf_extent eh_frame, debug_frame;
	bool is_go;
};

/** @return 0, or -ENOEXEC if it is no 64-bit ELF file for this machine. */
int elf_layout_read(int fd, struct elf_layout *out);
/** The same for any machine's file. */
int elf_layout_read_any(int fd, struct elf_layout *out);
/** Set `found` to the sections with the `wanted` names, each as in struct elf_sections. */
void elf_sections_find(int fd, const struct elf_layout *elf, const char *const *wanted,
		       size_t count, struct elf_extent *found);
struct elf_sections elf_sections_read(int fd, const struct elf_layout *elf);
/** The code segment that a mapping of `size` bytes from file offset `offset` shows, or NULL. */
const struct elf_segment *elf_code_segment(const struct elf_layout *elf, uint64_t offset,
					   uint64_t size);
/** The segment that holds `vaddr` once it is loaded, or NULL. */
const struct elf_segment *elf_segment_at(const struct elf_layout *elf, uint64_t vaddr);
/** From the first address of any code segment to the last, without an offset. */
struct elf_extent elf_code_extent(const struct elf_layout *elf);
/** From `vaddr` to the end of its segment; of size 0 outside every segment. */
struct elf_extent elf_extent_from(const struct elf_layout *elf, uint64_t vaddr);
