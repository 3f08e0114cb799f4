/** @file The options of every command that names native frames. */
#pragma once
#include "symbolizer/symbolizer.h"
#include "userspace/cli/options.h"

struct symbol_options {
	string_list debug_dirs, debuginfod_urls;
	const char *cache_dir; /**< NULL stands for the user's usual cache directory. */
	int64_t cache_bytes;
	enum demangle_style demangle;

	/* No option sets these; the command may. */
	size_t memory_bytes;
	bool wait_for_downloads; /**< For commands that make one result; never for the agent. */
	bool llvm_names;

	char *default_cache_dir;
};

#define SYMBOL_OPTIONS_INIT                                                                        \
	((struct symbol_options){ .cache_bytes = 256 * MIB, .memory_bytes = 512 * MIB })

/** The caller frees it. NULL if the user has none. */
char *default_cache_dir(void);
struct option_group symbol_options_group(struct symbol_options *options);
/** `options` must outlive the symbolizer. */
int symbol_options_open(struct symbol_options *options, struct symbolizer **out,
			struct wick_error *err);
/** For AUTO(symbol_options). */
void symbol_options_drop(struct symbol_options *options);
