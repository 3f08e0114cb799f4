#include <inttypes.h>
#include <signal.h>
#include <wick/operations.h>

#include "base/clock.h"
#include "base/text.h"
#include "userspace/agent/launch.h"
#include "userspace/agent/recorder.h"
#include "userspace/capture/data_event.h"
#include "userspace/capture/sources/sources.h"
#include "userspace/cli/capture_options.h"
#include "userspace/cli/commands.h"
#include "userspace/cli/recording_file.h"
#include "userspace/profile/model.h"
#include "userspace/query/hottest.h"

struct recording {
	const char *path;
	int64_t duration_ns;
	bool wants_data;
	char default_path[64];
	struct launch launch;
	uint64_t launcher_faults;
	struct wick_profile *profile;
};

static const struct option_spec specs[] = {
	{ "duration", 'd', OPTION_DURATION, offsetof(struct recording, duration_ns), "TIME",
	  "how long (10s, or as long as COMMAND runs); 0 is until Ctrl-C" },
	{ "output", 'o', OPTION_TEXT, offsetof(struct recording, path), "FILE",
	  "the profile (wick-DATE-TIME.pb.gz), or X.html for a flame graph; - is standard output" },
	{ "data", 0, OPTION_FLAG, offsetof(struct recording, wants_data), NULL,
	  "sample memory accesses, and label each with its variable" },
	{ NULL },
};

static void recording_drop(struct recording *recording)
{
	launch_drop(&recording->launch);
	wick_profile_free(recording->profile);
}

static void apply_defaults(struct recording *recording, struct capture_options *options,
			   bool has_command)
{
	static const char *const suffixes[] = {
		[WICK_GZIP] = ".gz", [WICK_ZSTD] = ".zst", [WICK_UNCOMPRESSED] = ""
	};
	if (recording->duration_ns < 0)
		recording->duration_ns = has_command ? 0 : 10 * NS_PER_SECOND;
	if (options->compression < 0)
		options->compression =
			text_ends_with(recording->path ?: "", ".zst") ? WICK_ZSTD : WICK_GZIP;
	if (recording->path)
		return;
	char stamp[24];
	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime(&(time_t){ time(NULL) }));
	snprintf(recording->default_path, sizeof(recording->default_path), "wick-%s.pb%s", stamp,
		 suffixes[options->compression]);
	recording->path = recording->default_path;
}

/* A page's first touch is all that faults show, so of a command's none is left out unasked. */
static int choose_data_event(struct capture_config *config, bool is_whole_command,
			     struct wick_error *err)
{
	enum {
		ALL_FAULTS_HZ = 10000 /* for the size of the rings */
	};
	if (sources_bytes(config, 1))
		return error_set(err, -EINVAL, "--data takes no other kind of sample beside it");
	bool takes_all = is_whole_command && !config->pids.count && !config->cgroup_path;
	if (!strcmp(config->event.name, "page-faults"))
		config->event = data_event_of_faults(takes_all);
	else if (event_is_clock(&config->event))
		config->event = data_event_choose(takes_all);
	else
		return error_set(
			err, -EINVAL,
			"--data chooses its event; only --event page-faults overrides that");
	if (config->event.takes_all)
		config->frequency_hz = ALL_FAULTS_HZ;
	return 0;
}

static int start_command(void *context, struct wick_error *err)
{
	struct recording *recording = context;
	if (recording->wants_data)
		recording->launcher_faults = proc_fault_count(recording->launch.pid);
	return recording->launch.pid ? launch_start(&recording->launch, err) : 0;
}

static int merge_window(void *context, const struct wick_profile *window, struct wick_error *err)
{
	return kinds_merge_next(&((struct recording *)context)->profile, window, 0, err);
}

static int sample(struct recording *recording, struct capture_options *options,
		  struct wick_error *err)
{
	AUTO(capture) struct capture *capture = NULL;
	AUTO(symbolizer) struct symbolizer *symbolizer = NULL;
	int rc = capture_open(&options->config, &capture, err);
	if (rc < 0)
		return rc;
	/* One profile has one chance at its names, so only an explicit limit holds the worker back.
	 */
	if (options->memory_bytes)
		options->symbols.memory_bytes = capture_budget(capture)->symbolizer;
	options->symbols.wait_for_downloads = true;
	return symbol_options_open(&options->symbols, &symbolizer, err)
		       ?: recorder_run(
				  &(struct recorder_plan){
					  .config = &options->config,
					  .capture = capture,
					  .symbolizer = symbolizer,
					  .destination = { merge_window, recording },
					  .duration_ns = recording->duration_ns,
					  .naming_wait_ns = SYMBOLIZER_NO_DEADLINE,
					  .is_thorough = true,
					  .shows_progress =
						  isatty(STDERR_FILENO) && !recording->launch.pid,
					  .on_start = start_command,
				  },
				  err);
}

/* A table for the event, and one for each further type that is no count of another's objects. */
static void print_hottest(const struct wick_profile *profile)
{
	size_t type_count = profile->types.count;
	bool has_several = column_spec_at(profile, type_count - 1);
	for (size_t type = 1, tables = 0; type < type_count; type++) {
		const char *name = profile_text(profile, profile->types.items[type].type);
		if (text_ends_with(name, "_objects") || !strcmp(name, "cpu_delta") ||
		    !profile_total(profile, type))
			continue;
		if (has_several)
			fprintf(stderr, "%s--sample-type %s\n", tables++ ? "\n" : "", name);
		hottest_print(profile, type, has_several ? 5 : 10, stderr, NULL);
	}
}

/* On standard error: standard output is the command's, or the profile's. */
static void print_summary(const struct recording *recording)
{
	const struct wick_profile *profile = recording->profile;
	int64_t samples = wick_fact_count(profile, "end."), complete = 0;
	for (enum stack_end end = END_ROOT; end < END_FIRST_CUT; end++) {
		char key[32];
		snprintf(key, sizeof(key), "end.%s", stack_end_name(end));
		complete += wick_fact_count(profile, key);
	}
	if (samples) {
		print_hottest(profile);
		/* Rounded down, so that 100% means all. */
		fprintf(stderr, "\n%" PRId64 " samples, %g%% with complete stacks", samples,
			(double)(int64_t)(complete * 1000 / samples) / 10);
	} else {
		fputs("No samples: nothing that was to be profiled ran for long enough", stderr);
	}
	fprintf(stderr, ", %" PRId64 " lost.\nWrote ", wick_fact_count(profile, "lost."));
	text_print(stderr, recording->path);
	fputc('\n', stderr);
}

/* @return what recorder_run() does. */
static int record(struct recording *recording, struct capture_options *options,
		  struct wick_error *err)
{
	if (recording->launch.pid && vec_push(&options->config.pids, recording->launch.pid) < 0)
		return error_no_memory(err);
	AUTO(heap)
	char *program = recording->launch.pid ? launch_find_program(&recording->launch) : NULL;
	options->config.sources.command_pid = program ? recording->launch.pid : 0;
	options->config.sources.command_path = program;
	options->config.sources.is_one_profile = true;
	recorder_prepare_process();
	AUTO(output_file) struct output_file file = OUTPUT_FILE_INIT;
	int signal =
		output_file_open(&file, recording->path, err) ?: sample(recording, options, err);
	if (signal < 0)
		return signal;
	if (options->config.event.takes_all)
		data_event_reconcile(recording->profile,
				     (int64_t)(proc_fault_count(recording->launch.pid) -
					       recording->launcher_faults));
	if (recording_file_save(&file, recording->profile, options->compression, err) < 0)
		return err->code;
	print_summary(recording);
	return signal;
}

static int run(int argc, char **argv)
{
	AUTO(recording) struct recording recording = { .duration_ns = -1, .launch = LAUNCH_INIT };
	AUTO(capture_options) struct capture_options options = CAPTURE_OPTIONS_INIT(99);
	const struct option_group groups[] = { { "Options", specs, &recording },
					       capture_options_group(&options),
					       label_options_group(&options.config.labels),
					       symbol_options_group(&options.symbols),
					       { NULL } };
	struct options_given given = { 0 };
	char **command = argv + options_parse_noting(&record_command, groups, argc, argv, &given);
	bool has_frequency =
		!options_note(&given, option_find(groups, "frequency", &(void *){ 0 }));
	struct wick_error err;
	if (capture_options_check(&options, &err) < 0 ||
	    (recording.wants_data &&
	     choose_data_event(&options.config, *command && !has_frequency, &err) < 0))
		return options_usage_error(&record_command, "%s", err.text);
	apply_defaults(&recording, &options, *command);
	if (*command && launch_prepare(&recording.launch, command, &err) < 0)
		return command_fail(&err);

	int signal = record(&recording, &options, &err);
	if (signal < 0)
		command_fail(&err);
	if (!*command)
		return signal < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	if (signal > 0) /* it was meant for the command, which wick only stands in front of */
		kill(recording.launch.pid, signal);
	return launch_wait(&recording.launch) ?: signal < 0;
}

const struct command record_command = {
	.name = "record",
	.operands = "[-- COMMAND...]",
	.summary = "Profile the host, some processes or a command, and write one file",
	.runs_program = true,
	.run = run,
};
