#include <limits.h>

#include "base/clock.h"
#include "base/log.h"
#include "userspace/agent/endpoints.h"
#include "userspace/agent/privileges.h"
#include "userspace/agent/recorder.h"
#include "userspace/capture/preflight.h"
#include "userspace/cli/agent_options.h"
#include "userspace/cli/commands.h"
#include "userspace/export/store.h"
#include "userspace/http/address.h"

#define USUAL_VIEWER_BYTES (32 * MIB)
#define USUAL_SYMBOLIZER_BYTES (32 * MIB) /* about what the default limit leaves it */

/* What a reload replaces. */
struct generation {
	struct agent *agent;
	struct agent_options options;
	struct recorder_plan plan;
	size_t viewer_bytes;
};

struct agent {
	int argc;
	char **argv;
	char *dir, *listen; /* as at the start */
	int listen_fd;
	struct store store;
	struct exporters *exporters;
	struct endpoints endpoints;
	struct reloader reloader;
	struct generation *current, *next;
};

static void generation_free(struct generation *generation)
{
	if (!generation)
		return;
	symbolizer_free(generation->plan.symbolizer);
	capture_free(generation->plan.capture);
	agent_options_drop(&generation->options);
	free(generation);
}

static void agent_drop(struct agent *agent)
{
	endpoints_drop(&agent->endpoints);
	fd_drop(&agent->listen_fd);
	generation_free(agent->next);
	generation_free(agent->current);
	exporters_free(agent->exporters);
	store_drop(&agent->store);
	free(agent->dir);
	free(agent->listen);
}

/* The same list stands for the same processes, even if some have ended and left orphans. */
static int inherit_pids(struct capture_options *options, const struct generation *from)
{
	const string_list *old = &from->options.capture.pids;
	if (!old->count || old->count != options->pids.count)
		return 0;
	for (size_t i = 0; i < old->count; i++)
		if (strcmp(old->items[i], options->pids.items[i]) != 0)
			return 0;
	options->config.inherited_pids = capture_target_pids(from->plan.capture);
	vec_each(pid, &from->plan.config->pids)
		if (vec_push(&options->config.pids, *pid) < 0)
			return -ENOMEM;
	return 0;
}

static int read_settings(struct agent *agent, struct generation **out, struct wick_error *err)
{
	struct generation *generation = *out = calloc(1, sizeof(*generation));
	if (!generation)
		return error_no_memory(err);
	generation->agent = agent;
	int rc = agent_options_read(&generation->options, agent->argc, agent->argv, err);
	if (rc == 0 && agent->current != generation &&
	    inherit_pids(&generation->options.capture, agent->current) < 0)
		return error_no_memory(err);
	return rc ?: agent_options_check(&generation->options, err);
}

static int deliver(void *context, const struct wick_profile *profile, struct wick_error *err)
{
	const struct generation *generation = context;
	const struct agent_options *options = &generation->options;
	struct agent *agent = generation->agent;
	enum wick_compression compression = MAX(options->capture.compression, WICK_GZIP);
	int64_t place_ns = store_place(&agent->store, profile, compression);
	exporters_expect(agent->exporters, place_ns);
	int rc = store_add(&agent->store, profile, place_ns, compression, &options->limits, err);
	if (rc == 0)
		exporters_notify(agent->exporters, place_ns);
	return rc;
}

static bool forget_window(void *exporters, int64_t start_ns)
{
	return exporters_forget(exporters, start_ns);
}

/* Names are stored for good and a query can be made elsewhere, so the symbolizer comes first. */
static size_t viewer_share_of(size_t bytes)
{
	size_t spare = bytes - MIN(bytes, USUAL_SYMBOLIZER_BYTES);
	return spare < VIEWER_LEAST_BYTES ? 0 : MIN(spare, MAX(spare / 2, USUAL_VIEWER_BYTES));
}

static int open_plan(struct generation *generation, struct wick_error *err)
{
	struct agent *agent = generation->agent;
	struct agent_options *options = &generation->options;
	struct recorder_plan *plan = &generation->plan;
	*plan = (struct recorder_plan){
		.config = &options->capture.config,
		.destination = { deliver, generation },
		.interval_ns = options->interval_ns,
		.naming_wait_ns = MIN(options->interval_ns / 4, NS_PER_SECOND),
		.reloader = &agent->reloader,
		.board = agent->listen ? &agent->endpoints.board : NULL,
		.taps = agent->listen ? &agent->endpoints.taps : NULL,
	};
	int rc = capture_open(plan->config, &plan->capture, err);
	if (rc < 0)
		return rc;
	const struct budget *budget = capture_budget(plan->capture);
	size_t count = options->exports.configs.count;
	/* The default limit grows by the exporters' share; one that was given must hold it. */
	size_t for_export = count && plan->config->memory_bytes
				    ? exporters_memory(count, budget->window) - budget->curl
				    : 0;
	if (budget->symbolizer < for_export + LEAST_FOR_SYMBOLIZER)
		return error_set(err, -ENOMEM, "--memory-limit is too low for %zu exporters",
				 count);
	/* The same goes for the viewer's. */
	size_t for_viewer = agent->listen && plan->config->memory_bytes
				    ? viewer_share_of(budget->symbolizer - for_export)
				    : 0;
	generation->viewer_bytes = plan->config->memory_bytes ? for_viewer : USUAL_VIEWER_BYTES;
	options->capture.symbols.memory_bytes = budget->symbolizer - for_export - for_viewer;
	return symbol_options_open(&options->capture.symbols, &plan->symbolizer, err);
}

static int load_token(const struct agent *agent, const struct agent_options *options,
		      struct token *token, struct wick_error *err)
{
	char usual[PATH_MAX];
	snprintf(usual, sizeof(usual), "%s/.token", agent->dir);
	return agent->listen
		       ? token_load(options->token_path ?: usual, !options->token_path, token, err)
		       : 0;
}

static int configure_exporters(struct agent *agent, const struct agent_options *options,
			       struct wick_error *err)
{
	return exporters_configure(agent->exporters, options->exports.configs.items,
				   options->exports.configs.count, err);
}

static void warn_if_changed(const char *option, const char *before, const char *after)
{
	if (strcmp(before ?: "", after ?: "") != 0)
		log_warning("a change of '%s' takes a restart", option);
}

/* Nothing changes before the exporters do, and nothing fails after that. */
static int open_next(struct agent *agent, struct generation **out, struct wick_error *err)
{
	struct token token;
	int rc = read_settings(agent, out, err);
	if (rc < 0)
		return rc;
	const struct agent_options *options = &(*out)->options;
	if ((rc = load_token(agent, options, &token, err)) < 0 || (rc = open_plan(*out, err)) < 0)
		return rc;
	if (capture_start((*out)->plan.capture) < 0)
		return error_no_memory(err);
	if ((rc = configure_exporters(agent, options, err)) < 0)
		return rc;
	if (agent->listen)
		http_server_set_token(agent->endpoints.server, &token);
	warn_if_changed("dir", agent->dir, options->dir);
	warn_if_changed("listen", agent->listen, options->listen);
	return 0;
}

static void set_verbosity(const struct generation *generation)
{
	log_threshold = generation->options.capture.verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO;
}

static const struct recorder_plan *prepare_reload(void *context)
{
	struct agent *agent = context;
	struct wick_error err;
	if (open_next(agent, &agent->next, &err) < 0) {
		generation_free(MOVE(agent->next));
		log_error("%s; the old settings stay", err.text);
	}
	set_verbosity(agent->next ?: agent->current);
	return agent->next ? &agent->next->plan : NULL;
}

static int share_with_viewer(const struct agent *agent)
{
	if (agent->listen)
		viewer_set_memory(agent->endpoints.viewer, agent->current->viewer_bytes);
	return 0;
}

static void retire_generation(void *context)
{
	struct agent *agent = context;
	generation_free(agent->current);
	agent->current = MOVE(agent->next);
	share_with_viewer(agent);
}

/* What may need more privileges than sampling does: a low port, or directories of other users. */
static int claim_resources(struct agent *agent, struct token *token, struct wick_error *err)
{
	const struct agent_options *options = &agent->current->options;
	if (!(agent->dir = strdup(options->dir)) ||
	    (options->listen && !(agent->listen = strdup(options->listen))))
		return error_no_memory(err);
	int rc = preflight_run(&options->capture.config, err)
			 ?: store_open(&agent->store, agent->dir, err);
	if (rc == 0 && agent->listen && (agent->listen_fd = address_listen(agent->listen, err)) < 0)
		return agent->listen_fd;
	return rc ?: load_token(agent, options, token, err);
}

static int serve(struct agent *agent, struct wick_error *err)
{
	const struct agent_options *options = &agent->current->options;
	const char *const dirs[] = { options->dir, options->capture.symbols.cache_dir, NULL };
	struct token token;
	recorder_prepare_process();
	int rc = claim_resources(agent, &token, err)
			 ?: privileges_drop(&options->capture.config, dirs, err);
	if (rc < 0)
		return rc;
	if (!(agent->exporters = exporters_new(agent->store.dir_fd)))
		return error_no_memory(err);
	agent->store.retention.forget = forget_window;
	agent->store.retention.context = agent->endpoints.exporters = agent->exporters;
	agent->endpoints.store_path = agent->dir;
	agent->endpoints.retention = &agent->store.retention;
	if (agent->listen &&
	    (rc = endpoints_start(&agent->endpoints, agent->listen_fd, &token, err)) < 0)
		return rc;
	return open_plan(agent->current, err)
		       ?: configure_exporters(agent, options, err)
		       ?: share_with_viewer(agent) ?: recorder_run(&agent->current->plan, err);
}

static void hold_back_reloads(void)
{
	sigset_t hangup;
	sigemptyset(&hangup);
	sigaddset(&hangup, SIGHUP);
	sigprocmask(SIG_BLOCK, &hangup, NULL);
}

static int run(int argc, char **argv)
{
	hold_back_reloads();
	AUTO(agent)
	struct agent agent = {
		.argc = argc,
		.argv = argv,
		.listen_fd = -1,
		.store = STORE_INIT,
		.endpoints = ENDPOINTS_INIT,
		.reloader = { prepare_reload, retire_generation, &agent, .done_fd = -1 },
	};
	struct wick_error err;
	if (read_settings(&agent, &agent.current, &err) < 0)
		return options_usage_error(&agent_command, "%s", err.text);
	const struct export_options *exports = &agent.current->options.exports;
	if (!agent.current->options.only_checks)
		return serve(&agent, &err) < 0 ? command_fail(&err) : EXIT_SUCCESS;
	if (exporters_check(exports->configs.items, exports->configs.count, &err) < 0)
		return options_usage_error(&agent_command, "%s", err.text);
	log_info("the settings are good");
	return EXIT_SUCCESS;
}

const struct command agent_command = {
	.name = "agent",
	.operands = "",
	.summary = "Profile without end, writing one file for each window",
	.run = run,
};
