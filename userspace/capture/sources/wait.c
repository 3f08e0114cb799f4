/*
 * Waits into windows. Each window gets the part of a wait that lies in it: from the wait's own
 * sample if it ends there, and else from a look at every thread as the window closes.
 */
#include <bpf/bpf.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "userspace/capture/drain.h"
#include "userspace/capture/sources/wait_bells.h"
#include "userspace/capture/sources/wait_look.h"

#include "sampler.skel.h" /* after the types of its variables */

#define LONGEST_PERIOD_NS NS_PER_SECOND

/* The stack of a wait that has not been seen to end. */
struct open_wait {
	int64_t since_ns;
	struct place place;
	uint32_t closed_window; /* the last one that got its part from a look */
};

struct waits {
	struct source source;
	struct wait_bells bells;
	struct map open;			    /* by thread id */
	int64_t least_period_ns, longest_period_ns; /* the second is of the open window */
	int64_t counted_since_ns;
	bool lacks_a_stack; /* of a wait that BPF has listed */
	uint64_t counted, untracked_reported;

	/* While a window closes: */
	struct window *closing;
	int64_t closes_ns;
	const struct blocked_thread *listed; /* NULL once it has been dealt with */
	struct outside_stack outside;
};

static const char *const state_names[] = {
	[WAIT_SLEEP] = "sleep",
	[WAIT_IO] = "io",
	[WAIT_RUNNABLE] = "runnable",
};

static uint32_t columns(const struct capture_config *config)
{
	uint32_t always = 1U << COLUMN_OFF_CPU | 1U << COLUMN_CPU_DELTA;
	return config->sources.wall	 ? always | 1U << COLUMN_WALL
	       : config->sources.off_cpu ? always
					 : 0;
}

static size_t most_threads(size_t cpus)
{
	return 16384 + 512 * cpus;
}

static size_t bytes(const struct capture_config *config, unsigned cpus)
{
	enum {
		IN_BPF = 72 + sizeof(struct wait_thread),
		IN_WINDOWS = 128, /* with its open_wait; carried labels do not make a window full */
	};
	return most_threads(cpus) * (IN_BPF + IN_WINDOWS) + (size_t)cpus * 3 * getpagesize();
}

static int check(const struct capture_config *config, struct wick_error *err)
{
	if (config->sources.wall && !event_is_clock(&config->event))
		return error_set(err, -EINVAL, "--wall needs CPU time: leave out --event");
	if (access(KERNEL_BTF_PATH, R_OK) < 0)
		return error_set(
			err, -ENOTSUP,
			"--off-cpu and --wall need a kernel with its own BTF, in " KERNEL_BTF_PATH);
	return 0;
}

static void configure(struct source *source)
{
	size_t cpus = source->programs->cpu_count;
	bpf_map__set_max_entries(source->skeleton->maps.wait_threads,
				 most_threads(MIN(cpus, source->drain->cpus->online_count)));
	bpf_map__set_max_entries(source->skeleton->maps.wait_bells, cpus);
}

static void set_period(struct waits *waits, int64_t period_ns)
{
	period_ns = CLAMP(period_ns, waits->least_period_ns, LONGEST_PERIOD_NS);
	waits->source.skeleton->bss->wait_period_ns = period_ns;
	waits->longest_period_ns = MAX(waits->longest_period_ns, period_ns);
}

static int64_t share_of(uint64_t weight_ns, int64_t from_ns, int64_t to_ns, int64_t inside_ns)
{
	return (int64_t)((__uint128_t)weight_ns * inside_ns / (to_ns - from_ns));
}

/* Add the parts of a wait, as far as they lie in the window. */
static void add_wait(const struct waits *waits, struct window *window, struct place place,
		     const struct sample_record *record, const struct wait_note *note)
{
	const int64_t edges_ns[] = { (int64_t)record->period, (int64_t)note->woken_ns,
				     (int64_t)record->time_ns };
	int64_t last_ns = waits->closing ? waits->closes_ns : INT64_MAX;
	int64_t cpu_delta_ns = edges_ns[0] >= window->start_ns ? (int64_t)note->cpu_delta_ns : 0;
	for (enum wait_part part = 0; part < PART_COUNT; part++) {
		int64_t end_ns = MIN(edges_ns[part + 1], last_ns);
		int64_t inside_ns = end_ns - MAX(edges_ns[part], window->start_ns);
		if (inside_ns <= 0 || !note->weights_ns[part])
			continue;
		int64_t length_ns = share_of(note->weights_ns[part], edges_ns[part],
					     edges_ns[part + 1], inside_ns);
		const struct column_values values = {
			.of = { [COLUMN_OFF_CPU] = length_ns,
				[COLUMN_WALL] = length_ns,
				[COLUMN_CPU_DELTA] = EXCHANGE(cpu_delta_ns, 0) },
			/* The samples that a clock would have taken, had it ticked meanwhile. */
			.samples = MAX(1, (length_ns + waits->least_period_ns / 2) /
						  waits->least_period_ns),
		};
		const char *state =
			state_names[part == PART_RUNNABLE ? WAIT_RUNNABLE : note->state];
		window_add_values(window,
				  (struct place){ place.stack, window_label(window, place.labels,
									    "state", state) },
				  MIN(end_ns, last_ns - 1), &values);
	}
}

/* Or NULL. */
static struct open_wait *open_wait_of(const struct waits *waits, const struct sample_record *record)
{
	struct open_wait *open = map_get_pointer(&waits->open, record->tid);
	return open && open->since_ns == (int64_t)record->period ? open : NULL;
}

static struct open_wait *remember(struct waits *waits, const struct sample_record *record,
				  struct place place)
{
	struct open_wait *open = map_get_pointer(&waits->open, record->tid);
	if (!open &&
	    waits->open.count < bpf_map__max_entries(waits->source.skeleton->maps.wait_threads) &&
	    (open = malloc(sizeof(*open))) && map_put_pointer(&waits->open, record->tid, open) < 0)
		free(MOVE(open));
	if (open)
		*open = (struct open_wait){ (int64_t)record->period, place };
	return open;
}

static void close_open_wait(struct waits *waits, struct open_wait *open)
{
	add_wait(waits, waits->closing, open->place, &waits->listed->sample, &waits->listed->note);
	open->closed_window = waits->closing->serial;
	waits->listed = NULL;
}

static bool wants(struct source *source, const struct window *window,
		  const struct sample_record *record)
{
	/* Until then, `record -- COMMAND` holds its child back, which is still wick. */
	if (record->pid == source->config->sources.command_pid && window->serial == 1 &&
	    (int64_t)record->period < window->start_ns)
		return false;
	return record->detail != WAIT_ENDED || (int64_t)record->time_ns > window->start_ns;
}

static void read_stack(struct source *source, struct raw_sample *raw)
{
	struct waits *waits = CONTAINER_OF(source, struct waits, source);
	if (raw->record->detail == WAIT_GOES_ON && raw->cold)
		raw->stack_pieces = outside_stack_read(&waits->outside, waits->listed);
}

/* A thread that has run since it was listed has changed its stack, and sent its own sample. */
static bool still_waits(const struct waits *waits)
{
	struct wait_thread now;
	return bpf_map_lookup_elem(bpf_map__fd(waits->source.skeleton->maps.wait_threads),
				   &waits->listed->kernel_tid, &now) == 0 &&
	       now.since_ns == waits->listed->sample.period;
}

static void take(struct source *source, struct window *window, struct finished_sample *sample)
{
	struct waits *waits = CONTAINER_OF(source, struct waits, source);
	const struct sample_record *record = sample->raw.record;
	if (record->detail == WAIT_GOES_ON && !still_waits(waits)) {
		waits->listed = NULL;
		return;
	}
	struct place place = window_place(window, sample);
	const struct wait_note *note = notes_find(&sample->context.notes, NOTE_WAIT);
	waits->counted += !waits->closing;
	if (note) {
		add_wait(waits, window, place, record, note);
		return;
	}
	struct open_wait *open =
		place.stack < 0 || place.labels < 0 ? NULL : remember(waits, record, place);
	if (record->detail != WAIT_GOES_ON)
		return;
	if (open)
		close_open_wait(waits, open);
	else
		window->losses[LOSS_MEMORY_LIMIT]++;
}

static void visit_blocked(const struct blocked_thread *thread, void *context)
{
	struct waits *waits = context;
	struct intake *intake = waits->source.drain->intake;
	union listed_record listed;
	if (!thread->is_brief && thread->has_path) {
		listed_cgroup(thread, &listed);
		intake_sample(intake, waits->closing, &listed.record);
	}
	waits->listed = thread;
	struct open_wait *open = open_wait_of(waits, &thread->sample);
	if (open) {
		close_open_wait(waits, open);
	} else if (thread->is_brief) {
		waits->closing->losses[LOSS_MEMORY_LIMIT]++;
	} else {
		listed_sample(thread, &listed);
		intake_sample(intake, waits->closing, &listed.record);
	}
	waits->lacks_a_stack |= waits->listed != NULL;
}

/* With 0, it only has BPF follow the threads that were waiting before it was attached. */
static int look(struct waits *waits, int64_t until_ns)
{
	struct sampler_bpf *skeleton = waits->source.skeleton;
	skeleton->bss->wait_look_until_ns = until_ns;
	skeleton->bss->wait_listed_cgroup = 0;
	skeleton->bss->wait_look_in_full = EXCHANGE(waits->lacks_a_stack, false);
	int rc = wait_look_run(bpf_link__fd(skeleton->links.wait_look), visit_blocked, waits);
	outside_stack_drop(&waits->outside);
	waits->lacks_a_stack |= rc < 0;
	return rc;
}

/* Waits that ended between the window's end and the look have their samples in the rings. */
static void visit_pending(const struct sample_record *record, void *context)
{
	struct waits *waits = context;
	const struct open_wait *open = open_wait_of(waits, record);
	if (record->flags & SAMPLE_CGROUP_NOTE ||
	    (record->source == SOURCE_WAIT && record->detail == WAIT_ENDED &&
	     (int64_t)record->period < waits->closes_ns &&
	     !(open && open->closed_window == waits->closing->serial)))
		intake_sample(waits->source.drain->intake, waits->closing, record);
}

static int attach(struct source *source, struct wick_error *err)
{
	struct waits *waits = CONTAINER_OF(source, struct waits, source);
	struct sampler_bpf *skeleton = source->skeleton;
	waits->outside = OUTSIDE_STACK_INIT;
	waits->least_period_ns = event_clock_period_ns(source->config->frequency_hz);
	set_period(waits, 0);
	waits->bells.map_fd = bpf_map__fd(skeleton->maps.wait_bells);
	for (uint32_t cpu = 0; cpu < source->programs->cpu_count; cpu++)
		if (wait_bells_hang(&waits->bells, cpu, err) < 0)
			return err->code;
#define ATTACH(name) (skeleton->links.name = bpf_program__attach(skeleton->progs.name))
	if (!ATTACH(wait_resume) || !ATTACH(wait_wake) || !ATTACH(wait_switch) ||
	    !ATTACH(wait_wake_new) || !ATTACH(wait_look))
		return error_sys(err, -errno, "attach to the scheduler");
	int rc = look(waits, 0);
	return rc < 0 ? error_sys(err, rc, "list the threads that are waiting") : 0;
}

/* Thousands of threads would each be sampled at the full rate, so the period follows the load. */
static void adapt_period(struct waits *waits, int64_t now_ns)
{
	enum {
		LEAST_RATE = 250,
		RATE_PER_HZ = 10
	};
	const struct source *source = &waits->source;
	double allowed = (double)MAX(LEAST_RATE, RATE_PER_HZ * source->config->frequency_hz) *
			 (double)source->drain->cpus->online_count;
	double seconds = (double)(now_ns - waits->counted_since_ns) / NS_PER_SECOND;
	if (waits->counted_since_ns && seconds < 1 && (double)waits->counted < allowed)
		return;
	double load = (double)EXCHANGE(waits->counted, 0) / allowed / seconds;
	double period_ns = (double)source->skeleton->bss->wait_period_ns;
	waits->counted_since_ns = now_ns;
	if (load > 1 || load < 0.4)
		set_period(waits, (int64_t)(period_ns * CLAMP(1.5 * load, 0.5, 16.0)));
}

static void tend(struct source *source, struct window *window, int64_t now_ns)
{
	struct waits *waits = CONTAINER_OF(source, struct waits, source);
	adapt_period(waits, now_ns);
	uint32_t cpu =
		__atomic_exchange_n(&source->skeleton->bss->wait_lacks_bell, 0, __ATOMIC_RELAXED);
	if (cpu)
		wait_bells_hang(&waits->bells, cpu - 1, NULL);
}

/* `context` is the carrier, or NULL to forget every one. */
static bool is_over(struct map_slot *slot, void *context)
{
	const struct carrier *carrier = context;
	struct open_wait *open = slot->pointer;
	if (carrier && open->closed_window == carrier->from->serial)
		return false;
	free(open);
	return true;
}

static void carry_open_waits(struct waits *waits, struct carrier *carrier)
{
	map_sweep(&waits->open, is_over, carrier);
	map_each(slot, &waits->open) {
		struct open_wait *open = slot->pointer;
		open->place = carry(carrier, open->place);
		if (open->place.stack < 0 || open->place.labels < 0) {
			open->since_ns = 0;
			waits->lacks_a_stack = true;
		}
	}
}

static void rotate(struct source *source, struct carrier *carrier)
{
	struct waits *waits = CONTAINER_OF(source, struct waits, source);
	struct sampler_bpf *skeleton = source->skeleton;
	struct window *closing = waits->closing = carrier->from;
	waits->closes_ns = carrier->to->start_ns;
	int rc = look(waits, waits->closes_ns);
	if (rc < 0)
		log_warning("list the threads that are waiting: %s", strerror(-rc));
	for (size_t i = 0; i < source->programs->ring_count; i++)
		sample_ring_visit(&source->drain->cpus->rings[i], visit_pending, waits);
	waits->closing = NULL;

	uint64_t untracked = skeleton->bss->wait_untracked;
	closing->losses[LOSS_MEMORY_LIMIT] +=
		untracked - EXCHANGE(waits->untracked_reported, untracked);
	char period[24];
	snprintf(period, sizeof(period), "%" PRId64,
		 EXCHANGE(waits->longest_period_ns, (int64_t)skeleton->bss->wait_period_ns));
	wick_fact_set(closing->profile, "wait_period_ns", period);
	/* Waits go on being sampled after the stop, until the last window has had its part. */
	if (skeleton->bss->sources_are_on)
		carry_open_waits(waits, carrier);
	else
		bpf_link__destroy(MOVE(skeleton->links.wait_switch));
}

static void drop(struct source *source)
{
	struct waits *waits = CONTAINER_OF(source, struct waits, source);
	map_sweep(&waits->open, is_over, NULL);
	map_drop(&waits->open);
	wait_bells_drop(&waits->bells);
}

const struct source_ops wait_source = {
	.name = "wait",
	.size = sizeof(struct waits),
	.columns = columns,
	.bytes = bytes,
	.check = check,
	.configure = configure,
	.attach = attach,
	.wants = wants,
	.read_stack = read_stack,
	.take = take,
	.tend = tend,
	.rotate = rotate,
	.drop = drop,
};
