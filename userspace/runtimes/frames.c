#include "userspace/runtimes/runtime.h"

uint64_t runtime_frame_add(struct frame_sink *sink, uint64_t key, const char *language,
			   const struct source_frame *calls, size_t count)
{
	struct wick_profile *profile = sink->profile;
	wick_id line = 0;
	while (count--) {
		wick_id name = wick_string(profile, calls[count].function);
		const struct wick_function function = { name, name,
							wick_string(profile, calls[count].file),
							calls[count].start_line };
		line = wick_line_add(profile,
				     &(struct wick_line){ wick_function_add(profile, &function),
							  calls[count].line, .caller = line });
	}
	wick_id location =
		wick_location_add(profile, wick_mapping_runtime(profile, language), 0, line);
	if (location < 0)
		return 0;
	(void)map_put(&sink->frames, key, FRAME_NAMED | location);
	return FRAME_NAMED | location;
}

void runtime_mark_glue(const struct attachment *attachment, const struct runtime_sample *sample,
		       struct user_stack *stack)
{
	const struct mapping *mapping = NULL;
	for (uint64_t *frame = stack->frames; frame < stack->frames + stack->count; frame++) {
		if (*frame & FRAME_MARKS)
			continue;
		if (!mapping || *frame < mapping->start || *frame >= mapping->end)
			mapping = address_space_find(process_space(sample->process), *frame);
		if (mapping && mapping->binary && mapping->binary->id == attachment->binary_id)
			*frame |= FRAME_GLUE;
	}
}

static bool is_managed(uint64_t frame)
{
	return (frame & FRAME_MARKS) == FRAME_NAMED;
}

void runtime_settle_glue(struct user_stack *stack, bool keeps)
{
	size_t first = 0, end = keeps ? 0 : stack->count, kept = 0;
	while (first < end && !is_managed(stack->frames[first]))
		first++;
	while (end > first && !is_managed(stack->frames[end - 1]))
		end--;
	for (size_t i = 0; i < stack->count; i++)
		if (!(stack->frames[i] & FRAME_GLUE) || i < first || i >= end)
			stack->frames[kept++] = stack->frames[i] & ~FRAME_GLUE;
	stack->count = kept;
}
