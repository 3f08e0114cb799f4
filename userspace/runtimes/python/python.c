#include "userspace/runtimes/python/python.h"

enum {
	MAX_PAGES_PER_DRAIN = 8,
	/* An activation of the loop takes two to ten native frames. */
	DEEP_LOOPS = 16,
	DEEP_LOOPS_WITH_GLUE = 150,
};

struct python_shared {
	struct python_codes codes;
};

struct python_process {
	struct attachment attachment;
	bool is_briefed;
	uint32_t pages_asked; /* in the drain at `asked_ns` */
	int64_t asked_ns;
};

static void *recognise(const struct elf_exports *exports, struct briefings *briefings)
{
	struct python_build build, *known = NULL;
	if (python_build_read(exports, &build) && (known = malloc(sizeof(*known))))
		*known = build;
	return known;
}

/* Say how to get from the end of the program's code, which the kernel knows, to the interpreter. */
static bool anchor_in_program(const struct attachment *attachment, struct runtime_sample *sample,
			      struct python_briefing *briefing)
{
	struct mapping *program = process_program(sample->process);
	int fd = program ? files_open(&sample->processes->files, program, &sample->process->witness)
			 : -1;
	if (fd < 0)
		return false;
	const struct elf_layout *elf = &program->binary->elf;
	struct elf_extent code = elf_code_extent(elf);
	uint64_t code_end = code.vaddr + code.size;
	if (program->binary->id == attachment->binary_id) {
		briefing->place = PYTHON_IN_PROGRAM;
		briefing->anchor = -code_end;
		return true;
	}
	uint64_t debug_slot = elf_exports_of(fd, elf).debug_slot;
	briefing->place = PYTHON_IN_LIBRARY;
	briefing->anchor = debug_slot - code_end;
	return debug_slot;
}

/* So that BPF walks the program's later processes from their first sample on. */
static void brief_program(struct attachment *attachment, struct runtime_sample *sample,
			  struct python_briefing briefing)
{
	if (sample->program_key && anchor_in_program(attachment, sample, &briefing))
		briefings_put_program(attachment->briefings, sample->program_key, RUNTIME_PYTHON,
				      &briefing, sizeof(briefing));
}

/* NULL unless BPF walked this very interpreter. */
static const struct python_end_note *end_of(const struct attachment *attachment,
					    const struct runtime_sample *sample)
{
	const struct python_build *build = attachment->known;
	const struct python_end_note *end = notes_find(&sample->notes, NOTE_PYTHON_END);
	return end && !*build->problem &&
			       end->assumed == python_assumption(&build->briefing, attachment->bias)
		       ? end
		       : NULL;
}

static void prepare(struct attachment *attachment, struct runtime_sample *sample)
{
	struct python_process *process =
		CONTAINER_OF(attachment, struct python_process, attachment);
	const struct python_build *build = attachment->known;
	if (*build->problem) {
		attachment->problem = build->problem;
		return;
	}
	if (process->is_briefed)
		return;
	struct python_briefing briefing = build->briefing;
	briefing.anchor = attachment->bias;
	briefing.deep_loops = attachment->keeps_glue ? DEEP_LOOPS_WITH_GLUE : DEEP_LOOPS;
	process->is_briefed = runtime_brief(attachment, RUNTIME_PYTHON, &briefing);
	bool was_walked = end_of(attachment, sample);
	attachment->problem = process->is_briefed || was_walked ? NULL : TOO_MANY_BRIEFINGS;
	if (!was_walked)
		brief_program(attachment, sample, briefing);
}

/* No frame needs this, but a stack that is about to be cut can do without its glue. */
static enum stack_end step(struct attachment *attachment, struct runtime_sample *sample,
			   struct foreign_step *step)
{
	struct user_stack *stack = step->stack;
	const struct python_build *build = attachment->known;
	if (stack->count < MAX_USER_FRAMES - 1 || !end_of(attachment, sample))
		return END_COLD;
	struct glue_filter filter = { .bias = attachment->bias, .code = build->briefing.code };
	for (size_t i = 0; i < stack->count; i++)
		filter.loops += is_in_loop(&filter.code, stack->frames[i] - filter.bias);
	size_t kept = 0;
	for (size_t i = 0; i < stack->count; i++)
		if (!glue_filter_drops(&filter, stack->frames[i]) ||
		    i < sample->record->user_frames)
			stack->frames[kept++] = stack->frames[i];
	stack->count = kept;
	return END_COLD;
}

/* BPF cannot wait for a page, and the interpreter itself may never touch a name's. */
static void page_in(struct attachment *attachment, struct runtime_sample *sample, uint64_t address)
{
	struct python_process *process =
		CONTAINER_OF(attachment, struct python_process, attachment);
	int64_t now_ns = sample->processes->files.now_ns;
	uint8_t bytes[PYTHON_PIECE_SIZE];
	if (EXCHANGE(process->asked_ns, now_ns) != now_ns)
		process->pages_asked = 0;
	if (address && process->pages_asked++ < MAX_PAGES_PER_DRAIN)
		target_read_some(attachment->memory, address, bytes, sizeof(bytes));
}

static void mix(struct attachment *attachment, struct runtime_sample *sample,
		struct user_stack *stack)
{
	struct python_shared *shared = attachment->shared;
	const struct python_end_note *end = end_of(attachment, sample);
	if (!end)
		return;
	python_codes_take(&shared->codes, &sample->notes, attachment->briefings);
	page_in(attachment, sample, end->missed);
	runtime_mark_glue(attachment, sample, stack);
	python_interleave(attachment, &shared->codes, end, sample, stack);
}

static size_t trim_shared(void *shared, size_t byte_limit, struct briefings *briefings)
{
	return python_codes_trim(&((struct python_shared *)shared)->codes, byte_limit, briefings);
}

static void drop_shared(void *shared)
{
	python_codes_drop(&((struct python_shared *)shared)->codes);
}

const struct runtime_ops python_runtime = {
	.size = sizeof(struct python_process),
	.recognise = recognise,
	.prepare = prepare,
	.step = step,
	.mix = mix,
	.shared_size = sizeof(struct python_shared),
	.trim_shared = trim_shared,
	.drop_shared = drop_shared,
};
