/* `wick serve`: the viewer on a store, until a signal comes. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "symbolizer/cache_dir.h"
#include "userspace/cli/commands.h"
#include "userspace/cli/symbol_options.h"
#include "userspace/http/address.h"
#include "userspace/ui/viewer.h"
#include "userspace/ui/worker.h"

#define USUAL_ADDRESS "7118"

enum {
	WORKERS = 3 /* the timeline, the graph and a download */
};

struct serving {
	const char *listen, *token_path, *cache_dir;
	int64_t memory_bytes;

	char *path, *cache_path;
	int listen_fd;
	struct http_server *server;
	struct viewer *viewer;
};

#define AT(field) offsetof(struct serving, field)

static const struct option_spec specs[] = {
	{ "listen", 0, OPTION_TEXT, AT(listen), "ADDRESS",
	  "PORT (loopback), HOST:PORT or :PORT (" USUAL_ADDRESS ", or else a free port)" },
	{ "token-file", 0, OPTION_TEXT, AT(token_path), "FILE",
	  "keep the token here; without it, each run has its own" },
	{ "cache-dir", 0, OPTION_TEXT, AT(cache_dir), "DIR",
	  "keep summaries here (/var/cache/wick, or ~/.cache/wick)" },
	{ "memory-limit", 0, OPTION_SIZE, AT(memory_bytes), "SIZE", "for each query (1GiB)",
	  VIEWER_LEAST_BYTES, 65536 * MIB },
	{ NULL },
};

static void serving_drop(struct serving *serving)
{
	if (serving->server)
		http_server_stop(serving->server);
	viewer_free(serving->viewer);
	http_server_free(serving->server);
	fd_drop(&serving->listen_fd);
	free(serving->path);
	free(serving->cache_path);
}

/* Never in the store, which may be another user's or read-only. */
static void find_cache(struct serving *serving)
{
	AUTO(heap) char *usual = serving->cache_dir ? NULL : default_cache_dir();
	const char *dir = serving->cache_dir ?: usual;
	struct wick_error err = { .text = "there is no home directory" };
	struct cache_dir cache = { .fd = -1 };
	if (dir && asprintf(&serving->cache_path, "%s/summaries/%016" PRIx64, dir,
			    hash_stable(serving->path, strlen(serving->path), 0)) < 0)
		serving->cache_path = NULL;
	cache_dir_open(&cache, serving->cache_path, UINT64_MAX, &err);
	if (cache.fd < 0)
		log_warning("%s, so long ranges will be slow; give --cache-dir", err.text);
	fd_drop(&cache.fd);
}

static int start(struct serving *serving, const char *path, struct wick_error *err)
{
	if (!(serving->path = realpath(path, NULL)) || access(serving->path, R_OK) < 0)
		return error_sys(err, -errno, "%s", path);
	struct token token;
	int rc = serving->token_path ? token_load(serving->token_path, false, &token, err)
				     : token_make(&token, err);
	if (rc < 0)
		return rc;
	serving->listen_fd = address_listen(serving->listen ?: USUAL_ADDRESS, err);
	if (serving->listen_fd == -EADDRINUSE && !serving->listen)
		serving->listen_fd = address_listen("0", err);
	if (serving->listen_fd < 0)
		return serving->listen_fd;
	find_cache(serving);
	const struct viewer_config config = { serving->path, serving->cache_path, WORKERS };
	if (!(serving->server = http_server_new(serving->listen_fd, NULL, NULL)) ||
	    !(serving->viewer = viewer_new(serving->server, &config)))
		return error_sys(err, -errno, "start the server");
	viewer_set_memory(serving->viewer, serving->memory_bytes);
	http_server_set_token(serving->server, &token);
	AUTO(heap) char *encoded = evhttp_encode_uri(token.text);
	if ((rc = encoded ? http_server_start(serving->server, err) : error_no_memory(err)) < 0)
		return rc;
	/* Browsers do not send what follows '#', so the token stays out of a proxy's log. */
	printf("%s/#token=%s\n", address_url(serving->listen_fd, true).text, encoded);
	fflush(stdout);
	return 0;
}

static int run(int argc, char **argv)
{
	AUTO(serving) struct serving serving = { .memory_bytes = 1024 * MIB, .listen_fd = -1 };
	const struct option_group groups[] = { { "Options", specs, &serving }, { NULL } };
	int first = options_parse(&serve_command, groups, argc, argv);
	struct wick_error err;
	if (first + 1 != argc)
		return options_usage_error(&serve_command,
					   "name one store, such as /var/lib/wick, or one profile");
	if (serving.listen && address_parse(serving.listen, &(struct address){ 0 }, &err) < 0)
		return options_usage_error(&serve_command, "listen: %s", err.text);
	sigset_t stops;
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	if (start(&serving, argv[first], &err) < 0)
		return command_fail(&err);
	TEMP_FAILURE_RETRY(sigwaitinfo(&stops, NULL));
	return EXIT_SUCCESS;
}

const struct command serve_command = {
	.name = "serve",
	.operands = "DIR|FILE",
	.summary = "Show a store in the browser: CPU over time, flame graphs and comparisons",
	.run = run,
};

const struct command view_worker_command = { .name = VIEW_WORKER_COMMAND, .run = view_worker_main };
