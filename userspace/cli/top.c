/* `wick top`: the recorder's windows go to the terminal. */
#include "userspace/ui/top.h"

#include "base/clock.h"
#include "userspace/agent/recorder.h"
#include "userspace/cli/capture_options.h"
#include "userspace/cli/commands.h"

static const struct option_spec specs[] = {
	{ "interval", 0, OPTION_DURATION, 0, "TIME",
	  "between updates (1s); the screen sums the last five", 100 * NS_PER_MS,
	  60 * NS_PER_SECOND },
	{ NULL },
};

static int watch(struct capture_options *options, int64_t interval_ns, struct wick_error *err)
{
	AUTO(capture) struct capture *capture = NULL;
	AUTO(symbolizer) struct symbolizer *symbolizer = NULL;
	AUTO(top) struct top *top = NULL;
	recorder_prepare_process();
	int rc = top_new(&top, err) ?: capture_open(&options->config, &capture, err);
	if (rc < 0)
		return rc;
	options->symbols.memory_bytes = capture_budget(capture)->symbolizer;
	if ((rc = symbol_options_open(&options->symbols, &symbolizer, err)) < 0)
		return rc;
	const struct recorder_plan plan = { .config = &options->config,
					    .capture = capture,
					    .symbolizer = symbolizer,
					    .destination = { top_add_window, top },
					    .interval_ns = interval_ns,
					    .naming_wait_ns = interval_ns / 4,
					    .on_start = top_start };
	return recorder_run(&plan, err);
}

static int run(int argc, char **argv)
{
	int64_t interval_ns = NS_PER_SECOND;
	AUTO(capture_options) struct capture_options options = CAPTURE_OPTIONS_INIT(99);
	const struct option_group groups[] = { { "Screen", specs, &interval_ns },
					       capture_options_group(&options),
					       label_options_group(&options.config.labels),
					       symbol_options_group(&options.symbols),
					       { NULL } };
	int operand = options_parse(&top_command, groups, argc, argv);
	struct wick_error err;
	if (operand < argc)
		return options_usage_error(&top_command, "unexpected argument '%s'", argv[operand]);
	if (capture_options_check(&options, &err) < 0)
		return options_usage_error(&top_command, "%s", err.text);
	return watch(&options, interval_ns, &err) < 0 ? command_fail(&err) : EXIT_SUCCESS;
}

const struct command top_command = {
	.name = "top",
	.operands = "",
	.summary = "Watch the hottest processes and functions, live",
	.run = run,
};
