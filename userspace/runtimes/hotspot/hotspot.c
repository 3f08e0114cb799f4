/** @file The HotSpot module: find the JVM, and keep its code cache on the cold path. */
#include "userspace/runtimes/hotspot/blobs.h"

#define UNKNOWN_VERSION "unknown HotSpot version"

enum {
	OLDEST_VERSION = 11,
	/* The first look may come while the JVM's library is still being relocated. */
	MAX_FAILED_LAYOUTS = 4,
	MAX_LAUNCHERS = 8,
};

struct jvm_library {
	struct jvm_tables tables;
	uint64_t launchers[MAX_LAUNCHERS]; /* keys of programs that have loaded it */
	size_t launcher_count;
};

static struct jvm *jvm_of(struct attachment *attachment)
{
	return CONTAINER_OF(attachment, struct jvm, attachment);
}

static void *recognise(const struct elf_exports *exports, struct briefings *briefings)
{
	struct jvm_library found = { 0 }, *library;
	if (!jvm_tables_find(exports, &found.tables) || !(library = malloc(sizeof(*library))))
		return NULL;
	*library = found;
	return library;
}

static void forget(void *known, struct briefings *briefings)
{
	struct jvm_library *library = known;
	for (size_t i = 0; i < MAX_LAUNCHERS; i++)
		briefings_remove(briefings, library->launchers[i], RUNTIME_HOTSPOT);
	free(library);
}

/* So that BPF wakes the agent for the program's next run too. */
static void brief_launcher(struct attachment *attachment, uint64_t key)
{
	struct jvm_library *library = attachment->known;
	for (size_t i = 0; i < MAX_LAUNCHERS; i++)
		if (library->launchers[i] == key)
			return;
	uint64_t *oldest = &library->launchers[library->launcher_count++ % MAX_LAUNCHERS];
	briefings_remove(attachment->briefings, EXCHANGE(*oldest, key), RUNTIME_HOTSPOT);
	briefings_put(attachment->briefings, key, RUNTIME_HOTSPOT, "", 0);
}

/* For each process, because one that lies about its tables must not mislead about another. */
static bool learn_layout(struct jvm *jvm)
{
	struct attachment *attachment = &jvm->attachment;
	if (jvm->has_layout || jvm->failed_layouts == MAX_FAILED_LAYOUTS)
		return jvm->has_layout;
	const struct jvm_library *library = attachment->known;
	int rc = jvm_layout_read(attachment->memory, &library->tables, attachment->bias,
				 &jvm->layout);
	jvm->failed_layouts += rc == -ENOTSUP;
	attachment->problem = rc == -ENOTSUP ? UNKNOWN_VERSION : NULL;
	return jvm->has_layout = rc == 0;
}

/* The call stub is the first code that a JVM generates. */
static void learn_code_cache(struct jvm *jvm)
{
	uint64_t call_stub_return = jvm_fetch(jvm, 0, STATIC_CALL_STUB_RETURN);
	if (!call_stub_return)
		return;
	jvm->major_version = jvm_fetch(jvm, 0, STATIC_MAJOR_VERSION);
	if (jvm->major_version >= OLDEST_VERSION && jvm_read_heaps(jvm) &&
	    jvm_heap_of(jvm, call_stub_return))
		jvm->call_stub_return = call_stub_return;
	else if (!jvm_is_gone(jvm))
		jvm->attachment.problem = UNKNOWN_VERSION;
}

/* The walk that found the JVM may have marked some of its code as sampled. */
static void withhold_code_cache(struct jvm *jvm, struct process *process)
{
	struct address_space *space = process_space(process);
	if (!space)
		return;
	vec_each(mapping, &space->mappings)
		mapping->stays_cold |=
			jvm_heap_of(jvm, mapping->start) || jvm_heap_of(jvm, mapping->end - 1);
	process->published.space_serial = 0;
}

static void prepare(struct attachment *attachment, struct runtime_sample *sample)
{
	struct jvm *jvm = jvm_of(attachment);
	int64_t now_ns = sample->processes->files.now_ns;
	int64_t last_ns = EXCHANGE(jvm->drain_ns, now_ns);
	jvm->java_return = 0;
	if (last_ns == now_ns)
		return;
	if (sample->program_key)
		brief_launcher(attachment, sample->program_key);
	struct hotspot_briefing briefed = jvm->code_cache;
	if (!jvm->call_stub_return && learn_layout(jvm)) {
		learn_code_cache(jvm);
		if (jvm->call_stub_return)
			withhold_code_cache(jvm, sample->process);
	}
	if (jvm->call_stub_return)
		jvm_watch_counters(jvm);
	jvm->code_cache.unloads = jvm->unloads.address;
	if (!last_ns || memcmp(&briefed, &jvm->code_cache, sizeof(briefed)) != 0)
		runtime_brief(attachment, RUNTIME_HOTSPOT, &jvm->code_cache);
}

static enum stack_end step(struct attachment *attachment, struct runtime_sample *sample,
			   struct foreign_step *frame)
{
	struct jvm *jvm = jvm_of(attachment);
	if (jvm->call_stub_return && jvm_heap_of(jvm, unwind_address(frame->state))) {
		frame->mapping->stays_cold = true;
		return jvm_step(jvm, sample, frame);
	}
	/* Following the frame pointer would pass over compiled methods without a trace. */
	if (jvm->call_stub_return || frame->mapping->file || !jvm_is_gone(jvm))
		return END_COLD;
	frame->stack->frames[frame->stack->count++] = unwind_address(frame->state);
	return END_FILE_GONE;
}

static void mix(struct attachment *attachment, struct runtime_sample *sample,
		struct user_stack *stack)
{
	if (sample->record->end == END_COLD) /* no other has Java frames */
		runtime_mark_glue(attachment, sample, stack);
}

static size_t bytes(const struct attachment *attachment)
{
	return jvm_cache_bytes(CONTAINER_OF(attachment, const struct jvm, attachment));
}

static void empty(struct attachment *attachment)
{
	jvm_empty_caches(jvm_of(attachment));
}

const struct runtime_ops hotspot_runtime = {
	.size = sizeof(struct jvm),
	.recognise = recognise,
	.forget = forget,
	.prepare = prepare,
	.step = step,
	.mix = mix,
	.bytes = bytes,
	.empty = empty,
};
