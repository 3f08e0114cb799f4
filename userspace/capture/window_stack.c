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

/*
 * Leaves vary far more than their callers, which take one look-up however many they are. Callers
 * not met before mostly share their root end with others, so every BLOCK frames of that is kept
 * too.
 */
static wick_id user_stack_of(struct window *window, const struct located_frames *user)
{
	enum {
		BLOCK = 8
	};
	if (!user->count)
		return root_of(window->profile, user->end);
	size_t blocks = howmany(user->count - 1, BLOCK), known = blocks;
	uint64_t keys[MAX_USER_FRAMES / BLOCK + 1];
	keys[0] = user->end;
	for (size_t block = 0, left = user->count - 1; left; block++) {
		size_t length = MIN(left, BLOCK);
		left -= length;
		keys[block + 1] =
			hash_word(keys[block], hash_bytes(user->frames + 1 + left,
							  length * sizeof(*user->frames)));
	}
	wick_id leaf = user_location(window->profile, user, 0), stack = 0;
	while (known && !(stack = (wick_id)map_get(&window->stacks, keys[known])))
		known--;
	if (!known)
		stack = root_of(window->profile, user->end);
	for (size_t i = user->count - known * BLOCK; known < blocks;) {
		for (size_t last = i - MIN(i - 1, BLOCK); i > last;)
			stack = wick_stack_push(window->profile, stack,
						user_location(window->profile, user, --i));
		stack = remember(window, keys[++known], stack);
	}
	return wick_stack_push(window->profile, stack, leaf);
}

/* The stack that a tracing program reads begins with that program and the kernel's way into it. */
static size_t count_tracer_frames(struct window *window, const struct raw_sample *raw)
{
	static const char *const prefixes[] = { "bpf_",		"__bpf_",      "___bpf_",
						"__traceiter_", "perf_trace_", "trace_call_bpf" };
	const struct wick_profile *profile = window->profile;
	size_t count = 0;
	for (bool is_tracer = true; is_tracer && count < raw->record->kernel_frames;
	     count += is_tracer) {
		wick_id id = kernel_location(window, raw->kernel_frames[count] - (count > 0));
		wick_id line = id > 0 ? profile->locations.items[id].line : 0;
		const char *name = profile_text(
			profile,
			profile->functions.items[profile->lines.items[line].function].name);
		is_tracer = false;
		for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
			is_tracer |= !strncmp(name, prefixes[i], strlen(prefixes[i]));
	}
	return count;
}

wick_id window_stack(struct window *window, const struct finished_sample *sample)
{
	const struct sample_record *record = sample->raw.record;
	struct located_frames user;
	user.process = sample->context.process;
	user.raw = sample->user.frames;
	user.count = sample->user.count;
	user.end = sample->user.end;
	int rc = locate_frames(window, &user);
	if (rc < 0)
		return rc;
	wick_id stack = user_stack_of(window, &user);
	size_t hidden = record->source ? count_tracer_frames(window, &sample->raw) : 0;
	for (size_t i = record->kernel_frames; i-- > hidden;)
		stack = wick_stack_push(
			window->profile, stack,
			kernel_location(window, sample->raw.kernel_frames[i] - (i > 0)));
	return stack;
}
