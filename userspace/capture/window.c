#include "userspace/capture/window.h"

#include <sys/utsname.h>

#include "userspace/capture/data_event.h"
#include "userspace/profile/model.h"

const char *const loss_names[LOSS_COUNT] = {
	[LOSS_RING_FULL] = "ring full",	      [LOSS_SKIPPED_BY_KERNEL] = "skipped by kernel",
	[LOSS_MEMORY_LIMIT] = "memory limit", [LOSS_WRITE_FAILED] = "write failed",
	[LOSS_SOURCE_BUSY] = "source busy",
};

/* Some servers refuse a '-' in a type, and facts are single words. */
static void to_snake_case(char *text)
{
	for (; *(text += strcspn(text, " -")); text++)
		*text = '_';
}

struct window *window_new(struct window_sources *sources, const struct event *event,
			  int64_t frequency_hz, int64_t start_ns, int64_t unix_offset_ns)
{
	struct event counted = *event;
	to_snake_case(counted.name);
	struct wick_type_name types[EVENT_COLUMNS + COLUMN_COUNT] = { { "samples", "count" },
								      { counted.name, "count" } };
	size_t type_count = EVENT_COLUMNS;
	for (enum column column = 0; column < COLUMN_COUNT; column++)
		if (sources->columns >> column & 1)
			types[type_count++] = column_specs[column].name;
	if (event_is_clock(event))
		types[1] = (struct wick_type_name){ "cpu", "nanoseconds" };
	int64_t period = event_is_clock(event) ? event_clock_period_ns(frequency_hz) : 1;

	struct window *window = malloc(sizeof(*window));
	struct wick_profile *profile =
		window ? wick_profile_new(types, type_count, &types[1], period) : NULL;
	if (!profile) {
		free(window);
		return NULL;
	}
	if (sources->columns) /* or else readers take the last */
		profile->header.default_sample_type = profile->types.items[1].type;
	*window = (struct window){
		.profile = profile,
		.start_ns = start_ns,
		.unix_offset_ns = unix_offset_ns,
		.sources = sources,
		.sink = { profile, .policy = sources->labeler.policy },
		.serial = ++sources->window_count,
		.tid_key = wick_string(profile, "tid"),
		.cpu_key = wick_string(profile, "cpu"),
	};
	if (event->data_source)
		data_event_describe(event, profile);
	if (window->cpu_key >= 0)
		return window;
	window_free(window);
	return NULL;
}

static void drop_indexes(struct window *window)
{
	map_drop(&window->stacks);
	map_drop(&window->threads);
	map_drop(&window->mappings);
	map_drop(&window->kernel_locations);
	map_drop(&window->sink.frames);
}

void window_free(struct window *window)
{
	if (!window)
		return;
	vec_each(binary, &window->pinned)
		binary_unpin(*binary);
	vec_free(&window->pinned);
	vec_free(&window->files);
	vec_free(&window->data_touches);
	drop_indexes(window);
	wick_profile_free(window->profile);
	free(window);
}

/* The far end of a large array has never been touched, and takes no memory. */
#define UNTOUCHED_BYTES(vec)                                                                       \
	(vec_bytes(vec) < 4 * MIB ? 0 : ((vec)->capacity - (vec)->count) * sizeof(*(vec)->items))

size_t window_bytes(const struct window *window)
{
	const struct wick_profile *profile = window->profile;
	size_t untouched = UNTOUCHED_BYTES(&profile->samples) + UNTOUCHED_BYTES(&profile->values) +
			   UNTOUCHED_BYTES(&profile->stacks) +
			   UNTOUCHED_BYTES(&profile->label_sets);
	return wick_profile_bytes(profile) - untouched + map_bytes(&window->stacks) +
	       map_bytes(&window->threads) + map_bytes(&window->sink.frames);
}

bool window_is_full(const struct window *window)
{
	return window_bytes(window) > window->carried_bytes + window->sources->byte_limit ||
	       window->pinned.count >= window->carried_files + window->sources->file_limit;
}

bool window_has_room(const struct window *window)
{
	return window_bytes(window) <= window->carried_bytes + 2 * window->sources->byte_limit;
}

static struct place intern_sample(struct window *window, struct finished_sample *sample)
{
	struct process *process = sample->context.process;
	uint64_t thread_key = window_thread_key(window, process, sample->raw.record);
	map_prefetch(&window->threads, thread_key);
	wick_id stack = window_stack(window, sample);
	wick_id labels = window_labels(window, process, sample->raw.record, thread_key);
	if (sample->hosted)
		labels = hosted_label(sample->hosted, &sample->context, labels);
	return (struct place){ stack, labels };
}

static void count_sample(struct window *window, const struct finished_sample *sample)
{
	window->samples++;
	window->cold_samples += sample->raw.cold || sample->raw.record->end == END_RING_FULL;
	window->ends[sample->user.end]++;
}

struct place window_place(struct window *window, struct finished_sample *sample)
{
	struct place place = intern_sample(window, sample);
	if (place.stack >= 0 && place.labels >= 0)
		count_sample(window, sample);
	return place;
}

wick_id window_label(struct window *window, wick_id labels, const char *key, const char *text)
{
	struct wick_profile *profile = window->profile;
	return wick_labels_add_text(profile, labels, wick_string(profile, key),
				    wick_string(profile, text));
}

static bool add_row(struct window *window, struct place place, int64_t time_ns, const int64_t *row)
{
	/* It may have been on its way as the last window closed. */
	if (time_ns)
		time_ns = MAX(time_ns, window->start_ns) + window->unix_offset_ns;
	bool is_added =
		wick_sample_add(window->profile, place.stack, place.labels, time_ns, row) == 0;
	window->losses[LOSS_MEMORY_LIMIT] += !is_added;
	return is_added;
}

static void fill_columns(const struct window *window, const struct column_values *values,
			 int64_t *row)
{
	row += EVENT_COLUMNS;
	for (uint32_t columns = window->sources->columns; columns; columns &= columns - 1)
		*row++ = values->of[__builtin_ctz(columns)];
}

bool window_add_values(struct window *window, struct place place, int64_t time_ns,
		       const struct column_values *values)
{
	int64_t row[EVENT_COLUMNS + COLUMN_COUNT] = { values->samples };
	fill_columns(window, values, row);
	return add_row(window, place, time_ns, row);
}

void window_add(struct window *window, struct finished_sample *sample)
{
	const struct sample_record *record = sample->raw.record;
	int64_t row[EVENT_COLUMNS + COLUMN_COUNT] = { 1, (int64_t)record->period };
	if (window->sources->columns & 1 << COLUMN_WALL)
		fill_columns(window, &(struct column_values){ .of[COLUMN_WALL] = row[1] }, row);
	struct place place = intern_sample(window, sample);
	if (window->sources->processes.keeps_data)
		place = window_data(window, sample, place);
	if (add_row(window, place, (int64_t)record->time_ns, row))
		count_sample(window, sample);
}

static void add_count(struct window *window, const char *group, const char *name, uint64_t count)
{
	char key[64];
	snprintf(key, sizeof(key), "%s.%s", group, name);
	to_snake_case(key);
	wick_fact_add(window->profile, key, (int64_t)count);
}

void window_close(struct window *window, int64_t end_ns, size_t cpu_count)
{
	struct wick_profile *profile = window->profile;
	drop_indexes(window);
	wick_profile_set_time(profile, window->start_ns + window->unix_offset_ns,
			      end_ns - window->start_ns);
	wick_profile_set_main_mapping(profile, window->main_mapping);

	struct utsname host;
	char cpus[24];
	uname(&host);
	snprintf(cpus, sizeof(cpus), "%zu", cpu_count);
	wick_fact_set(profile, "host", host.nodename);
	wick_fact_set(profile, "cpus", cpus);
	wick_fact_set(profile, "version", WICK_VERSION);
	add_count(window, "samples", "cold", window->cold_samples);
	for (enum stack_end end = END_ROOT; end < END_COUNT; end++)
		if (window->ends[end])
			add_count(window, "end", stack_end_name(end), window->ends[end]);
	/* Zeros too: they show that nothing was lost, where absence would show nothing. */
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		add_count(window, "lost", loss_names[loss], window->losses[loss]);
}

void window_check_files(struct window *window)
{
	struct binary **binary = window->pinned.items; /* one for each open file, in order */
	vec_each(file, &window->files)
		if (file->fd >= 0 && binary_was_rewritten(*binary++))
			file->fd = -1;
}
