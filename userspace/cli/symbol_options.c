#include "userspace/cli/symbol_options.h"

#include <stdio.h>

#define FIELD(name) offsetof(struct symbol_options, name)

static const struct option_spec specs[] = {
	{ "debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR",
	  "also look for debug files here; may be repeated" },
	{ "debuginfod", 0, OPTION_LIST, FIELD(debuginfod_urls), "URL",
	  "download debug files from this server; may be repeated" },
	{ "demangle", 0, OPTION_CHOICE, FIELD(demangle), "simple|full|none",
	  "how much of C++ and Rust names to show" },
	{ "cache-dir", 0, OPTION_TEXT, FIELD(cache_dir), "DIR",
	  "keep symbols here (/var/cache/wick, or ~/.cache/wick)" },
	{ "cache-size", 0, OPTION_SIZE, FIELD(cache_bytes), "SIZE",
	  "the most to keep there; 0 for no cache (256M)" },
	{ 0 },
};

struct option_group symbol_options_group(struct symbol_options *options)
{
	return (struct option_group){ "Symbols", specs, options };
}

/* Root ignores HOME, which under sudo may be the caller's. */
char *default_cache_dir(void)
{
	const char *service = getenv("CACHE_DIRECTORY"); /* from systemd */
	if (service && service[0] == '/')
		return strndup(service, strcspn(service, ":"));
	if (geteuid() == 0)
		return strdup("/var/cache/wick");
	const char *cache_home = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	char *path;
	if (cache_home && cache_home[0] == '/')
		return asprintf(&path, "%s/wick", cache_home) < 0 ? NULL : path;
	return !home || home[0] != '/' || asprintf(&path, "%s/.cache/wick", home) < 0 ? NULL : path;
}

int symbol_options_open(struct symbol_options *options, struct symbolizer **out,
			struct wick_error *err)
{
	if (!options->cache_dir)
		options->cache_dir = options->default_cache_dir = default_cache_dir();
	struct symbolizer_config config = {
		.debug_dirs = options->debug_dirs.items,
		.debug_dir_count = options->debug_dirs.count,
		.debuginfod_urls = options->debuginfod_urls.items,
		.debuginfod_url_count = options->debuginfod_urls.count,
		.cache_dir = options->cache_dir,
		.cache_bytes = options->cache_bytes,
		.memory_bytes = options->memory_bytes,
		.demangle = options->demangle,
		.wait_for_downloads = options->wait_for_downloads,
		.llvm_names = options->llvm_names,
	};
	return symbolizer_open(&config, out, err);
}

void symbol_options_drop(struct symbol_options *options)
{
	vec_free(&options->debug_dirs);
	vec_free(&options->debuginfod_urls);
	free(options->default_cache_dir);
}
