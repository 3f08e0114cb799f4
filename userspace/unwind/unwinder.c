#include <sys/mman.h>

#include "base/clock.h"
#include "userspace/unwind/unwinder_internal.h"

struct known_binary {
	struct binary_rules rules;
	int64_t used_ns;
};

/* Read again from /proc, its mappings would all be newer than the spans, and its stacks cut. */
static void withdraw_spans(void *tables, const struct process *process)
{
	if (process->published.position)
		tables_remove(tables, process->space_key);
}

struct unwinder *unwinder_new(struct processes *processes, struct tables *tables)
{
	/* Aligned, and resident only where the cache is used. */
	struct unwinder *unwinder = mmap(NULL, sizeof(*unwinder), PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (unwinder == MAP_FAILED)
		return NULL;
	unwinder->processes = processes;
	unwinder->tables = tables;
	unwinder->code_mask = arch_code_mask();
	processes->on_forget = withdraw_spans;
	processes->forget_context = tables;
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	unwinder_expire(unwinder, 0);
	map_drop(&unwinder->rules_by_binary);
	binary_view_drop(&unwinder->view);
	vec_free(&unwinder->cells);
	vec_free(&unwinder->wants);
	munmap(unwinder, sizeof(*unwinder));
}

struct binary_rules *unwinder_open(struct unwinder *unwinder, struct process *process,
				   struct mapping *mapping)
{
	struct files *files = &unwinder->processes->files;
	unwinder->view.fd = files_open(files, mapping, &process->witness);
	if (unwinder->view.fd < 0)
		return NULL;
	unwinder->view.binary_id = mapping->binary->id;
	unwinder->view.elf = &mapping->binary->elf;

	struct known_binary *known =
		map_get_pointer(&unwinder->rules_by_binary, mapping->binary->id);
	if (!known) {
		known = calloc(1, sizeof(*known));
		if (!known ||
		    map_put_pointer(&unwinder->rules_by_binary, mapping->binary->id, known) < 0) {
			free(known);
			return NULL;
		}
	}
	known->used_ns = files->now_ns;
	return &known->rules;
}

static bool binary_expire(struct map_slot *slot, void *before_ns)
{
	struct known_binary *known = slot->pointer;
	if (known->used_ns >= *(int64_t *)before_ns)
		return false;
	binary_rules_drop(&known->rules);
	free(known);
	return true;
}

void unwinder_expire(struct unwinder *unwinder, size_t byte_limit)
{
	for (int64_t idle_ns = 300 * NS_PER_SECOND;; idle_ns /= 8) {
		int64_t before_ns = idle_ns > NS_PER_MS
					    ? unwinder->processes->files.now_ns - idle_ns
					    : INT64_MAX;
		map_sweep(&unwinder->rules_by_binary, binary_expire, &before_ns);
		size_t bytes = 0;
		map_each(slot, &unwinder->rules_by_binary) {
			const struct known_binary *known = slot->pointer;
			bytes += sizeof(*known) + cfi_source_bytes(&known->rules.cfi) +
				 vec_bytes(&known->rules.inferred);
		}
		if (bytes <= byte_limit)
			return;
	}
}
