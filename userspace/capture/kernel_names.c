#include "userspace/capture/kernel_names.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

enum {
	MAX_CACHED = 8192,
	MAX_ADDED = 2048,
};
#define REREAD_AFTER_NS NS_PER_SECOND

/* Of names and addresses; the use counts between them change all the time. */
static uint64_t hash_modules(void)
{
	FILE *file = fopen("/proc/modules", "re");
	uint64_t hash = 0;
	for (char line[4096]; file && fgets(line, sizeof(line), file);) {
		const char *address = strstr(line, " 0x") ?: "";
		hash = hash_word(hash_word(hash, hash_bytes(line, strcspn(line, " "))),
				 hash_bytes(address, strlen(address)));
	}
	if (file)
		fclose(file);
	return hash;
}

static const char *find_in_table(struct kernel_names *names, uint64_t address)
{
	if (address >= names->table.core_start && address < names->table.core_end)
		return kallsyms_find(&names->table, address);
	uint64_t modules_hash = hash_modules();
	if (!names->table_read_ns || names->is_table_stale || modules_hash != names->modules_hash) {
		/* Reading takes a tenth of a second. Until it is due, no name is better than a
		 * stale one. */
		int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		FILE *file = now_ns - names->table_read_ns > REREAD_AFTER_NS
				     ? fopen("/proc/kallsyms", "re")
				     : NULL;
		if (!file)
			return "";
		kallsyms_read(&names->table, file);
		fclose(file);
		names->modules_hash = modules_hash;
		names->table_read_ns = now_ns;
		names->is_table_stale = false;
	}
	return kallsyms_find(&names->table, address);
}

static void forget_core(struct kernel_names *names)
{
	vec_each(function, &names->core)
		free(function->name);
	vec_free(&names->core);
}

static size_t core_up_to(const struct kernel_names *names, uint64_t address)
{
	return vec_count_while(&names->core, function, function->start <= address);
}

static const char *find_in_core(const struct kernel_names *names, uint64_t address)
{
	size_t count = core_up_to(names, address);
	const struct core_function *function = count ? &names->core.items[count - 1] : NULL;
	return function && address - function->start < function->size ? function->name : NULL;
}

/* The kernel's "name+0x10/0x80" holds for the whole function. */
static void remember(struct kernel_names *names, uint64_t address, const char *text)
{
	char *at = strchr(text, '+');
	if (!at)
		return;
	if (names->core.count == MAX_CACHED)
		forget_core(names);
	size_t length = at - text;
	struct core_function function = { .start = address - strtoull(at + 1, &at, 16) };
	function.size = *at == '/' ? strtoull(at + 1, NULL, 16) : 0;
	if (address - function.start >= function.size || vec_reserve(&names->core, 1) < 0 ||
	    !(function.name = strndup(text, length)))
		return;
	size_t index = core_up_to(names, function.start);
	struct core_function *slot = names->core.items + index;
	memmove(slot + 1, slot, (names->core.count++ - index) * sizeof(*slot));
	*slot = function;
}

void kernel_names_init(struct kernel_names *names, struct programs *programs)
{
	*names = (struct kernel_names){ .programs = programs };
	if (!programs->can_name_addresses)
		find_in_table(names, 0); /* read it now, while no ring can fill */
}

void kernel_names_doubt(struct kernel_names *names)
{
	names->added.count = 0;
	names->is_table_stale = true;
	names->generation++;
}

static struct kernel_code *find_added(struct kernel_names *names, uint64_t address)
{
	vec_each(code, &names->added)
		if (address - code->start < code->size)
			return code;
	return NULL;
}

void kernel_names_change(struct kernel_names *names, uint64_t start, uint64_t size,
			 const char *name)
{
	struct kernel_code *old = find_added(names, start), code = { start, size };
	if (old)
		*old = names->added.items[--names->added.count];
	if (!name) {
		names->is_table_stale |= !old;
		return;
	}
	names->generation++;
	snprintf(code.name, sizeof(code.name), "%s", name);
	if (names->added.count == MAX_ADDED || vec_push(&names->added, code) < 0)
		names->is_table_stale = true;
}

void kernel_names_find(struct kernel_names *names, uint64_t address, struct kernel_name *out)
{
	const char *known = find_in_core(names, address), *text = known;
	const struct kernel_code *added = known ? NULL : find_added(names, address);
	if (added)
		text = known = added->name;
	if (!known)
		text = names->programs->can_name_addresses
			       ? programs_name_address(names->programs, address)
			       : find_in_table(names, address);
	/* The kernel prints an address that it cannot name. */
	if (!*text || text_starts_with(text, "0x"))
		text = "unknown_kernel_code";
	else if (!known && !strchr(text, '[') && !text_starts_with(text, "bpf_") &&
		 !text_starts_with(text, "ftrace_"))
		remember(names, address, text);
	const char *module = text_starts_with(text, "bpf_prog_") ? NULL : strchr(text, '[');
	*out = (struct kernel_name){ text, strcspn(text, "+\t "), module ?: "" };
}

void kernel_names_drop(struct kernel_names *names)
{
	forget_core(names);
	vec_free(&names->added);
	kallsyms_drop(&names->table);
}
