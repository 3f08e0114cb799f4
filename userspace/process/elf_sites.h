/** @file Places in an ELF file where a uprobe can go: functions by name, and USDT probes. */
#pragma once
#include "base/vec.h"
#include "userspace/process/elf_layout.h"

enum {
	ELF_MAX_SITE_NAME = 1024,
	ELF_MAX_SITES = 4096,
};

struct elf_site {
	uint64_t offset;    /* in the file, and in a code segment */
	uint64_t semaphore; /* in the file; or 0 */
	uint32_t name;	    /* position in the caller's list */
	bool is_local;
	bool is_indirect; /* the code there only picks the function, as for memcpy */
};

typedef VEC(struct elf_site) elf_site_list;

/**
 * Append the functions with these names in both symbol tables, so perhaps one twice. The tables are
 * read a piece at a time. @return 0, -ENOMEM, or -E2BIG past ELF_MAX_SITES.
 */
int elf_find_functions(int fd, const struct elf_layout *elf, const char *const *names, size_t count,
		       elf_site_list *out);
/** The same for every use of one USDT probe. */
int elf_find_usdt(int fd, const struct elf_layout *elf, const char *provider, const char *name,
		  elf_site_list *out);
