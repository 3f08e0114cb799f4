#include "userspace/runtimes/trace/trace.h"

#include "base/clock.h"
#include "userspace/runtimes/trace/span_labels.h"
#include "userspace/runtimes/trace/tls.h"

#define VARIABLE "otel_thread_ctx_v1"
#define LONGEST_PAUSE_NS (30 * NS_PER_SECOND)

enum {
	MAX_SEARCHED_FILES = 1024,
	MAX_ACCESSES = 2 * MAX_TRACE_VARIABLES, /* several may lead to one variable */
};

struct traced {
	struct attachment attachment;
	struct process_context context;
	int64_t met_ns, followed_ns, search_due_ns;
	uint64_t searched_serial; /* of the address space that `accesses` came from */
	struct loaded_access {
		struct tls_access access;
		uint64_t bias;
	} accesses[MAX_ACCESSES];
	size_t access_count;
	bool is_glibc;
	struct trace_briefing briefed;
};

static void add_access(struct traced *traced, const struct mapping *mapping,
		       struct tls_access access)
{
	if (access.model && traced->access_count < MAX_ACCESSES)
		traced->accesses[traced->access_count++] = (struct loaded_access){
			access, mapping->start - mapping_elf_vaddr(mapping, mapping->start)
		};
}

/* @return whether the file defines the variable. With `in_any`, it need not to be searched. */
static bool search_file(struct traced *traced, struct runtime_sample *sample,
			struct mapping *mapping, bool in_any)
{
	int fd = files_open(&sample->processes->files, mapping, &sample->process->witness);
	if (fd < 0 || !mapping->segment)
		return false;
	const struct elf_layout *elf = &mapping->binary->elf;
	struct elf_exports exports = elf_exports_of(fd, elf);
	struct elf_export own = elf_export_find(&exports, VARIABLE);
	traced->is_glibc = traced->is_glibc || elf_export_find(&exports, "_rtld_global").index;
	if (own.index && (exports.debug_slot || mapping == process_program(sample->process)))
		add_access(traced, mapping, tls_access_of_program(elf, own));
	else if (own.index || in_any)
		add_access(traced, mapping, tls_access_find(&exports, VARIABLE, own));
	return own.index;
}

/* A library may define the variable and leave all use of it to others, which takes a second pass.
 */
static void search_files(struct traced *traced, struct runtime_sample *sample)
{
	struct address_space *space = process_space(sample->process);
	if (!space || EXCHANGE(traced->searched_serial, space->serial) == space->serial)
		return;
	traced->access_count = 0;
	bool is_defined = false;
	for (int pass = 0; pass < 1 + is_defined && !traced->access_count; pass++) {
		size_t opened = 0;
		vec_each(mapping, &space->mappings)
			if (mapping->file && opened++ < MAX_SEARCHED_FILES)
				is_defined |= search_file(traced, sample, mapping, pass);
	}
}

static void add_place(struct trace_briefing *briefing, struct tls_place place)
{
	for (size_t i = 0; i < briefing->count; i++)
		if (!memcmp(&briefing->places[i], &place, sizeof(place)))
			return;
	if (briefing->count < MAX_TRACE_VARIABLES)
		briefing->places[briefing->count++] = place;
}

/* At every drain, since a library may be relocated late, or be unloaded without a record. */
static void brief(struct traced *traced)
{
	struct attachment *attachment = &traced->attachment;
	struct trace_briefing briefing = {
		.vector_offset = (int16_t)(traced->is_glibc ? tls_abi.glibc_vector_offset
							    : tls_abi.musl_vector_offset),
		.is_glibc = traced->is_glibc,
	};
	if (traced->context.schema == SCHEMA_TLS && traced->context.address) {
		if (traced->context.static_offset)
			add_place(&briefing, (struct tls_place){ traced->context.static_offset });
		for (size_t i = 0; i < traced->access_count; i++) {
			struct tls_place place;
			if (tls_access_resolve(&traced->accesses[i].access, attachment->memory,
					       traced->accesses[i].bias, traced->is_glibc, &place))
				add_place(&briefing, place);
		}
	}
	if (!briefing.count) {
		briefings_remove(attachment->briefings, attachment->space_key, RUNTIME_TRACE);
		traced->briefed.count = 0;
	} else if (memcmp(&briefing, &traced->briefed, sizeof(briefing)) != 0 &&
		   runtime_brief(attachment, RUNTIME_TRACE, &briefing)) {
		traced->briefed = briefing;
	}
}

static const char *problem_of(const struct traced *traced)
{
	if (traced->context.schema == SCHEMA_UNKNOWN)
		return "unknown schema of thread context";
	bool is_hidden = traced->context.schema == SCHEMA_TLS && !traced->access_count &&
			 !traced->context.static_offset && !traced->attachment.memory->is_gone;
	return is_hidden ? VARIABLE " is not exported" : NULL;
}

/* Most processes never publish, and those that do, do it early: so ask ever more seldom. */
static bool search_for_context(struct traced *traced, int64_t now_ns)
{
	if (now_ns < traced->search_due_ns || traced->attachment.memory->is_gone)
		return false;
	int64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	bool is_found = process_context_find(&traced->context, traced->attachment.memory);
	int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns;
	int64_t age_ns = now_ns - traced->met_ns;
	/* A process with very many mappings gets a thousandth of a CPU. */
	traced->search_due_ns =
		now_ns + MAX(MIN(age_ns / 4, LONGEST_PAUSE_NS), MIN(age_ns, 1000 * cost_ns));
	return is_found;
}

void traces_follow(struct runtimes *runtimes, struct runtime_sample *sample)
{
	struct traced *traced = (struct traced *)runtimes_attach(runtimes, sample, RUNTIME_TRACE);
	int64_t now_ns = sample->processes->files.now_ns;
	if (!traced)
		return;
	if (sample->record->flags & SAMPLE_FIRST_SIGHT)
		traced->followed_ns = traced->search_due_ns = 0;
	if (EXCHANGE(traced->followed_ns, now_ns) == now_ns)
		return;
	traced->met_ns = traced->met_ns ?: now_ns;
	traced->attachment.memory->tid = sample->record->tid;
	if (!traced->context.address && !search_for_context(traced, now_ns))
		return;
	if (process_context_update(&traced->context, traced->attachment.memory))
		sample->process->serial = ++sample->processes->last_serial;
	if (traced->context.schema == SCHEMA_TLS)
		search_files(traced, sample);
	brief(traced);
	traced->attachment.problem = problem_of(traced);
}

const struct label_set *traces_published(void *runtimes, const struct process *process)
{
	const struct hosted *hosted =
		map_get_pointer(&((struct runtimes *)runtimes)->by_space, process->space_key);
	const struct traced *traced = hosted ? (void *)hosted->attachments[RUNTIME_TRACE] : NULL;
	return traced ? &traced->context.labels : NULL;
}

static wick_id label(struct attachment *attachment, struct runtime_sample *sample, wick_id labels)
{
	const struct trace_note *note = notes_find(&sample->notes, NOTE_TRACE);
	return note ? span_labels_add(sample->sink, labels, note,
				      &((struct traced *)attachment)->context,
				      attachment->space_key)
		    : labels;
}

static size_t bytes(const struct attachment *attachment)
{
	return process_context_bytes(&((const struct traced *)attachment)->context);
}

static void empty(struct attachment *attachment)
{
	struct process_context *context = &((struct traced *)attachment)->context;
	uint64_t address = context->address;
	process_context_drop(context);
	context->address = address;
}

const struct runtime_ops trace_runtime = {
	.size = sizeof(struct traced),
	.label = label,
	.bytes = bytes,
	.empty = empty,
};
