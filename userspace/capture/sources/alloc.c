/* `--alloc`: sampled allocations of the targets, and those of them that are still live. */
#include <bpf/bpf.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "userspace/capture/sources/allocators.h"
#include "userspace/capture/sources/live_blocks.h"
#include "userspace/capture/sources/tracker.h"

#include "sampler.skel.h" /* after the types of its variables */

enum {
	/* A process may save up its calls for this long, and after a pause needs half of that. */
	BURST_SECONDS = 10
};

struct alloc {
	struct source source;
	struct live_blocks live;
	struct probe_plan plan;
	struct tracker *tracker;
	int gates_fd;
	_Atomic uint64_t pauses; /* since the last window */
};

static struct alloc *alloc_of(struct source *source)
{
	return CONTAINER_OF(source, struct alloc, source);
}

static uint32_t columns(const struct capture_config *config)
{
	return config->sources.alloc ? 1U << COLUMN_ALLOC_OBJECTS | 1U << COLUMN_ALLOC_SPACE |
					       1U << COLUMN_INUSE_OBJECTS | 1U << COLUMN_INUSE_SPACE
				     : 0;
}

static size_t bytes(const struct capture_config *config, unsigned cpus)
{
	enum {
		/* In BPF's map, in the table, while the two are compared, and a share of a stack.
		 */
		BYTES_PER_BLOCK = 88 + sizeof(struct block) + 32 + 96,
		PROGRAM_BYTES = 2 << 20, /* with each thread's current call */
	};
	return TRACKER_BYTES + PROGRAM_BYTES + MAX_LIVE_BLOCKS * BYTES_PER_BLOCK;
}

static struct bpf_program *program_of(const struct sampler_bpf *skeleton, enum alloc_hook hook)
{
	struct bpf_program *const programs[HOOK_COUNT] = {
		[HOOK_RETURN] = skeleton->progs.alloc_return,
		[HOOK_FREE] = skeleton->progs.alloc_free,
		[HOOK_REALLOC] = skeleton->progs.alloc_realloc,
		[HOOK_MREMAP] = skeleton->progs.alloc_mremap,
		[HOOK_MALLOC] = skeleton->progs.alloc_malloc,
		[HOOK_CALLOC] = skeleton->progs.alloc_calloc,
		[HOOK_MEMALIGN] = skeleton->progs.alloc_memalign,
		[HOOK_POSIX_MEMALIGN] = skeleton->progs.alloc_posix_memalign,
		[HOOK_NEW] = skeleton->progs.alloc_new,
		[HOOK_MMAP] = skeleton->progs.alloc_mmap,
	};
	return programs[hook];
}

static void configure(struct source *source)
{
	for (enum alloc_hook hook = 0; hook < HOOK_COUNT; hook++)
		links_prepare_uprobe(program_of(source->skeleton, hook));
	tracker_configure(NEWS_PROGRAMS_OF(source->skeleton, alloc), true);
}

/* Releases go unseen during a pause, so the blocks from before it would look like leaks. */
static void begin_pause(struct alloc *alloc, uint32_t pid, struct alloc_gate *gate)
{
	live_blocks_forget(alloc->live.map_fd, pid);
	alloc->pauses++;
	if (!EXCHANGE(gate->is_partial, true))
		log_warning(
			"process %u calls its allocator more than %" PRId64
			" times a second, so it is probed only now and then, and its samples "
			"are labelled alloc=partial. --alloc-rate trades its speed for all of them",
			pid, alloc->source.config->sources.alloc_calls_per_second);
}

/* A bucket of calls for each process, which time fills and BPF empties. */
static bool review(void *context, struct probed_process *process)
{
	struct alloc *alloc = context;
	int64_t rate = alloc->source.config->sources.alloc_calls_per_second;
	int64_t burst = rate ? rate * BURST_SECONDS : INT64_MAX / 2;
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC),
		then_ns = EXCHANGE(process->reviewed_ns, now_ns);
	struct alloc_gate gate = { burst, .is_open = true };
	if (then_ns)
		bpf_map_lookup_elem(alloc->gates_fd, &process->pid, &gate);
	double earned = then_ns ? (double)rate * (double)(now_ns - then_ns) / NS_PER_SECOND : 0;
	/* Calls that come while the probes are being removed make the pause longer. */
	gate.credit = CLAMP(gate.credit + (int64_t)earned, -rate, burst);
	if (!gate.is_open && !process->is_paused)
		begin_pause(alloc, process->pid, &gate);
	else if (!gate.is_open)
		gate.is_open = gate.credit >= burst / 2;
	gate.has_returns = !process->is_go;
	bpf_map_update_elem(alloc->gates_fd, &process->pid, &gate, BPF_ANY);
	return gate.is_open;
}

static void forget(void *context, const struct probed_process *process)
{
	struct alloc *alloc = context;
	bpf_map_delete_elem(alloc->gates_fd, &process->pid);
	/* It has left the cgroup, and its releases will go unseen. */
	if (!process->is_listed && access(proc_path(process->pid, "exe").text, F_OK) == 0)
		live_blocks_forget(alloc->live.map_fd, process->pid);
}

static int attach(struct source *source, struct wick_error *err)
{
	struct alloc *alloc = alloc_of(source);
	struct sampler_bpf *skeleton = source->skeleton;
	const struct source_config *config = &source->config->sources;
	skeleton->bss->alloc_interval = config->alloc_interval_bytes;
	alloc->gates_fd = bpf_map__fd(skeleton->maps.alloc_gates);
	alloc->live = (struct live_blocks){
		.map_fd = bpf_map__fd(skeleton->maps.alloc_live),
		.processes = &source->host->processes,
		.keeps_ended = config->is_one_profile,
		.interval = &skeleton->bss->alloc_interval,
		.least_interval = config->alloc_interval_bytes,
	};
	alloc->plan = (struct probe_plan){ "--alloc",
					   alloc,
					   .needs_earlier_hooks = true,
					   .list_sites = allocators_list_sites,
					   .review = review,
					   .forget = forget };
	for (enum alloc_hook hook = 0; hook < HOOK_COUNT; hook++)
		alloc->plan.hooks[hook] =
			(struct hook){ bpf_program__fd(program_of(skeleton, hook)),
				       hook == HOOK_RETURN };
	int rc = bpf_map_update_elem(bpf_map__fd(skeleton->maps.alloc_sampler), &(uint32_t){ 0 },
				     &alloc->plan.hooks[HOOK_RETURN].program_fd, BPF_ANY);
	if (rc < 0)
		return error_sys(err, rc, "--alloc: link its programs");
	return tracker_start(source, NEWS_PROGRAMS_OF(skeleton, alloc), &alloc->plan,
			     &alloc->tracker, err);
}

/* Its arenas, which it maps inside calls that have no return probe, or in threads of its own. */
static bool is_allocators_own(const struct finished_sample *sample)
{
	const struct address_space *space = process_space(sample->context.process);
	const struct mapping *caller = space && sample->user.count
					       ? address_space_find(space, sample->user.frames[0])
					       : NULL;
	return sample->raw.record->detail & ALLOC_IS_MAPPING && caller && caller->file &&
	       allocators_is_library(caller->file->path);
}

static void take(struct source *source, struct window *window, struct finished_sample *sample)
{
	const struct sample_record *record = sample->raw.record;
	const struct alloc_note *note = notes_find(&sample->context.notes, NOTE_ALLOC);
	if (!note || is_allocators_own(sample))
		return;
	/* After a return the leaf is at the next instruction, which may be another line's. */
	uint64_t frames[MAX_USER_FRAMES];
	if (note->key && sample->user.count && !(sample->user.frames[0] & FRAME_MARKS)) {
		sample->user.frames =
			memcpy(frames, sample->user.frames, sample->user.count * sizeof(*frames));
		frames[0] -= !!address_space_find(sample->context.process->space, frames[0] - 1);
	}
	struct place place = window_place(window, sample);
	sample->user = (struct user_frames){ 0 };
	if (record->detail & ALLOC_IS_PARTIAL)
		place.labels = window_label(window, place.labels, "alloc", "partial");

	int64_t time_ns = (int64_t)record->time_ns;
	struct estimate estimate =
		block_estimate(record->period, note->interval, hash_word(0, time_ns));
	const struct column_values values = { .of[COLUMN_ALLOC_OBJECTS] = estimate.objects,
					      .of[COLUMN_ALLOC_SPACE] = estimate.bytes };
	const struct block block = { note->key, record->period, time_ns,
				     place,	record->pid,	note->interval };
	if (window_add_values(window, place, time_ns, &values) &&
	    (record->detail & ALLOC_NO_ROOM ||
	     (block.key && !live_blocks_add(&alloc_of(source)->live, block))))
		window->losses[LOSS_MEMORY_LIMIT]++;
}

static void rotate(struct source *source, struct carrier *carrier)
{
	struct alloc *alloc = alloc_of(source);
	live_blocks_report(&alloc->live, carrier);
	uint64_t pauses = alloc->pauses;
	alloc->pauses -= pauses;
	wick_fact_add(carrier->from->profile, "samples.alloc_pauses", (int64_t)pauses);
}

/* Naming the last window may take long, and meanwhile nothing would back off. */
static void stop(struct source *source)
{
	tracker_stop(alloc_of(source)->tracker);
}

static void drop(struct source *source)
{
	struct alloc *alloc = alloc_of(source);
	tracker_free(alloc->tracker);
	vec_free(&alloc->live.blocks);
}

const struct source_ops alloc_source = {
	.name = "alloc",
	.size = sizeof(struct alloc),
	.needs_scratch_pool = true,
	.columns = columns,
	.bytes = bytes,
	.attach = attach,
	.take = take,
	.check = tracker_check,
	.configure = configure,
	.rotate = rotate,
	.stop = stop,
	.drop = drop,
};
