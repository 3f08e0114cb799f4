/* What `record --data` adds to a sample. Variables get their names when frames do. */
#include "abi/data.h"
#include "userspace/capture/window.h"
#include "userspace/process/data_place.h"
#include "userspace/profile/model.h"

/* A precise event's interrupt comes some instructions late: the leaf moves back to the access. */
static wick_id move_leaf(struct window *window, const struct finished_sample *sample, wick_id stack,
			 uint64_t pc)
{
	struct process *process = sample->context.process;
	if (stack <= 0 || sample->raw.record->kernel_frames || !sample->user.count ||
	    sample->user.frames[0] == pc || sample->hosted)
		return stack;
	struct mapping *code = address_space_find(process->space, pc);
	wick_id mapping = code ? window_mapping(window, process, code) : 0;
	if (mapping <= 0)
		return mapping ?: stack;
	struct wick_profile *profile = window->profile;
	wick_id callers = profile->stacks.items[stack].parent;
	return wick_stack_push(profile, callers,
			       wick_location_add(profile, mapping, mapping_elf_vaddr(code, pc), 0));
}

static wick_id add_touch(struct window *window, struct process *process, struct data_place found,
			 wick_id labels)
{
	struct wick_profile *profile = window->profile;
	struct data_touch touch = { found.vaddr, profile->samples.count,
				    window_mapping(window, process, found.code) };
	/* With room made for it, the sample cannot fail to get that position. */
	if (touch.mapping < 0 || vec_reserve(&profile->samples, 1) < 0 ||
	    vec_reserve(&profile->values, profile->types.count) < 0)
		return -ENOMEM;
	return vec_push(&window->data_touches, touch) ?: labels;
}

struct place window_data(struct window *window, const struct finished_sample *sample,
			 struct place place)
{
	static const char *const kinds[] = {
		[PLACE_OTHER] = "other", [PLACE_HEAP] = "heap", [PLACE_STACK] = "stack"
	};
	struct window_sources *sources = window->sources;
	struct process *process = sample->context.process;
	const struct data_note *note = notes_find(&sample->context.notes, NOTE_DATA);
	if (!note)
		return place;
	struct data_place found = { PLACE_OTHER, .is_unread = true };
	if (process_space(process)) {
		found = data_place_find(&sources->processes.files, process, note->address,
					sample->user.count ? note->sp : 0);
		place.stack = move_leaf(window, sample, place.stack, note->pc);
	}
	/* Before a command's first exec, the faults are those of wick's own launcher. */
	sources->has_seen_start |= process->started_ns != 0;
	if (found.is_unread && sources->has_seen_start)
		wick_fact_add(window->profile, DATA_FACT_UNPLACED, 1);
	if (place.stack >= 0 && place.labels >= 0)
		place.labels = found.kind == PLACE_IMAGE
				       ? add_touch(window, process, found, place.labels)
				       : data_labels_of_kind(window->profile, place.labels,
							     kinds[found.kind]);
	return place;
}
