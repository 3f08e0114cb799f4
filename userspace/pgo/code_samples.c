#include "userspace/pgo/code_samples.h"

/* What a stack of the input is to the program. */
struct reduced {
	wick_id stack;	/* its last unbroken run of the program's frames; 0 until it is needed */
	wick_id last;	/* the node of the input that ends that run, or 0 */
	wick_id caller; /* the same for the frame before `last` in the run */
	bool has_left;	/* other code was running */
};

void code_samples_drop(struct code_samples *samples)
{
	wick_profile_free(samples->profile);
}

/* The value that grows with the work that code does, or -1. */
static int find_work(const struct wick_profile *profile)
{
	static const char *const names[] = { "cpu", "cycles", "instructions" };
	for (size_t type = 1; type < profile->types.count; type++)
		for (size_t i = 0; i < ARRAY_LEN(names); i++)
			if (!strcmp(profile_text(profile, profile->types.items[type].type),
				    names[i]))
				return (int)type;
	return -1;
}

static int start_profile(struct code_samples *samples, const struct wick_profile *model, int work)
{
	const struct wick_type_name types[] = {
		{ "samples", "count" },
		{ profile_text(model, model->types.items[work].type),
		  profile_text(model, model->types.items[work].unit) }
	};
	struct wick_profile *profile = samples->profile =
		wick_profile_new(types, ARRAY_LEN(types), &types[1], model->header.period);
	if (!profile)
		return -ENOMEM;
	wick_id mapping = wick_mapping_add(
		profile,
		&(struct wick_mapping){
			.file = wick_string(profile, samples->program->path),
			.build_id = wick_string(profile, samples->program->elf.build_id) });
	return MIN(mapping, 0);
}

/* Parents come before their children. An interpreter's frames are no calls of machine code. */
static void find_runs(const struct wick_profile *from, const bool *is_own, struct reduced *reduced)
{
	for (size_t id = 1; id < from->stacks.count; id++) {
		struct wick_node node = from->stacks.items[id];
		struct reduced parent = reduced[node.parent];
		if (is_own[from->locations.items[node.item].mapping]) {
			reduced[id] =
				(struct reduced){ .last = (wick_id)id,
						  .caller = parent.has_left ? 0 : parent.last };
		} else {
			reduced[id] = parent;
			reduced[id].has_left |=
				parent.last && !parent.has_left &&
				wick_location_kind(from, node.item) != WICK_FRAME_RUNTIME;
		}
	}
}

/* Copy the run that ends at `last`, as far as it has not been copied. */
static wick_id copy_run(struct wick_profile *into, const struct wick_profile *from,
			struct reduced *reduced, wick_id last, id_list *pending)
{
	for (; last && !reduced[last].stack; last = reduced[last].caller)
		if (vec_push(pending, last) < 0)
			return -ENOMEM;
	wick_id stack = reduced[last].stack;
	while (pending->count) {
		wick_id node = pending->items[--pending->count];
		uint64_t address = from->locations.items[from->stacks.items[node].item].address;
		stack = reduced[node].stack =
			wick_stack_push(into, stack, wick_location_add(into, 1, address, 0));
	}
	return stack;
}

static int take_samples(struct code_samples *samples, const struct wick_profile *from,
			const bool *is_own, int work)
{
	AUTO(heap) struct reduced *reduced = calloc(from->stacks.count, sizeof(*reduced));
	AUTO(vec) id_list pending = { 0 };
	int rc = !reduced ? -ENOMEM : samples->profile ? 0 : start_profile(samples, from, work);
	if (rc < 0)
		return rc;
	find_runs(from, is_own, reduced);
	for (size_t i = 0; rc == 0 && i < from->samples.count; i++) {
		struct reduced run = reduced[from->samples.items[i].stack];
		const int64_t values[] = { profile_values(from, i)[0],
					   profile_values(from, i)[work] };
		if (!run.last || (run.has_left && samples->wants_own_code) || values[0] <= 0 ||
		    values[1] <= 0)
			continue;
		samples->count = add_saturating(samples->count, values[0]);
		rc = wick_sample_add(samples->profile,
				     copy_run(samples->profile, from, reduced, run.last, &pending),
				     0, 0, values);
	}
	return rc;
}

int code_samples_add(struct wick_profile *from, void *context, struct wick_error *err)
{
	struct code_samples *samples = context;
	if (from->samples.count && !wick_fact_text(from, "version"))
		return error_set(err, -EBADMSG,
				 "only profiles that wick recorded hold the addresses of the file");
	AUTO(heap) bool *is_own = calloc(from->mappings.count, sizeof(*is_own));
	if (!is_own)
		return error_no_memory(err);
	bool has_any = false;
	for (size_t id = 1; id < from->mappings.count; id++)
		has_any |= is_own[id] = program_has_mapping(samples->program, from, (wick_id)id);
	int work = find_work(from);
	samples->saw_other_event |= work < 0;
	samples->saw_other_build |= program_has_other_build(samples->program, from);
	return has_any && work >= 0 ? profile_error(err, take_samples(samples, from, is_own, work))
				    : 0;
}

int code_samples_check(const struct code_samples *samples, struct wick_error *err)
{
	if (samples->count)
		return 0;
	if (samples->saw_other_event)
		return error_set(err, -ENODATA,
				 "this format needs samples of cpu-clock, cycles or instructions: "
				 "record without --data and --event");
	return program_not_sampled(samples->program, samples->saw_other_build, err);
}
