#include "userspace/capture/intake.h"

#include "base/clock.h"
#include "userspace/runtimes/trace/trace.h"

#define EXPIRE_EVERY_NS (5 * NS_PER_SECOND)

int intake_init(struct intake *intake, struct programs *programs, const struct budget *budget,
		const struct capture_config *config, struct wick_error *err)
{
	struct window_sources *sources = &intake->sources;
	processes_init(&sources->processes, budget->descriptors);
	sources->processes.keeps_data = config->event.data_source;
	kernel_names_init(&sources->kernel_names, programs);
	int rc = labeler_init(&sources->labeler, &config->labels, &sources->processes,
			      programs->targets, budget->labels, err);
	sources->byte_limit = budget->window;
	/* Two windows at twice this still leave some for the unwinder. */
	sources->file_limit = sources->processes.files.open_limit / 5;
	intake->budget = *budget;
	intake->runtimes = (struct runtimes){
		.processes = &sources->processes,
		.briefings = { programs->briefings_fd, programs->briefing_filter,
			       programs->receipts },
		.keeps_glue = config->keeps_runtime_glue,
		.byte_limit = budget->runtimes,
		.open_limit = budget->descriptors / 16,
	};
	sources->labeler.published = config->reads_traces ? traces_published : NULL;
	sources->labeler.published_context = &intake->runtimes;
	intake->unwinder = unwinder_new(&sources->processes, &programs->tables);
	return intake->unwinder ? rc : error_no_memory(err);
}

void intake_drop(struct intake *intake)
{
	sources_drop(&intake->further);
	runtimes_drop(&intake->runtimes);
	pending_notes_drop(&intake->pending_notes);
	unwinder_free(intake->unwinder);
	kernel_names_drop(&intake->sources.kernel_names);
	labeler_drop(&intake->sources.labeler);
	processes_drop(&intake->sources.processes);
}

void intake_begin(struct intake *intake, int64_t now_ns, int64_t unix_offset_ns)
{
	intake->sources.processes.files.now_ns = now_ns;
	intake->sources.processes.files.unix_offset_ns = unix_offset_ns;
	labeler_refresh(&intake->sources.labeler, now_ns);
}

/* Cut the stack where its addresses can no longer be trusted to name the code that ran. */
static void cut_stale_frames(const struct process *process, const struct sample_record *record,
			     struct user_frames *user)
{
	const struct address_space *space = process_space(process);
	/* BPF walked a record's own frames by spans that may since have been replaced. */
	size_t walked_by_bpf =
		record->generation && user->end != END_RING_FULL ? record->user_frames : 0;
	bool is_current =
		walked_by_bpf == user->count && space && space->serial <= record->generation;
	const struct mapping *mapping = NULL;
	for (size_t i = 0; !is_current && i < user->count; i++) {
		uint64_t marks = i < record->user_frames ? 0 : user->frames[i] & FRAME_MARKS;
		uint64_t frame = user->frames[i] & ~marks;
		if (marks & FRAME_NAMED ||
		    (mapping && frame >= mapping->start && frame < mapping->end))
			continue;
		if (!(mapping = address_space_find(space, frame))) {
			user->count = i;
			if (user->end != END_32_BIT && user->end != END_RING_FULL)
				user->end = END_NO_MAPPING;
		} else if (mapping->is_late && (int64_t)record->time_ns < mapping->mapped_ns) {
			*user = (struct user_frames){ user->frames, i, END_STALE_MAPPING };
		} else if (i < walked_by_bpf && mapping->serial > record->generation) {
			*user = (struct user_frames){ user->frames, i + 1, END_STALE_MAPPING };
		}
	}
	/* Late in exec the new program is mapped while the registers are still the old one's. */
	if (record->flags & SAMPLE_IN_EXEC && user->end >= END_FIRST_CUT && user->count <= 1)
		*user = (struct user_frames){ user->frames, 0, END_EXEC };
}

static enum stack_end step_hosted(void *context, struct foreign_step *step)
{
	struct finished_sample *sample = context;
	return hosted_step(sample->hosted, &sample->context, step);
}

static void copy_walked_frames(struct user_stack *stack, const struct raw_sample *raw)
{
	stack->count = raw->record->user_frames;
	stack->end = raw->record->end;
	memcpy(stack->frames, raw->user_frames, stack->count * sizeof(*stack->frames));
}

static void walk_cold_stack(struct intake *intake, struct finished_sample *sample)
{
	const struct foreign_code foreign = { step_hosted, sample };
	copy_walked_frames(&intake->stack, &sample->raw);
	unwinder_finish(intake->unwinder, sample->context.process, &sample->raw.cold->state,
			sample->raw.stack_pieces, &sample->context.notes,
			sample->hosted ? &foreign : NULL, &intake->stack);
}

static void finish_cold_stack(struct intake *intake, struct finished_sample *sample)
{
	const struct sample_record *record = sample->raw.record;
	struct process *process = sample->context.process;
	struct user_stack *stack = &intake->stack;
	if (record->flags & SAMPLE_FIRST_SIGHT)
		processes_secure_files(&intake->sources.processes, process);
	walk_cold_stack(intake, sample);
	bool is_new = runtimes_discover(&intake->runtimes, &sample->context, stack);
	/* It may be in the loader still, and gone by the next drain. */
	if (record->flags & SAMPLE_FIRST_SIGHT &&
	    (int64_t)record->time_ns - process->started_ns < YOUNG_PROCESS_NS)
		is_new |= runtimes_scan(&intake->runtimes, &sample->context);
	if (is_new) {
		sample->hosted = runtimes_prepare(&intake->runtimes, &sample->context);
		walk_cold_stack(intake, sample);
	}
	if (stack->end == END_UNREADABLE_STACK && record->flags & SAMPLE_COPY_CUT) {
		stack->end = END_STACK_TOO_LARGE;
		process->published.is_urgent = true;
	}
}

/* Most stacks need nothing, and are read where they lie in the ring. */
static void finish_stack(struct intake *intake, struct finished_sample *sample)
{
	const struct raw_sample *raw = &sample->raw;
	const struct sample_record *record = raw->record;
	struct user_stack *stack = &intake->stack;
	if (raw->cold) {
		sample->context.process->witness.mount_namespace = raw->cold->mount_namespace;
		sample->context.program_key = raw->cold->program_key;
	}
	if (!sample->context.process->published.is_inspected)
		runtimes_inherit(&intake->runtimes, &sample->context);
	sample->hosted = runtimes_prepare(&intake->runtimes, &sample->context);
	sample->user = (struct user_frames){ raw->user_frames, record->user_frames, record->end };
	if (raw->cold) {
		finish_cold_stack(intake, sample);
		sample->user = (struct user_frames){ stack->frames, stack->count, stack->end };
	}
	cut_stale_frames(sample->context.process, record, &sample->user);
	/* BPF knew the program, and the stack was cut short of the runtime's binary. */
	if (!sample->hosted && sample->user.end >= END_FIRST_CUT && sample->context.notes.size &&
	    runtimes_scan(&intake->runtimes, &sample->context))
		sample->hosted = runtimes_prepare(&intake->runtimes, &sample->context);
	if (!sample->hosted)
		return;
	if (!raw->cold)
		copy_walked_frames(stack, raw);
	stack->count = sample->user.count;
	stack->end = sample->user.end;
	hosted_mix(sample->hosted, &sample->context, stack);
	runtime_settle_glue(stack, intake->runtimes.keeps_glue);
	sample->user = (struct user_frames){ stack->frames, stack->count, stack->end };
}

void intake_sample(struct intake *intake, struct window *window, const struct sample_record *record)
{
	struct labeler *labeler = &intake->sources.labeler;
	if (record->flags & SAMPLE_CGROUP_NOTE) {
		labeler_note_cgroup(labeler, record);
		return;
	}
	if (record->flags & SAMPLE_NOTES) {
		pending_notes_add(&intake->pending_notes, record);
		return;
	}
	struct source *source = intake->further.by_id[record->source];
	if (record->flags & SAMPLE_MESSAGE) {
		source->ops->hear(source, window, record);
		return;
	}
	if (source && source->ops->wants && !source->ops->wants(source, window, record))
		return;
	struct processes *processes = &intake->sources.processes;
	struct process *process = processes_of_sample(processes, record);
	struct finished_sample sample = {
		.raw = raw_sample_of(record),
		.context = { record, .processes = processes, process, &window->sink },
	};
	bool has_notes = pending_notes_take(&intake->pending_notes, record, &sample.context.notes);
	if (process && labeler->published && record->space_key)
		traces_follow(&intake->runtimes, &sample.context);
	if (process && !labeler_admits(labeler, process, record))
		return;
	if (!process || !has_notes || !window_has_room(window)) {
		window->losses[LOSS_MEMORY_LIMIT]++;
		if (source && source->ops->miss)
			source->ops->miss(source, record);
		return;
	}
	if (record->generation)
		unwinder_note_hot(intake->unwinder, process);
	if (source && source->ops->read_stack)
		source->ops->read_stack(source, &sample.raw);
	finish_stack(intake, &sample);
	if (source)
		source->ops->take(source, window, &sample);
	else
		window_add(window, &sample);
}

void intake_end(struct intake *intake)
{
	struct processes *processes = &intake->sources.processes;
	unwinder_publish(intake->unwinder);
	runtimes_expire(&intake->runtimes);
	if (processes->files.now_ns - intake->expired_ns < EXPIRE_EVERY_NS &&
	    processes_bytes(processes) <= intake->budget.processes)
		return;
	intake->expired_ns = processes->files.now_ns;
	processes_expire(processes, intake->budget.processes / 4 * 3);
	unwinder_expire(intake->unwinder, intake->budget.rules);
}
