#include "userspace/cli/agent_options.h"

#include "base/clock.h"
#include "userspace/capture/sources/tracker.h"
#include "userspace/cli/commands.h"
#include "userspace/http/address.h"

#define USUAL_CONFIG "/etc/wick/wick.yaml"
#define USUAL_DIR "/var/lib/wick"
#define FIELD(name) offsetof(struct agent_options, name)

static const struct option_spec source_specs[] = {
	{ "config", 0, OPTION_TEXT, FIELD(config_path), "FILE",
	  "options as YAML, read again on SIGHUP (" USUAL_CONFIG ")" },
	{ "check", 0, OPTION_FLAG, FIELD(only_checks), NULL, "check the settings, and exit" },
	{ NULL },
};

static const struct option_spec store_specs[] = {
	{ "dir", 0, OPTION_TEXT, FIELD(dir), "DIR",
	  "where to keep one pprof file for each window (" USUAL_DIR ")" },
	{ "interval", 0, OPTION_DURATION, FIELD(interval_ns), "TIME",
	  "the length of a window (15s)", 100 * NS_PER_MS, 3600 * NS_PER_SECOND },
	{ "retention", 0, OPTION_DURATION, FIELD(limits.age_ns), "TIME",
	  "delete older windows; 0 for no limit (7d)" },
	{ "store-size", 0, OPTION_SIZE, FIELD(limits.bytes), "SIZE",
	  "the most that windows may take; 0 for no limit (4GiB)" },
	{ "min-free", 0, OPTION_SIZE, FIELD(limits.free_bytes), "SIZE",
	  "delete windows to leave this much free (5%, up to 1GiB)" },
	{ NULL },
};

static const struct option_spec server_specs[] = {
	{ "listen", 0, OPTION_TEXT, FIELD(listen), "ADDRESS",
	  "serve health, metrics and profiles on PORT (loopback), HOST:PORT or :PORT" },
	{ "token-file", 0, OPTION_TEXT, FIELD(token_path), "FILE",
	  "the token for profiles, made if it is missing (DIR/.token)" },
	{ NULL },
};

void agent_options_init(struct agent_options *options,
			struct option_group groups[AGENT_GROUP_COUNT])
{
	*options = (struct agent_options){
		.dir = USUAL_DIR,
		.interval_ns = 15 * NS_PER_SECOND,
		.limits = { NS_PER_SECOND * 3600 * 24 * 7, 4096 * MIB, RETENTION_USUAL_FLOOR },
		.capture = CAPTURE_OPTIONS_INIT(19),
	};
	const struct option_group all[] = {
		{ "Settings (each option is also a key in the file, and a variable such as "
		  "WICK_MIN_FREE)",
		  source_specs, options },
		{ "Store", store_specs, options },
		{ "Server", server_specs, options },
		export_options_group(&options->exports),
		capture_options_group(&options->capture),
		label_options_group(&options->capture.config.labels),
		symbol_options_group(&options->capture.symbols),
		{ NULL },
	};
	_Static_assert(ARRAY_LEN(all) == AGENT_GROUP_COUNT, "the caller's array");
	memcpy(groups, all, sizeof(all));
}

int agent_options_read(struct agent_options *options, int argc, char **argv, struct wick_error *err)
{
	struct option_group groups[AGENT_GROUP_COUNT];
	agent_options_init(options, groups);
	int operand =
		options_parse_noting(&agent_command, groups, argc, argv, &options->settings.given);
	if (operand < argc)
		return error_set(err, -EINVAL, "unexpected argument '%s'", argv[operand]);
	int rc = settings_read_variables(&options->settings, groups, environ, err);
	if (rc < 0)
		return rc;
	rc = settings_read_file(&options->settings, groups + 1,
				options->config_path ?: USUAL_CONFIG, err);
	return rc == -ENOENT && !options->config_path ? 0 : rc;
}

/* A forgotten unit would empty the store. */
static int check_limits(const struct retention_limits *limits, struct wick_error *err)
{
	if (limits->age_ns && limits->age_ns < 120 * NS_PER_SECOND)
		return error_set(err, -ERANGE, "retention is under 2m: give it a unit, as in 7d");
	if (limits->bytes && limits->bytes < (int64_t)(64 * KIB))
		return error_set(err, -ERANGE,
				 "store-size is under 64KiB: give it a unit, as in 4GiB");
	return 0;
}

int agent_options_check(struct agent_options *options, struct wick_error *err)
{
	if (options->listen && !*options->listen)
		options->listen = NULL;
	if (options->listen && address_parse(options->listen, &(struct address){ 0 }, err) < 0)
		return error_wrap(err, "listen");
	return check_limits(&options->limits, err)
		       ?: export_options_parse(&options->exports, err)
		       ?: capture_options_check(&options->capture, err) ?: tracker_check_targets(&options->capture.config, err);
}

void agent_options_drop(struct agent_options *options)
{
	export_options_drop(&options->exports);
	capture_options_drop(&options->capture);
	settings_drop(&options->settings);
}
