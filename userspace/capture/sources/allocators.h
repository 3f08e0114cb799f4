/** @file Which functions of a file allocate memory, and which of BPF's programs each needs. */
#pragma once
#include "userspace/capture/sources/placement.h"

/** In the order of attachment: nothing is sampled whose return or release could be missed. */
enum alloc_hook {
	HOOK_RETURN,
	HOOK_FREE,
	HOOK_REALLOC,
	HOOK_MREMAP,
	HOOK_MALLOC,
	HOOK_CALLOC,
	HOOK_MEMALIGN,
	HOOK_POSIX_MEMALIGN,
	HOOK_NEW,
	HOOK_MMAP,
	HOOK_COUNT,
};

/** A probe_plan's `list_sites`. */
int allocators_list_sites(void *context, const struct probed_file *file, site_list *out);
/** Whether a library at `path` is nothing but an allocator. */
bool allocators_is_library(const char *path);
