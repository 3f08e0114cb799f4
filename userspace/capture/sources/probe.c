#include "abi/probes.h"
#include "userspace/capture/sources/source.h"

#include "sampler.skel.h" /* after the types of its variables */

static uint32_t columns(const struct capture_config *config)
{
	return config->sources.probes.count ? 1U << COLUMN_EVENTS : 0;
}

static size_t bytes(const struct capture_config *config, unsigned cpus)
{
	return 0;
}

static void configure(struct source *source)
{
	source->skeleton->rodata->probes_in_kernel = 1;
}

static int attach(struct source *source, struct wick_error *err)
{
	const char *name = source->config->sources.probes.items[0];
	struct sampler_bpf *skeleton = source->skeleton;
	skeleton->links.probe_0 = bpf_program__attach_raw_tracepoint(skeleton->progs.probe_0, name);
	return skeleton->links.probe_0 ? 0 : error_sys(err, -errno, "attach to %s", name);
}

static void take(struct source *source, struct window *window, struct finished_sample *sample)
{
	const struct sample_record *record = sample->raw.record;
	struct place place = window_place(window, sample);
	place.labels = window_label(window, place.labels, "probe",
				    source->config->sources.probes.items[record->detail]);
	window_add_values(window, place, (int64_t)record->time_ns,
			  &(struct column_values){ .of[COLUMN_EVENTS] = 1 });
}

const struct source_ops probe_source = {
	.name = "probe",
	.size = sizeof(struct source),
	.needs_scratch_pool = true,
	.columns = columns,
	.bytes = bytes,
	.configure = configure,
	.attach = attach,
	.take = take,
};
