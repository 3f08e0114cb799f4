#include <fcntl.h>
#include <inttypes.h>

#include "base/text.h"
#include "userspace/capture/window.h"
#include "userspace/profile/model.h"

const char *stack_end_name(enum stack_end end)
{
	static const char *const names[END_COUNT] = {
		[END_ROOT] = "root",
		[END_KERNEL] = "kernel",
		[END_EXEC] = "exec",
		[END_EXIT] = "exit",
		[END_TOO_DEEP] = "too deep",
		[END_STACK_TOO_LARGE] = "stack too large",
		[END_UNREADABLE_STACK] = "unreadable stack",
		[END_NO_UNWIND_INFO] = "no unwind info",
		[END_BAD_FRAME] = "bad frame",
		[END_NO_MAPPING] = "no mapping",
		[END_FILE_GONE] = "file gone",
		[END_STALE_MAPPING] = "stale mapping",
		[END_RING_FULL] = "ring full",
		[END_TOO_COSTLY] = "too costly",
		[END_32_BIT] = "32-bit",
		[END_OTHER_PID_NAMESPACE] = "other pid namespace",
	};
	return names[end];
}

static wick_id add_elf_mapping(struct window *window, struct process *process,
			       struct mapping *mapping)
{
	/* pprof's two programs agree on addresses only if both ends are rounded down this way. */
	struct wick_profile *profile = window->profile;
	const struct elf_extent *extent = &mapping->segment->extent;
	uint64_t slack = MIN(extent->vaddr % mapping->segment->align, extent->offset);
	wick_id path = wick_string(profile, mapping->file->path);
	wick_id id = wick_mapping_add(
		profile, &(struct wick_mapping){
				 .start = extent->vaddr - slack,
				 .limit = roundup(extent->vaddr + extent->size, CODE_PAGE_SIZE),
				 .offset = extent->offset - slack,
				 .file = path,
				 .build_id = wick_string(profile, mapping->binary->elf.build_id),
			 });
	if (id < 0 || vec_reserve(&window->files, 1) < 0 || vec_reserve(&window->pinned, 1) < 0)
		return -ENOMEM;

	struct mapped_file *file = &window->files.items[window->files.count++];
	*file = (struct mapped_file){ id, -1, AT_FDCWD, wick_text(profile, path) };
	if (window->pinned.count < 2 * window->sources->file_limit &&
	    files_open(&window->sources->processes.files, mapping, &process->witness) >= 0) {
		struct binary *binary = window->pinned.items[window->pinned.count++] =
			mapping->binary;
		binary_pin(binary);
		file->fd = binary->fd;
		file->root_fd = binary->root ? binary->root->fd : AT_FDCWD;
	}
	return id;
}

wick_id window_mapping(struct window *window, struct process *process, struct mapping *mapping)
{
	if (mapping->window_serial == window->serial)
		return mapping->window_id;
	if (!mapping->binary)
		files_open(&window->sources->processes.files, mapping, &process->witness);
	if (!mapping->segment)
		return 0;
	uint64_t key = hash_word(hash_word(mapping->file->hash, mapping->binary->id),
				 mapping->segment->extent.vaddr);
	wick_id id = (wick_id)map_get(&window->mappings, key);
	if (!id && ((id = add_elf_mapping(window, process, mapping)) < 0 ||
		    map_put(&window->mappings, key, id) < 0))
		return -ENOMEM;
	mapping->window_serial = window->serial;
	return mapping->window_id = id;
}

static wick_id add_kernel_line(struct wick_profile *profile, const struct kernel_name *name)
{
	wick_id text = wick_string_n(profile, name->function, name->length);
	const struct wick_function function = { .name = text,
						.system_name = text,
						.file = wick_string(profile, name->module) };
	return wick_line_add(
		profile, &(struct wick_line){ .function = wick_function_add(profile, &function) });
}

/* Code that is in no ELF file, or in one that is gone, is named by its offset. */
static wick_id opaque_location(struct wick_profile *profile, const struct mapping *mapping,
			       uint64_t offset)
{
	const char *path = mapping->file ? mapping->file->path : "[anon]";
	char name[320];
	snprintf(name, sizeof(name), "%.255s+0x%" PRIx64, text_base_name(path), offset);
	wick_id id = wick_mapping_add(profile,
				      &(struct wick_mapping){ .file = wick_string(profile, path),
							      .flags = WICK_HAS_FUNCTIONS });
	return wick_location_named(profile, id, name);
}

static wick_id kernel_location(struct window *window, uint64_t address)
{
	uint64_t generation = window->sources->kernel_names.generation;
	if (EXCHANGE(window->kernel_generation, generation) != generation)
		map_drop(&window->kernel_locations);
	wick_id id = (wick_id)map_get(&window->kernel_locations, address);
	if (id)
		return id;
	struct wick_profile *profile = window->profile;
	struct kernel_name name;
	kernel_names_find(&window->sources->kernel_names, address, &name);
	id = wick_location_add(profile, wick_mapping_kernel(profile), 0,
			       add_kernel_line(profile, &name));
	return id < 0 || map_put(&window->kernel_locations, address, id) == 0 ? id : -ENOMEM;
}

/* A user frame in terms that are the same in every process that runs the same code. */
struct frame {
	uint64_t code; /* the profile's mapping id; for other code, OPAQUE_CODE and its file's hash
			*/
	uint64_t address; /* ELF virtual, or the offset that names it */
};
#define OPAQUE_CODE (1ULL << 63)
/* A frame that a runtime has named; its address is its location. */
#define NAMED_CODE 0

struct located_frames {
	struct process *process;
	const uint64_t *raw;
	size_t count;
	enum stack_end end;
	struct frame frames[MAX_USER_FRAMES];
};

static int locate_frames(struct window *window, struct located_frames *user)
{
	for (size_t i = 0; i < user->count;) {
		if (user->raw[i] & FRAME_NAMED) {
			user->frames[i] = (struct frame){ NAMED_CODE, user->raw[i] & ~FRAME_NAMED };
			i++;
			continue;
		}
		struct mapping *mapping =
			address_space_find(process_space(user->process), user->raw[i]);
		if (!mapping)
			return -EINVAL;
		wick_id id = window_mapping(window, user->process, mapping);
		if (id < 0)
			return id;
		uint64_t code =
			id ? (uint64_t)id : OPAQUE_CODE | (mapping->file ? mapping->file->hash : 0);
		uint64_t start = id		 ? mapping_elf_vaddr(mapping, mapping->start)
				 : mapping->file ? mapping->offset
						 : 0;
		for (; i < user->count &&
		       user->raw[i] - mapping->start < mapping->end - mapping->start;
		     i++)
			user->frames[i] =
				(struct frame){ code, user->raw[i] - mapping->start + start };
	}
	return 0;
}

static wick_id user_location(struct wick_profile *profile, const struct located_frames *user,
			     size_t i)
{
	const struct frame *frame = &user->frames[i];
	if (frame->code == NAMED_CODE)
		return (wick_id)frame->address;
	if (frame->code & OPAQUE_CODE)
		return opaque_location(profile,
				       address_space_find(user->process->space, user->raw[i]),
				       frame->address);
	return wick_location_add(profile, (wick_id)frame->code, frame->address, 0);
}

static wick_id root_of(struct wick_profile *profile, enum stack_end end)
{
	if (end == END_ROOT || end == END_KERNEL)
		return 0;
	char name[48];
	snprintf(name, sizeof(name), end >= END_FIRST_CUT ? "[truncated: %s]" : "[%s]",
		 stack_end_name(end));
	return wick_stack_push(profile, 0, wick_location_named(profile, 0, name));
}

static wick_id remember(struct window *window, uint64_t key, wick_id stack)
{
	return stack <= 0 || map_put(&window->stacks, key, stack) == 0 ? stack : -ENOMEM;
}

static void prefetch_location(const struct wick_profile *profile, const struct frame *frame)
{
	table_prefetch(&profile->locations,
		       &(struct wick_location){ frame->address, (wick_id)frame->code });
}

/* Push frames `from` - 1 down to `to`. Their locations are far apart, so fetch them together. */
static wick_id push_frames(struct wick_profile *profile, const struct located_frames *user,
			   wick_id stack, size_t from, size_t to)
{
	for (const struct frame *frame = user->frames + to; frame < user->frames + from; frame++)
		prefetch_location(profile, frame);
	while (from > to)
		stack = tree_append(&profile->stacks, stack, user_location(profile, user, --from));
	return stack;
}

/*
 * A stack that has been seen takes one look-up however long it is. A new one mostly differs in its
 * leaf alone, or else shares its root end with others, so every BLOCK frames of that is kept too.
 */
static wick_id user_stack_of(struct window *window, const struct located_frames *user)
{
	enum {
		BLOCK = 8
	};
	if (!user->count)
		return root_of(window->profile, user->end);
	prefetch_location(window->profile, user->frames);
	size_t steps = howmany(user->count - 1, BLOCK) + 1, known = steps;
	uint64_t keys[MAX_USER_FRAMES / BLOCK + 2];
	uint16_t left[ARRAY_LEN(keys)]; /* frames towards the leaf that a key leaves out */
	keys[0] = user->end;
	left[0] = user->count;
	for (size_t step = 1; step <= steps; step++) {
		left[step] = step == steps ? 0 : MAX(left[step - 1] - BLOCK, 1);
		keys[step] = hash_word(keys[step - 1], hash_bytes(user->frames + left[step],
								  (left[step - 1] - left[step]) *
									  sizeof(struct frame)));
	}
	map_prefetch(&window->stacks, keys[steps - 1]);
	wick_id stack = 0;
	while (known && !(stack = (wick_id)map_get(&window->stacks, keys[known])))
		known--;
	if (!known)
		stack = root_of(window->profile, user->end);
	for (; known < steps; known++)
		stack = remember(
			window, keys[known + 1],
			push_frames(window->profile, user, stack, left[known], left[known + 1]));
	return stack;
}

/* The stack that a tracing program reads begins with that program and the kernel's way into it. */
static bool is_tracer(const struct wick_profile *profile, wick_id location)
{
	static const char *const prefixes[] = { "bpf_", "__bpf_", "___bpf_", "__traceiter_" };
	wick_id line = location > 0 ? profile->locations.items[location].line : 0;
	wick_id name = profile->functions.items[profile->lines.items[line].function].name;
	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (text_starts_with(profile_text(profile, name), prefixes[i]))
			return true;
	return false;
}

static wick_id push_kernel_frames(struct window *window, wick_id stack,
				  const struct raw_sample *raw)
{
	size_t count = raw->record->kernel_frames;
	if (!count || stack < 0)
		return stack;
	wick_id locations[UINT8_MAX];
	for (size_t i = 0; i < count; i++)
		locations[i] = kernel_location(window, raw->kernel_frames[i] - (i > 0));
	size_t leaf = 0;
	while (raw->record->source && leaf + 1 < count &&
	       is_tracer(window->profile, locations[leaf]))
		leaf++;
	uint64_t key = hash_word(~(uint64_t)stack,
				 hash_bytes(locations + leaf, (count - leaf) * sizeof(*locations)));
	wick_id known = (wick_id)map_get(&window->stacks, key);
	if (known)
		return known;
	while (count-- > leaf)
		stack = tree_append(&window->profile->stacks, stack, locations[count]);
	return remember(window, key, stack);
}

wick_id window_stack(struct window *window, const struct finished_sample *sample)
{
	struct located_frames user;
	user.process = sample->context.process;
	user.raw = sample->user.frames;
	user.count = sample->user.count;
	user.end = sample->user.end;
	return locate_frames(window, &user)
		       ?: push_kernel_frames(window, user_stack_of(window, &user), &sample->raw);
}
