#include "userspace/runtimes/runtimes.h"

#include "base/clock.h"

#define FORGET_BINARY_AFTER_NS (600 * NS_PER_SECOND)
#define CLOSE_MEMORY_AFTER_NS (20 * NS_PER_SECOND)

struct known_runtime {
	void *known;
	enum runtime_kind kind;
	uint32_t references;
	int64_t used_ns;
};

static uint64_t known_key(uint32_t binary_id, enum runtime_kind kind)
{
	return (uint64_t)binary_id << 8 | kind;
}

static void forget(struct runtimes *runtimes, enum runtime_kind kind, void *known)
{
	if (runtime_modules[kind]->forget)
		runtime_modules[kind]->forget(known, &runtimes->briefings);
	else
		free(known);
}

static bool recognise(struct runtimes *runtimes, const struct elf_exports *exports,
		      uint32_t binary_id, enum runtime_kind kind)
{
	const struct runtime_ops *ops = runtime_modules[kind];
	if (map_get(&runtimes->by_binary, known_key(binary_id, kind)))
		return true;
	void *known = ops && ops->recognise ? ops->recognise(exports, &runtimes->briefings) : NULL;
	if (!known)
		return false;
	struct known_runtime *entry = malloc(sizeof(*entry));
	if (!entry ||
	    map_put_pointer(&runtimes->by_binary, known_key(binary_id, kind), entry) < 0) {
		forget(runtimes, kind, known);
		free(entry);
		return false;
	}
	*entry = (struct known_runtime){ known, kind, 0, runtimes->processes->files.now_ns };
	return true;
}

static void inspect(struct runtimes *runtimes, struct process *process, struct mapping *mapping)
{
	int fd = files_open(&runtimes->processes->files, mapping, &process->witness);
	if (fd < 0)
		return;
	struct binary *binary = mapping->binary;
	struct elf_exports exports = elf_exports_of(fd, &binary->elf);
	binary->is_inspected = true;
	binary->runtime_kinds = 0;
	for (enum runtime_kind kind = 0; kind < RUNTIME_COUNT; kind++)
		binary->runtime_kinds |= recognise(runtimes, &exports, binary->id, kind) << kind;
	for (unsigned kinds = binary->runtime_kinds; kinds; kinds &= kinds - 1) {
		enum runtime_kind kind = __builtin_ctz(kinds);
		const struct known_runtime *entry =
			map_get_pointer(&runtimes->by_binary, known_key(binary->id, kind));
		if (runtime_modules[kind]->generated_code)
			binary->elf.generated = runtime_modules[kind]->generated_code(entry->known);
	}
}

static struct hosted *hosted_of(struct runtimes *runtimes, const struct sample_record *record)
{
	struct hosted *hosted = map_get_pointer(&runtimes->by_space, record->space_key);
	if (hosted)
		return hosted;
	hosted = malloc(sizeof(*hosted));
	if (!hosted || map_put_pointer(&runtimes->by_space, record->space_key, hosted) < 0) {
		free(hosted);
		return NULL;
	}
	*hosted = (struct hosted){ .memory = { record->pid, record->tid, record->layout, -1 },
				   .used_ns = runtimes->processes->files.now_ns };
	return hosted;
}

/* `mapping` shows the runtime's binary, if it has one. @return whether the attachment is new. */
static bool attach(struct runtimes *runtimes, struct runtime_sample *sample, enum runtime_kind kind,
		   struct mapping *mapping)
{
	const struct runtime_ops *ops = runtime_modules[kind];
	struct hosted *hosted = ops ? hosted_of(runtimes, sample->record) : NULL;
	if (!hosted || hosted->attachments[kind])
		return false;
	struct known_runtime *entry = NULL;
	if (mapping) {
		uint64_t key = known_key(mapping->binary->id, kind);
		if (!map_get(&runtimes->by_binary, key))
			inspect(runtimes, sample->process, mapping);
		if (!(entry = map_get_pointer(&runtimes->by_binary, key)))
			return false;
	}
	void **shared = &runtimes->shared[kind];
	if (ops->shared_size && !*shared && !(*shared = calloc(1, ops->shared_size)))
		return false;
	struct attachment *attachment = hosted->attachments[kind] = calloc(1, ops->size);
	if (!attachment)
		return false;
	*attachment = (struct attachment){ .ops = ops,
					   .shared = *shared,
					   .keeps_glue = runtimes->keeps_glue,
					   .space_key = sample->record->space_key,
					   .memory = &hosted->memory,
					   .briefings = &runtimes->briefings };
	if (entry) {
		entry->references++;
		attachment->known = entry->known;
		attachment->binary_id = mapping->binary->id;
		attachment->bias = mapping->start - mapping_elf_vaddr(mapping, mapping->start);
	}
	return true;
}

struct attachment *runtimes_attach(struct runtimes *runtimes, struct runtime_sample *sample,
				   enum runtime_kind kind)
{
	attach(runtimes, sample, kind, NULL);
	struct hosted *hosted = map_get_pointer(&runtimes->by_space, sample->record->space_key);
	return hosted ? hosted->attachments[kind] : NULL;
}

static bool look_at(struct runtimes *runtimes, struct runtime_sample *sample,
		    struct mapping *mapping)
{
	if (!mapping->segment)
		return false;
	if (!mapping->binary->is_inspected)
		inspect(runtimes, sample->process, mapping);
	bool is_new = false;
	for (unsigned kinds = mapping->binary->runtime_kinds; kinds; kinds &= kinds - 1)
		is_new |= attach(runtimes, sample, __builtin_ctz(kinds), mapping);
	return is_new;
}

bool runtimes_scan(struct runtimes *runtimes, struct runtime_sample *sample)
{
	enum {
		MAX_FILES = 1024
	};
	struct address_space *space = process_space(sample->process);
	struct hosted *hosted = space ? hosted_of(runtimes, sample->record) : NULL;
	if (!hosted || EXCHANGE(hosted->scanned_serial, space->serial) == space->serial)
		return false;
	bool is_new = false;
	size_t opened = 0;
	vec_each(mapping, &space->mappings) {
		if (mapping->file && !mapping->binary && opened++ < MAX_FILES)
			files_open(&runtimes->processes->files, mapping, &sample->process->witness);
		is_new |= look_at(runtimes, sample, mapping);
	}
	return is_new;
}

void runtimes_inherit(struct runtimes *runtimes, struct runtime_sample *sample)
{
	struct address_space *space = process_space(sample->process);
	if (!space || !sample->record->space_key)
		return;
	sample->process->published.is_inspected = true;
	vec_each(mapping, &space->mappings)
		if (mapping->is_sampled)
			look_at(runtimes, sample, mapping);
}

bool runtimes_discover(struct runtimes *runtimes, struct runtime_sample *sample,
		       const struct user_stack *stack)
{
	struct mapping *mapping = NULL;
	bool is_new = false;
	for (size_t i = 0; i < stack->count; i++) {
		uint64_t frame = stack->frames[i];
		if (frame & FRAME_MARKS ||
		    (mapping && frame >= mapping->start && frame < mapping->end) ||
		    !(mapping = address_space_find(process_space(sample->process), frame)))
			continue;
		is_new |= look_at(runtimes, sample, mapping);
		if (mapping->segment || (mapping->file && !mapping->binary))
			continue;
		/* The stack may not get past generated code to the binary that made it. */
		is_new |= runtimes_scan(runtimes, sample);
		is_new |= attach(runtimes, sample, RUNTIME_JIT, NULL);
	}
	return is_new;
}

static void hosted_free(struct runtimes *runtimes, struct hosted *hosted)
{
	for (enum runtime_kind kind = 0; kind < RUNTIME_COUNT; kind++) {
		struct attachment *attachment = hosted->attachments[kind];
		if (!attachment)
			continue;
		if (attachment->ops->empty)
			attachment->ops->empty(attachment);
		briefings_remove(&runtimes->briefings, attachment->space_key, kind);
		struct known_runtime *entry = map_get_pointer(
			&runtimes->by_binary, known_key(attachment->binary_id, kind));
		if (entry) {
			entry->references--;
			entry->used_ns = hosted->used_ns;
		}
		free(attachment);
	}
	target_close(&hosted->memory);
	free(hosted);
}

static bool hosted_expire(struct map_slot *slot, void *context)
{
	struct runtimes *runtimes = context;
	struct hosted *hosted = slot->pointer;
	const struct process *process = processes_find(runtimes->processes, hosted->memory.pid);
	/* One that is read again from /proc has no key until its next sample. */
	if (process && (process->space_key == slot->key || !process->space_key))
		return false;
	hosted_free(runtimes, hosted);
	return true;
}

static bool known_expire(struct map_slot *slot, void *context)
{
	struct runtimes *runtimes = context;
	struct known_runtime *entry = slot->pointer;
	if (entry->references ||
	    runtimes->processes->files.now_ns - entry->used_ns < FORGET_BINARY_AFTER_NS)
		return false;
	forget(runtimes, entry->kind, entry->known);
	free(entry);
	return true;
}

/* Empty the caches that are larger than `most`. @return what all of them hold then. */
static size_t empty_above(struct runtimes *runtimes, size_t most)
{
	size_t total = 0;
	map_each(slot, &runtimes->by_space) {
		struct hosted *hosted = slot->pointer;
		for (enum runtime_kind kind = 0; kind < RUNTIME_COUNT; kind++) {
			struct attachment *attachment = hosted->attachments[kind];
			if (!attachment || !attachment->ops->bytes)
				continue;
			if (attachment->ops->bytes(attachment) > most)
				attachment->ops->empty(attachment);
			total += attachment->ops->bytes(attachment);
		}
	}
	return total;
}

void runtimes_expire(struct runtimes *runtimes)
{
	map_sweep(&runtimes->by_space, hosted_expire, runtimes);
	map_sweep(&runtimes->by_binary, known_expire, runtimes);
	size_t room = runtimes->byte_limit;
	for (enum runtime_kind kind = 0; kind < RUNTIME_COUNT; kind++)
		if (runtimes->shared[kind])
			room -= runtime_modules[kind]->trim_shared(runtimes->shared[kind], room / 2,
								   &runtimes->briefings);
	/* The largest go first, so one process cannot crowd the others out. */
	for (size_t most = room; empty_above(runtimes, most) > room && most;)
		most /= 2;
	size_t open_count = 0;
	map_each(slot, &runtimes->by_space) {
		struct hosted *hosted = slot->pointer;
		if (hosted->memory.fd >= 0 &&
		    (runtimes->processes->files.now_ns - hosted->used_ns > CLOSE_MEMORY_AFTER_NS ||
		     ++open_count > runtimes->open_limit))
			target_close(&hosted->memory);
	}
}

void runtimes_drop(struct runtimes *runtimes)
{
	map_each(slot, &runtimes->by_space)
		hosted_free(runtimes, slot->pointer);
	map_each(slot, &runtimes->by_binary) {
		struct known_runtime *entry = slot->pointer;
		forget(runtimes, entry->kind, entry->known);
		free(entry);
	}
	for (enum runtime_kind kind = 0; kind < RUNTIME_COUNT; kind++) {
		if (runtimes->shared[kind])
			runtime_modules[kind]->drop_shared(runtimes->shared[kind]);
		free(runtimes->shared[kind]);
	}
	map_drop(&runtimes->by_space);
	map_drop(&runtimes->by_binary);
	briefings_drop(&runtimes->briefings);
}
