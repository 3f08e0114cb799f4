/** @file What a data address of a process is in. Its table must keep data mappings. */
#pragma once
#include "userspace/process/processes.h"

struct data_place {
	enum {
		PLACE_OTHER,
		PLACE_HEAP,
		PLACE_STACK,
		PLACE_IMAGE, /**< A loaded ELF file. */
	} kind;
	struct mapping *code; /**< Of that file. */
	uint64_t vaddr;
	bool is_unread; /**< It may be in a file that could not be opened. */
};

/** `sp` is that of the thread which made the access, or 0. The process must have its space. */
struct data_place data_place_find(struct files *files, struct process *process, uint64_t address,
				  uint64_t sp);
/** What a mapping is for. */
enum data_use data_use_of(const struct kernel_mapping *mapping);
