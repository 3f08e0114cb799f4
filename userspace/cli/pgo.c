/* `wick pgo`: one program's samples in, what its compiler takes out. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "userspace/cli/commands.h"
#include "userspace/cli/output_file.h"
#include "userspace/cli/symbol_options.h"
#include "userspace/pgo/code_samples.h"
#include "userspace/pgo/data_samples.h"
#include "userspace/query/query.h"

#define FORMAT_NAMES "llvm-data|llvm-sample|go"
enum format {
	FORMAT_LLVM_DATA,
	FORMAT_LLVM_SAMPLE,
	FORMAT_GO,
};

struct job {
	const char *binary, *output;
	enum format format;
	bool wants_payload;
	struct query query;
	string_list where, merged;

	struct program program;
	FILE *out;
	char summary[512]; /* what was written */
};

#define AT(field) offsetof(struct job, field)

static const struct option_spec specs[] = {
	{ "binary", 'e', OPTION_TEXT, AT(binary), "FILE",
	  "the program or library, as it was recorded" },
	{ "format", 'f', OPTION_CHOICE, AT(format), FORMAT_NAMES,
	  "clang's data access or sample profile, or Go's" },
	{ "output", 'o', OPTION_TEXT, AT(output), "FILE",
	  "where to write (data.yaml, sample.prof or default.pgo)" },
	{ "since", 0, OPTION_TEXT, AT(query.main.since), "TIME",
	  "from 10m ago, 14:02, or an RFC 3339 time" },
	{ "until", 0, OPTION_TEXT, AT(query.main.until), "TIME", "up to that time" },
	{ "where", 'w', OPTION_LIST, AT(where), "KEY=VALUE",
	  "by label; also KEY!=VALUE, KEY~REGEX and KEY!~REGEX" },
	{ "merge", 0, OPTION_LIST, AT(merged), "FILE",
	  "llvm-data: add this YAML, payload or .profdata; may be repeated" },
	{ "payload", 0, OPTION_FLAG, AT(wants_payload), NULL,
	  "llvm-data: write LLVM's binary payload (data.bin), not YAML" },
	{ 0 },
};

static void job_drop(struct job *job)
{
	vec_free(&job->where);
	vec_free(&job->merged);
	program_drop(&job->program);
	if (job->out)
		fclose(job->out);
}

struct visitor {
	int (*visit)(struct wick_profile *profile, void *context, struct wick_error *err);
	void *context;
};

/* Nothing is left for the query to merge, so memory does not grow with the rest of the host. */
static int take_file(struct wick_profile *profile, void *context, struct wick_error *err)
{
	const struct visitor *visitor = context;
	int rc = visitor->visit(profile, visitor->context, err);
	profile->samples.count = profile->values.count = 0;
	profile_samples_changed(profile);
	return rc;
}

static int read_profiles(struct job *job, struct visitor visitor, struct wick_error *err)
{
	struct query query = job->query;
	query.where = (struct text_list){ job->where.items, job->where.count };
	query.visit = take_file;
	query.visit_context = &visitor;
	AUTO(query_result) struct query_result result = { 0 };
	int rc = query_run(&query, &result, err);
	vec_each(warning, &result.warnings)
		log_warning("%s", *warning);
	return rc;
}

static int write_code(struct job *job, struct wick_error *err)
{
	bool is_go = job->format == FORMAT_GO;
	AUTO(code_samples)
	struct code_samples samples = { &job->program, .wants_own_code = !is_go };
	int rc = read_profiles(job, (struct visitor){ code_samples_add, &samples }, err)
			 ?: code_samples_check(&samples, err)
			 ?: (is_go ? go_profile_write(&samples, fileno(job->out), err)
				   : llvm_sample_write(&samples, job->out, err));
	int length =
		snprintf(job->summary, sizeof(job->summary), "%" PRId64 " samples", samples.count);
	if (rc > 0)
		snprintf(job->summary + length, sizeof(job->summary) - length, " in %d functions",
			 rc);
	return MIN(rc, 0);
}

static int summarize_data(struct job *job, struct data_profile *out, struct wick_error *err)
{
	const struct selection *range = &job->query.main;
	AUTO(data_samples)
	struct data_samples samples = { &job->program, .is_excerpt = range->since || range->until ||
								     job->where.count };
	vec_each(condition, &job->where)
		samples.is_biased |= text_starts_with(*condition, "data_");
	int rc = read_profiles(job, (struct visitor){ data_samples_add, &samples }, err)
			 ?: data_samples_summarize(&samples, out, err);
	if (rc == 0 && data_samples_doubt(&samples))
		log_info("nothing is called cold: %s", data_samples_doubt(&samples));
	return rc;
}

static int read_data(const char *path, struct data_profile *out, struct wick_error *err)
{
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(heap) void *data = NULL;
	ssize_t size = fd < 0 ? -errno : file_read_all(fd, DATA_PROFILE_MAX_BYTES, &data);
	if (size == -EFBIG)
		return error_set(err, -EFBIG, "%s is larger than 256 MiB", path);
	if (size < 0)
		return error_sys(err, (int)size, "read %s", path);
	if (data_profile_parse(out, data, size, err) == 0)
		return 0;
	error_wrap(err, "%s", path);
	return err->code = -EBADMSG;
}

static int write_data(struct job *job, struct wick_error *err)
{
	AUTO(data_profile) struct data_profile *sum = data_profile_new();
	if (!sum)
		return error_no_memory(err);
	size_t next = 0;
	int rc = job->query.main.paths.count ? summarize_data(job, sum, err)
					     : read_data(job->merged.items[next++], sum, err);
	while (rc == 0 && next < job->merged.count) {
		AUTO(data_profile) struct data_profile *part = data_profile_new();
		if (!part)
			return error_no_memory(err);
		rc = read_data(job->merged.items[next++], part, err)
			     ?: data_profile_merge(sum, part, err);
	}
	if (rc < 0)
		return rc;
	size_t cold = sum->cold_symbols.list.count + sum->cold_hashes.list.count;
	if (!sum->records.count && !cold) /* llvm-profdata refuses that */
		return error_set(
			err, -ENODATA,
			"nothing to write: no variable or literal was seen in use or shown to be "
			"cold. Page faults show only the first touch of each page");
	snprintf(job->summary, sizeof(job->summary), "%zu objects in use and %zu cold",
		 sum->records.count, cold);
	return (job->wants_payload ? data_payload_write : data_yaml_write)(sum, job->out, err);
}

/* As a shell would need it. */
static void print_path(const char *path)
{
	static const char plain[] = "+,-./0123456789:=@ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
				    "abcdefghijklmnopqrstuvwxyz";
	const char *quote = path[strspn(path, plain)] ? "'" : "";
	AUTO(heap) char *copy = strdup(path);
	fputs(quote, stderr);
	for (char *rest = copy, *part; (part = strsep(&rest, "'"));) {
		text_print(stderr, part);
		fputs(rest ? "'\\''" : "", stderr);
	}
	fputs(quote, stderr);
}

static void print_next(const struct job *job)
{
	static const char *const commands_around[][2] = {
		[FORMAT_LLVM_DATA] = { "llvm-profdata merge --memprof-version=4 ",
				       " -o data.profdata\n"
				       "  clang -O2 -fmemory-profile-use=data.profdata "
				       "-fpartition-static-data-sections -Wl,--sort-section=name "
				       "..." },
		[FORMAT_LLVM_SAMPLE] = { "clang -O2 -gline-tables-only -fdebug-info-for-profiling "
					 "-fprofile-sample-use=",
					 " ..." },
		[FORMAT_GO] = { "go build -pgo=", "" },
	};
	bool is_stdout = output_file_is_stdout(job->output);
	fprintf(stderr, "Wrote %s to ", job->summary);
	text_print(stderr, is_stdout ? "standard output" : job->output);
	if (job->wants_payload) {
		fputs(". Next, for YAML that llvm-profdata takes:\n"
		      "  wick pgo --format llvm-data --merge ",
		      stderr);
	} else {
		fprintf(stderr, ". Next:\n  %s", commands_around[job->format][0]);
	}
	print_path(is_stdout ? "FILE" : job->output);
	fprintf(stderr, "%s\n", job->wants_payload ? "" : commands_around[job->format][1]);
}

static int write_output(struct job *job, struct symbol_options *symbols, struct wick_error *err)
{
	AUTO(symbolizer) struct symbolizer *symbolizer = NULL;
	AUTO(output_file) struct output_file file = OUTPUT_FILE_INIT;
	int rc = job->binary ? symbol_options_open(symbols, &symbolizer, err)
				       ?: program_open(&job->program, job->binary, symbolizer, err)
			     : 0;
	if (rc < 0 || (rc = output_file_open(&file, job->output, err)) < 0 ||
	    (rc = output_file_stream(&file, &job->out, err)) < 0 ||
	    (rc = (job->format == FORMAT_LLVM_DATA ? write_data : write_code)(job, err)) < 0)
		return rc;
	if (fflush(job->out) != 0 || ferror(job->out))
		return error_sys(err, -errno ?: -EIO, "write %s", job->output);
	return output_file_commit(&file, err);
}

static const char *find_mistake(const struct job *job)
{
	if ((int)job->format < 0)
		return "choose a --format: " FORMAT_NAMES;
	if (job->format != FORMAT_LLVM_DATA && (job->merged.count || job->wants_payload))
		return "--merge and --payload go with --format llvm-data";
	if (!job->query.main.paths.count && !job->merged.count)
		return "name a profile, a directory, or - for standard input";
	if (job->query.main.paths.count && !job->binary)
		return "name the recorded program with --binary";
	if ((job->format == FORMAT_GO || job->wants_payload) && job->output &&
	    output_file_is_stdout(job->output) && isatty(STDOUT_FILENO))
		return "this format is binary: give -o FILE";
	return NULL;
}

static int run(int argc, char **argv)
{
	static const char *const default_outputs[] = { [FORMAT_LLVM_DATA] = "data.yaml",
						       [FORMAT_LLVM_SAMPLE] = "sample.prof",
						       [FORMAT_GO] = "default.pgo" };
	AUTO(job) struct job job = { .format = -1, .program = PROGRAM_INIT };
	AUTO(symbol_options) struct symbol_options symbols = SYMBOL_OPTIONS_INIT;
	const struct option_group groups[] = { { "Options", specs, &job },
					       symbol_options_group(&symbols),
					       { 0 } };
	int first = options_parse(&pgo_command, groups, argc, argv);
	job.query.main.paths =
		(struct text_list){ (const char *const *)argv + first, argc - first };
	if (find_mistake(&job))
		return options_usage_error(&pgo_command, "%s", find_mistake(&job));
	job.output = job.output ?: job.wants_payload ? "data.bin" : default_outputs[job.format];
	symbols.wait_for_downloads = true;
	symbols.demangle = DEMANGLE_NONE; /* compilers go by the linker's names */

	struct wick_error err;
	int rc = write_output(&job, &symbols, &err);
	if (rc < 0)
		return rc == -EINVAL ? options_usage_error(&pgo_command, "%s", err.text)
				     : command_fail(&err);
	print_next(&job);
	return EXIT_SUCCESS;
}

const struct command pgo_command = {
	.name = "pgo",
	.operands = "--binary FILE --format FORMAT PROFILE|DIR...",
	.summary = "Turn one program's samples into a profile for its compiler",
	.run = run,
};
