#include "userspace/capture/sources/sources.h"

#include "abi/probes.h"
#include "sampler.skel.h"
#include "userspace/capture/sources/census.h"

static const struct source_ops *const all_ops[SOURCE_COUNT] = {
	[SOURCE_PROBE] = &probe_source,
	[SOURCE_ALLOC] = &alloc_source,
	[SOURCE_WAIT] = &wait_source,
};

#define sources_each(source, sources)                                                              \
	for (struct source *const *at = (sources)->by_id, *source;                                 \
	     at < (sources)->by_id + SOURCE_COUNT; at++)                                           \
		if ((source = *at))

static const struct source_ops *wanted_ops(enum source_id id, const struct capture_config *config)
{
	return all_ops[id] && all_ops[id]->columns(config) ? all_ops[id] : NULL;
}

size_t sources_bytes(const struct capture_config *config, unsigned cpus)
{
	enum {
		CODE_BYTES = 512 << 10,
		SCRATCH_BYTES = 48 << 10,
	};
	size_t bytes = 0;
	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		const struct source_ops *ops = wanted_ops(id, config);
		size_t scratches = ops && ops->needs_scratch_pool ? SCRATCH_POOL * cpus : cpus;
		bytes +=
			ops ? CODE_BYTES + scratches * SCRATCH_BYTES + ops->bytes(config, cpus) : 0;
	}
	return bytes;
}

int sources_check(const struct capture_config *config, struct wick_error *err)
{
	int rc = 0;
	for (enum source_id id = 0; !rc && id < SOURCE_COUNT; id++) {
		const struct source_ops *ops = wanted_ops(id, config);
		rc = ops && ops->check ? ops->check(config, err) : 0;
	}
	return rc;
}

/* The source that a program or map belongs to; NULL for the sampler. */
static const struct source_ops *owner_of(const char *name)
{
	size_t length = strcspn(name, "_");
	for (enum source_id id = 0; id < SOURCE_COUNT; id++)
		if (all_ops[id] && strlen(all_ops[id]->name) == length &&
		    !memcmp(name, all_ops[id]->name, length))
			return all_ops[id];
	return NULL;
}

void sources_leave_out(struct sampler_bpf *skeleton, const struct source_ops *kept)
{
	struct bpf_program *program;
	bpf_object__for_each_program(program, skeleton->obj)
	{
		if (owner_of(bpf_program__name(program)) != kept)
			bpf_program__set_autoload(program, false);
	}
	struct bpf_map *map;
	bpf_object__for_each_map(map, skeleton->obj)
	{
		const struct source_ops *owner = owner_of(bpf_map__name(map));
		if (owner && owner != kept)
			bpf_map__set_autocreate(map, false);
	}
}

static int share_maps(const struct source *source)
{
	struct sampler_bpf *skeleton = source->skeleton;
	const struct bpf_object *sampler = source->programs->skeleton->obj;
	struct bpf_map *map, *twin = NULL;
	int rc = 0;
	bpf_object__for_each_map(map, skeleton->obj)
	{
		twin = bpf_object__next_map(sampler, twin);
		if (owner_of(bpf_map__name(map)) || strstr(bpf_map__name(map), ".rodata"))
			continue;
		if (map == skeleton->maps.counters)
			bpf_map__set_max_entries(map, bpf_map__max_entries(twin));
		else if (bpf_map__type(map) != BPF_MAP_TYPE_PERCPU_ARRAY)
			rc = rc ?: bpf_map__reuse_fd(map, bpf_map__fd(twin));
		else if (source->ops->needs_scratch_pool && bpf_map__max_entries(map) == 1)
			bpf_map__set_max_entries(map, SCRATCH_POOL);
	}
	return rc;
}

struct instance {
	struct source *source;
	enum source_id id;
};

static int set_up(struct sampler_bpf *skeleton, const struct capture_config *config, void *context)
{
	const struct instance *instance = context;
	struct source *source = instance->source;
	*skeleton->rodata = *source->programs->skeleton->rodata;
	skeleton->rodata->settings.source = instance->id;
	skeleton->rodata->settings.has_scratch_pool = source->ops->needs_scratch_pool;
	sources_leave_out(skeleton, source->ops);
	if (source->ops->configure)
		source->ops->configure(source);
	return share_maps(source);
}

int sources_open(struct sources *sources, struct programs *programs, struct window_sources *host,
		 const struct capture_config *config, struct wick_error *err)
{
	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		const struct source_ops *ops = wanted_ops(id, config);
		if (!ops)
			continue;
		struct source *source = sources->by_id[id] = calloc(1, ops->size);
		if (!source)
			return error_no_memory(err);
		*source = (struct source){ ops, config, programs, host, sources->drain };
		host->columns |= ops->columns(config);
		int rc = programs_load_instance(&source->skeleton, config, set_up,
						&(struct instance){ source, id }, err);
		if (rc == 0 && !(source->counters = share_array(source->skeleton->maps.counters)))
			rc = error_sys(err, -errno, "map BPF's counters");
		if (rc < 0 || (rc = ops->attach(source, err)) < 0)
			return rc;
	}
	return 0;
}

void sources_drop(struct sources *sources)
{
	sources_each(source, sources) {
		if (source->ops->drop)
			source->ops->drop(source);
		if (source->counters)
			unshare_array(source->counters, source->skeleton->maps.counters);
		sampler_bpf__destroy(source->skeleton);
		free(source);
	}
	*sources = (struct sources){ 0 };
}

/* A probe may well be on the last thing that a process does. */
static void preload_targets(const struct source *source)
{
	AUTO(vec) pid_list pids = { 0 };
	census_take(source->programs, source->config->pids.count, &pids);
	for (size_t i = 0; i < MIN(pids.count, MAX_PROBED_PROCESSES); i++)
		processes_preload(&source->host->processes, pids.items[i],
				  programs_now_ns(source->programs));
}

void sources_switch(struct sources *sources, bool on)
{
	const struct source *probing = sources->by_id[SOURCE_PROBE] ?: sources->by_id[SOURCE_ALLOC];
	if (on && probing)
		preload_targets(probing);
	sources_each(source, sources) {
		source->skeleton->bss->sources_are_on = on;
		if (!on && source->ops->stop)
			source->ops->stop(source);
	}
}

void sources_tend(struct sources *sources, struct window *window, int64_t now_ns)
{
	sources_each(source, sources)
		if (source->ops->tend)
			source->ops->tend(source, window, now_ns);
}

static void count_losses(struct source *source, struct window *window)
{
	uint64_t ring_full = 0, busy = 0;
	for (size_t cpu = 0; cpu < source->programs->cpu_count; cpu++) {
		ring_full += source->counters[cpu].ring_full;
		busy += source->counters[cpu].busy;
	}
	window->losses[LOSS_RING_FULL] +=
		ring_full - EXCHANGE(source->ring_full_reported, ring_full);
	window->losses[LOSS_SOURCE_BUSY] += busy - EXCHANGE(source->busy_reported, busy);
}

void sources_rotate(struct sources *sources, struct window *closing, struct window *next)
{
	struct carrier carrier = carrier_begin(closing, next);
	sources_each(source, sources) {
		count_losses(source, closing);
		if (source->ops->rotate)
			source->ops->rotate(source, &carrier);
	}
	carrier_end(&carrier);
}
