/** @file Names for the kernel's code, its modules' and its BPF programs'. No address gets out. */
#pragma once
#include "base/vec.h"
#include "userspace/capture/kallsyms.h"
#include "userspace/capture/programs.h"

struct kernel_name {
	const char *function;
	size_t length;
	const char *module; /* "[ext4]", or "" */
};

/** A BPF program or trampoline that came after wick did. It may be gone again before the drain. */
struct kernel_code {
	uint64_t start, size;
	char name[128];
};

struct kernel_names {
	struct programs *programs;
	VEC(struct core_function {
		uint64_t start;
		uint64_t size;
		char *name;
	})
	core; /* by address: only the kernel's own code never moves */
	VEC(struct kernel_code) added;
	uint64_t generation; /* moves on when an address may have a new name */
	/* Without `can_name_addresses`: */
	struct kallsyms table;
	uint64_t modules_hash;
	int64_t table_read_ns;
	bool is_table_stale;
};

void kernel_names_init(struct kernel_names *names, struct programs *programs);
/** Follow perf's KSYMBOL records, in step with the samples. A NULL `name` removes the code. */
void kernel_names_change(struct kernel_names *names, uint64_t start, uint64_t size,
			 const char *name);
/** Some of those records were lost. */
void kernel_names_doubt(struct kernel_names *names);
/** `*out` is valid until the next call. */
void kernel_names_find(struct kernel_names *names, uint64_t address, struct kernel_name *out);
void kernel_names_drop(struct kernel_names *names);
