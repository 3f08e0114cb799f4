#include "base/text.h"
#include "userspace/agent/recorder.h"
#include "userspace/capture/preflight.h"
#include "userspace/cli/capture_options.h"
#include "userspace/cli/commands.h"

static bool report(const char *check, int rc, const struct wick_error *err)
{
	printf("%-5s %s%s", rc < 0 ? "FAIL" : "ok", check, rc < 0 ? ": " : "");
	text_print(stdout, rc < 0 ? err->text : "");
	putchar('\n');
	return rc >= 0;
}

static int run(int argc, char **argv)
{
	AUTO(capture_options) struct capture_options options = CAPTURE_OPTIONS_INIT(99);
	const struct option_group groups[] = { capture_options_group(&options), { NULL } };
	int operand = options_parse(&doctor_command, groups, argc, argv);
	struct wick_error err;
	if (operand < argc)
		return options_usage_error(&doctor_command, "unexpected argument '%s'",
					   argv[operand]);
	if (capture_options_check(&options, &err) < 0)
		return options_usage_error(&doctor_command, "%s", err.text);

	/* Uprobes need a target. This one gets none. */
	struct capture_config *config = &options.config;
	if ((config->sources.alloc || config->sources.probes.count) && !config->pids.count &&
	    !config->cgroup_path && vec_push(&config->pids, getpid()) < 0)
		return EXIT_FAILURE;

	recorder_prepare_process();
	bool is_healthy = true;
	for (const struct preflight_check *check = preflight_checks; check->name; check++)
		is_healthy &= report(check->name, check->run(&options.config, &err), &err);
	AUTO(capture) struct capture *capture = NULL;
	is_healthy = is_healthy &&
		     report("BPF programs", capture_open(&options.config, &capture, &err), &err);
	puts(is_healthy ? "wick can profile this host." : "wick cannot profile this host yet.");
	return is_healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command doctor_command = {
	.name = "doctor",
	.operands = "",
	.summary = "Check that this host can be profiled, and say how to cure what fails",
	.run = run,
};
