/** @file An executable mapping, the file that the kernel says it shows, and that file once opened.
 */
#pragma once
#include "userspace/process/elf_layout.h"

/** A file as mapping records and /proc/PID/maps identify it. stat() may give other numbers. */
struct file_key {
	uint64_t device, inode;
	uint64_t generation; /* 0 if unknown */
};

struct mapped_inode {
	struct file_key key;
	uint64_t hash;	       /* of key and path */
	struct binary *binary; /* its contents when last opened, or NULL */
	int64_t used_ns;
	uint32_t references;
	char path[]; /* inside the target's root */
};

/** One version of one file. It keeps its id while its descriptor is closed and opened again. */
struct binary {
	uint32_t id;	   /* never reused */
	int fd;		   /* or -1 */
	struct root *root; /* while open: where its debug files are; NULL for the agent's own */
	uint32_t references;
	uint32_t pins; /* while not 0, `fd` and `root` stay open */
	bool is_inspected;
	uint8_t runtime_kinds; /* once inspected: a bit for each that it holds */
	int64_t used_ns;
	int64_t checked_ns; /* it had not changed at this time */
	struct file_stamp {
		uint64_t device, inode;
		int64_t size, modified_ns, changed_ns;
	} stamp;
	struct elf_layout elf; /* without segments if it is not ELF */
};

enum __attribute__((packed)) data_use {
	DATA_NONE, /* it is code */
	DATA_ANONYMOUS,
	DATA_GUARD,
	DATA_STACK,
	DATA_OTHER,
};

struct mapping {
	uint64_t start, end, offset;
	/** Grows with every mapping and table of spans; 0 for anonymous code that replaced no file.
	 */
	uint64_t serial;
	const struct elf_segment *segment; /* once it has a binary; NULL unless it shows ELF code */
	uint32_t window_serial;		   /* the window in whose profile it has `window_id` */
	int32_t window_id;
	struct mapped_inode *file; /* NULL for anonymous code */
	struct binary *binary;	   /* from when it is first sampled */

	int64_t mapped_ns, open_failed_ns;
	enum data_use data_use;
	bool is_sampled;
	bool stays_cold; /* only a runtime's module can walk it, so BPF is not told of it */
	bool is_late; /* /proc showed it in place of other code: it may have come at any time before
		       */
	bool is_volatile; /* it replaced code that had been sampled, and may go the same way */
};

/** The link-time address of `address`. The mapping must have a segment. */
static inline uint64_t mapping_elf_vaddr(const struct mapping *mapping, uint64_t address)
{
	const struct elf_extent *extent = &mapping->segment->extent;
	return address - mapping->start + mapping->offset - extent->offset + extent->vaddr;
}

static inline void mapping_retain(const struct mapping *mapping, int count)
{
	if (mapping->file)
		mapping->file->references += count;
	if (mapping->binary)
		mapping->binary->references += count;
}
