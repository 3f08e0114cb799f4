/** @file A probe as users write it. */
#pragma once
#include "abi/probes.h"
#include "base/error.h"
#include "userspace/process/elf_sites.h"

#define PROBE_FORMS                                                                                \
	"CATEGORY:TRACEPOINT, kprobe:FUNCTION, uprobe:FILE:FUNCTION or usdt:FILE:PROVIDER:NAME"

struct probe_spec {
	enum probe_kind kind;
	uint32_t syscall;
	char *file, *provider, *name; /* those that its kind has; they point into `parts` */
	char label[ELF_MAX_SITE_NAME], parts[ELF_MAX_SITE_NAME];
};

int probe_spec_parse(const char *text, struct probe_spec *out, struct wick_error *err);
/** Whether the spec's file is the one at `path`. Without a '/', "libc" also means libc.so.6. */
bool probe_spec_names_file(const struct probe_spec *spec, const char *path);

static inline bool probe_spec_is_in_user(const struct probe_spec *spec)
{
	return spec->kind >= PROBE_UPROBE;
}
