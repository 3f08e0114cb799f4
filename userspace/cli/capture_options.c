#include "userspace/cli/capture_options.h"

#include <fcntl.h>

#include "abi/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "userspace/capture/sources/probe_spec.h"

#define FIELD(name) offsetof(struct capture_options, name)

static const struct option_spec specs[] = {
	{ "frequency", 'F', OPTION_NUMBER, FIELD(config.frequency_hz), "HZ",
	  "samples a second on each CPU (agent: 19, others: 99)", 1, 10000 },
	{ "event", 0, OPTION_TEXT, FIELD(event), "NAME", EVENT_NAMES },
	{ "off-cpu", 0, OPTION_FLAG, FIELD(config.sources.off_cpu), NULL,
	  "also measure where threads sleep, wait for I/O or wait for a CPU" },
	{ "wall", 0, OPTION_FLAG, FIELD(config.sources.wall), NULL,
	  "as --off-cpu, and add that to CPU time as wall time" },
	{ "probe", 0, OPTION_LIST, FIELD(config.sources.probes), "PROBE",
	  "also sample every hit of a tracepoint, kprobe, uprobe or USDT probe" },
	{ "alloc", 0, OPTION_FLAG, FIELD(config.sources.alloc), NULL,
	  "also sample the targets' allocations, and report those still live" },
	{ "alloc-interval", 0, OPTION_SIZE, FIELD(config.sources.alloc_interval_bytes), "SIZE",
	  "allocated bytes for each sample, on average (512KiB)", 1, MAX_ALLOC_INTERVAL },
	{ "alloc-rate", 0, OPTION_NUMBER, FIELD(config.sources.alloc_calls_per_second), "CALLS",
	  "back off from a process past this many a second (10000); 0 is never", 0, 1000000000 },
	{ "pid", 'p', OPTION_LIST, FIELD(pids), "PID[,PID...]",
	  "only these processes and their descendants" },
	{ "cgroup", 0, OPTION_TEXT, FIELD(config.cgroup_path), "PATH",
	  "only this cgroup directory and those below it" },
	{ "runtime-frames", 0, OPTION_FLAG, FIELD(config.keeps_runtime_glue), NULL,
	  "keep an interpreter's own frames between those of its language" },
	{ "traces", 0, OPTION_FLAG, FIELD(config.reads_traces), NULL,
	  "label samples with the OpenTelemetry context that programs publish" },
	{ "compression", 0, OPTION_CHOICE, FIELD(compression), "gzip|zstd|none",
	  "of the output (gzip, which every pprof tool reads)" },
	{ "memory-limit", 0, OPTION_SIZE, FIELD(memory_bytes), "SIZE",
	  "for all of wick (64MiB, plus 1MiB for each CPU past 8)", 32 * MIB, 65536 * MIB },
	{ "btf", 0, OPTION_TEXT, FIELD(config.btf_path), "FILE",
	  "the running kernel's BTF, if it has none of its own" },
	{ "unsafe-kernel", 0, OPTION_FLAG, FIELD(config.allow_unsafe_kernel), NULL,
	  "run on a kernel version with a known fault that wick can set off" },
	{ "verbose", 'v', OPTION_FLAG, FIELD(verbose), NULL,
	  "also log what libbpf and the symbolizer say" },
	{ NULL },
};

struct option_group capture_options_group(struct capture_options *options)
{
	return (struct option_group){ "Capture", specs, options };
}

static int add_pid(pid_list *pids, long pid, struct wick_error *err)
{
	char status[1024];
	file_read_text(AT_FDCWD, proc_path(pid, "status").text, status, sizeof(status));
	const char *group = strstr(status, "\nTgid:");
	if (!group)
		return error_set(err, -ESRCH, "there is no process %ld", pid);
	long leader = strtol(group + strlen("\nTgid:"), NULL, 10);
	if (leader != pid)
		return error_set(err, -ESRCH, "%ld is a thread: name its process, %ld", pid,
				 leader);
	return vec_push(pids, pid) < 0 ? error_no_memory(err) : 0;
}

/* Commas, or the spaces and newlines of pidof and pgrep. */
static int add_pids(pid_list *pids, const char *text, struct wick_error *err)
{
	const char *at = text;
	int rc;
	do {
		char *end;
		long pid = strtol(at, &end, 10);
		if (pid <= 0 || pid > MAX_PID || !strchr(", \n", *end))
			return error_set(err, -EINVAL, "--pid: '%s' is not a list of process ids",
					 text);
		rc = add_pid(pids, pid, err);
		at = end + strspn(end, ", \n");
	} while (*at && rc == 0);
	return rc;
}

/* One that is given twice would count twice, under one label. */
static int check_probes(struct source_config *config, struct wick_error *err)
{
	size_t kept = 0;
	uint64_t labels[MAX_PROBES];
	vec_each(text, &config->probes) {
		struct probe_spec spec;
		if (probe_spec_parse(*text, &spec, err) < 0)
			return -EINVAL;
		uint64_t label = hash_bytes(spec.label, strlen(spec.label));
		if (memmem(labels, kept * sizeof(*labels), &label, sizeof(label)))
			continue;
		if (kept == MAX_PROBES)
			return error_set(err, -E2BIG, "--probe: at most %d at once", MAX_PROBES);
		labels[kept] = label;
		config->probes.items[kept++] = *text;
	}
	config->probes.count = kept;
	return 0;
}

int capture_options_check(struct capture_options *options, struct wick_error *err)
{
	if (options->verbose)
		log_threshold = LOG_LEVEL_DEBUG;
	options->config.memory_bytes = options->memory_bytes;
	int rc = event_parse(options->event, &options->config.event, err);
	if (!options->config.inherited_pids)
		vec_each(text, &options->pids)
			rc = rc ?: add_pids(&options->config.pids, *text, err);
	rc = rc ?: check_probes(&options->config.sources, err);
	return rc ?: label_options_check(&options->config.labels, err);
}

void capture_options_drop(struct capture_options *options)
{
	vec_free(&options->pids);
	vec_free(&options->config.sources.probes);
	vec_free(&options->config.pids);
	label_options_drop(&options->config.labels);
	symbol_options_drop(&options->symbols);
}
