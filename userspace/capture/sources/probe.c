/* `--probe`: a sample at every hit of a tracepoint, kprobe, uprobe or USDT probe. */
#include <bpf/bpf.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "userspace/capture/sources/census.h"
#include "userspace/capture/sources/probe_spec.h"
#include "userspace/capture/sources/tracker.h"

#include "sampler.skel.h" /* after the types of its variables */

struct probes {
	struct source source;
	struct probe {
		struct probe_spec spec;
		struct bpf_program *program;
		_Atomic bool has_site;
		uint64_t missed_here; /* in user space, since the last window */
		uint64_t misses_reported, skips_reported;
	} each[MAX_PROBES];
	size_t count;
	fd_list links; /* of those in the kernel */
	struct probe_plan plan;
	struct tracker *tracker;
	bool has_run;
};

_Static_assert((int)MAX_PROBES <= (int)MAX_HOOKS, "a hook for each");

#define probes_each(probe, probes)                                                                 \
	for (struct probe *probe = (probes)->each; probe < (probes)->each + (probes)->count;       \
	     probe++)

static struct probes *probes_of(struct source *source)
{
	return CONTAINER_OF(source, struct probes, source);
}

static uint32_t columns(const struct capture_config *config)
{
	return config->sources.probes.count ? 1U << COLUMN_EVENTS : 0;
}

static size_t bytes(const struct capture_config *config, unsigned cpus)
{
	enum {
		PROGRAM_BYTES = 128 << 10
	};
	return sizeof(struct probes) + TRACKER_BYTES + config->sources.probes.count * PROGRAM_BYTES;
}

static int check(const struct capture_config *config, struct wick_error *err)
{
	int rc = 0;
	vec_each(text, &config->sources.probes) {
		struct probe_spec spec;
		rc = rc ?: probe_spec_parse(*text, &spec, err);
		if (!rc && spec.kind == PROBE_KPROBE)
			rc = links_check("kprobe", err);
		else if (!rc && probe_spec_is_in_user(&spec))
			rc = tracker_check(config, err);
	}
	return rc;
}

static void configure(struct source *source)
{
	struct probes *probes = probes_of(source);
	struct sampler_bpf *skeleton = source->skeleton;
	const struct source_config *config = &source->config->sources;
	bool needs_tracker = false;
	probes->count = config->probes.count;
	for (size_t i = 0; i < MAX_PROBES; i++) {
		struct probe *probe = &probes->each[i];
		char name[16];
		snprintf(name, sizeof(name), "probe_%zu", i);
		probe->program = bpf_object__find_program_by_name(skeleton->obj, name);
		bpf_program__set_autoload(probe->program, i < probes->count);
		if (i >= probes->count)
			continue;
		probe_spec_parse(config->probes.items[i], &probe->spec, NULL);
		skeleton->rodata->probe_kinds[i] = probe->spec.kind;
		skeleton->rodata->probe_syscalls[i] = probe->spec.syscall;
		needs_tracker |= probe_spec_is_in_user(&probe->spec);
		if (probe_spec_is_in_user(&probe->spec))
			links_prepare_uprobe(probe->program);
		else if (probe->spec.kind == PROBE_KPROBE)
			bpf_program__set_type(probe->program, BPF_PROG_TYPE_KPROBE);
	}
	tracker_configure(NEWS_PROGRAMS_OF(skeleton, probe), needs_tracker);
}

static int find_sites(const struct probe_spec *spec, const struct probed_file *file,
		      elf_site_list *out)
{
	const char *name = spec->name;
	return spec->kind == PROBE_USDT
		       ? elf_find_usdt(file->fd, file->elf, spec->provider, name, out)
		       : elf_find_functions(file->fd, file->elf, &name, 1, out);
}

static bool has_indirect(const elf_site_list *sites)
{
	vec_each(site, sites)
		if (site->is_indirect)
			return true;
	return false;
}

static int list_sites(void *context, const struct probed_file *file, site_list *out)
{
	struct probes *probes = context;
	int rc = 0;
	probes_each(probe, probes) {
		AUTO(vec) elf_site_list sites = { 0 };
		if (rc || !probe->spec.file || !probe_spec_names_file(&probe->spec, file->path) ||
		    (rc = find_sites(&probe->spec, file, &sites)) || has_indirect(&sites))
			continue;
		probe->has_site |= sites.count > 0;
		vec_each(site, &sites)
			rc = rc
				     ?: vec_push(out, (struct site){ site->offset, site->semaphore,
								     probe - probes->each });
	}
	return rc;
}

/* A target in a container has files that wick lacks. */
static int open_in_any_root(const struct source *source, const char *path)
{
	AUTO(vec) pid_list pids = { 0 };
	census_take(source->programs, source->config->pids.count, &pids);
	vec_each(pid, &pids) {
		int fd = placer_open_path(*pid, path);
		if (fd >= 0)
			return fd;
	}
	return file_open_regular(AT_FDCWD, path);
}

/* Say at once what is wrong with a probe that names its file by a path. */
static int check_file(const struct source *source, const struct probe_spec *spec,
		      struct wick_error *err)
{
	AUTO(fd) int fd = open_in_any_root(source, spec->file);
	struct elf_layout elf;
	AUTO(vec) elf_site_list sites = { 0 };
	int rc = fd < 0 ? fd : elf_layout_read(fd, &elf);
	rc = rc ?: find_sites(spec, &(struct probed_file){ fd, &elf, spec->file }, &sites);
	if (rc < 0)
		return error_sys(err, rc, "--probe %s: read %s", spec->label, spec->file);
	if (has_indirect(&sites))
		return error_set(err, -EINVAL,
				 "--probe %s: the loader picks one of several functions for %s; "
				 "probe that one",
				 spec->label, spec->name);
	if (!sites.count)
		return error_set(err, -ENOENT, "--probe %s: %s has no such %s", spec->label,
				 spec->file,
				 spec->kind == PROBE_USDT ? "probe (readelf -n lists them)"
							  : "function (nm and nm -D list them)");
	return 0;
}

static int attach_in_kernel(struct probes *probes, const struct probe *probe,
			    struct wick_error *err)
{
	const struct probe_spec *spec = &probe->spec;
	bool is_kprobe = spec->kind == PROBE_KPROBE;
	int program_fd = bpf_program__fd(probe->program);
	if (vec_reserve(&probes->links, 1) < 0)
		return error_no_memory(err);
	int fd = is_kprobe ? links_attach_kprobe(program_fd, spec->name)
			   : bpf_raw_tracepoint_open(spec->name, program_fd);
	if (fd == -ENOENT || (is_kprobe && fd == -EINVAL))
		return error_set(err, fd, "--probe %s: this kernel has no %s '%s'%s", spec->label,
				 is_kprobe ? "function" : "tracepoint", spec->name,
				 is_kprobe ? " that can be probed" : "");
	return fd < 0 ? error_sys(err, fd, "--probe %s", spec->label)
		      : vec_push(&probes->links, fd);
}

static int attach(struct source *source, struct wick_error *err)
{
	struct probes *probes = probes_of(source);
	probes->plan = (struct probe_plan){ "--probe", probes, .list_sites = list_sites };
	const char **path = probes->plan.paths;
	int rc = 0;
	probes_each(probe, probes) {
		const struct probe_spec *spec = &probe->spec;
		probes->plan.hooks[probe - probes->each].program_fd =
			bpf_program__fd(probe->program);
		if (!spec->file) {
			rc = rc ?: attach_in_kernel(probes, probe, err);
		} else if (strchr(spec->file, '/')) {
			rc = rc ?: check_file(source, spec, err);
			probe->has_site = true;
			*path++ = spec->file;
		}
	}
	if (rc < 0 || probes->links.count == probes->count)
		return rc;
	return tracker_start(source, NEWS_PROGRAMS_OF(source->skeleton, probe), &probes->plan,
			     &probes->tracker, err);
}

static bool add_hits(struct window *window, struct place place, const struct probe *probe,
		     int64_t time_ns, uint64_t count)
{
	place.labels = window_label(window, place.labels, "probe", probe->spec.label);
	return window_add_values(window, place, time_ns,
				 &(struct column_values){ .of[COLUMN_EVENTS] = (int64_t)count });
}

static void miss(struct source *source, const struct sample_record *record)
{
	probes_of(source)->each[record->detail].missed_here++;
}

static void take(struct source *source, struct window *window, struct finished_sample *sample)
{
	const struct sample_record *record = sample->raw.record;
	if (!add_hits(window, window_place(window, sample),
		      &probes_of(source)->each[record->detail], (int64_t)record->time_ns, 1))
		miss(source, record);
}

/* The kernel does not start a program on a CPU where it is already running. From 5.12. */
static uint64_t count_skips(const struct probe *probe)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);
	bpf_obj_get_info_by_fd(bpf_program__fd(probe->program), &info, &size);
	return info.recursion_misses;
}

static void rotate(struct source *source, struct carrier *carrier)
{
	struct probes *probes = probes_of(source);
	struct window *window = carrier->from;
	probes->has_run = true;
	probes_each(probe, probes) {
		uint64_t misses = source->skeleton->bss->probe_misses[probe - probes->each];
		uint64_t skips = count_skips(probe);
		window->losses[LOSS_SKIPPED_BY_KERNEL] +=
			skips - EXCHANGE(probe->skips_reported, skips);
		probe->missed_here += misses - EXCHANGE(probe->misses_reported, misses);
		if (!probe->missed_here)
			continue;
		wick_id frame = wick_location_named(window->profile, 0, "[truncated: stack lost]");
		struct place place = { wick_stack_push(window->profile, 0, frame) };
		if (add_hits(window, place, probe, carrier->to->start_ns - 1, probe->missed_here))
			probe->missed_here = 0;
	}
}

static void stop(struct source *source)
{
	tracker_stop(probes_of(source)->tracker);
}

static void drop(struct source *source)
{
	struct probes *probes = probes_of(source);
	tracker_free(probes->tracker);
	AUTO(closer) struct closer closer = CLOSER_INIT;
	closer_take(&closer, &probes->links);
	probes_each(probe, probes)
		if (probes->has_run && probe->spec.file && !probe->has_site)
			log_warning(
				"--probe %s was never placed: no target had a file of that name "
				"with that in it. With the file's path, wick says why",
				probe->spec.label);
}

const struct source_ops probe_source = {
	.name = "probe",
	.size = sizeof(struct probes),
	.needs_scratch_pool = true,
	.columns = columns,
	.bytes = bytes,
	.attach = attach,
	.take = take,
	.check = check,
	.configure = configure,
	.miss = miss,
	.rotate = rotate,
	.stop = stop,
	.drop = drop,
};
