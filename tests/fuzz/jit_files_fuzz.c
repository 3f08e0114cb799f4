/** @file The input is a jitdump if it begins as one, and otherwise a perf map. It grows in steps.
 */
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "userspace/runtimes/jit/catalogue.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef VEC(struct jit_entry) entry_list;

static void collect(const struct jit_entry *entry, void *entries)
{
	(void)vec_push((entry_list *)entries, *entry);
}

/* The catalogue must agree with a plain reading of the whole file. */
static void look_up(struct catalogue *catalogue, const entry_list *entries, uint64_t address)
{
	const struct jit_entry *last = NULL;
	vec_each(entry, entries)
		if (entry->start <= address && address < entry->end)
			last = entry;
	struct jit_entry found;
	struct jit_source source;
	catalogue_earn(catalogue, NS_PER_SECOND);
	bool is_found = catalogue_find(catalogue, address, UINT64_MAX, &found);
	if (is_found != (last != NULL) ||
	    (last && last->time_ns != UINT64_MAX && found.offset != last->offset))
		abort();
	if (catalogue_find(catalogue, address, address % 2 * catalogue->end / 2, &found))
		catalogue_describe(catalogue, found, address, &source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = memfd_create("input", MFD_CLOEXEC);
	if (file_write_all(fd, data, size) < 0)
		return 0;
	struct catalogue catalogue = { { fd } };
	const uint64_t first = catalogue.end = jitdump_begin(&catalogue.file, 1);
	catalogue.file.is_dump = first;
	for (size_t step = 1; step <= 3; step++) {
		catalogue_earn(&catalogue, NS_PER_SECOND);
		catalogue_grow(&catalogue, size * step / 3);
		AUTO(vec) entry_list entries = { 0 };
		const struct jit_visitor visitor = { collect, &entries };
		if (first)
			jitdump_scan(&catalogue.file, first, catalogue.end, catalogue.end, 0,
				     &visitor);
		else
			perf_map_scan(&catalogue.file, 0, catalogue.end, &visitor);
		for (size_t i = 0; i < entries.count; i += 1 + entries.count / 8) {
			look_up(&catalogue, &entries, entries.items[i].start % INT64_MAX);
			look_up(&catalogue, &entries, entries.items[i].end % INT64_MAX);
		}
	}
	catalogue_clear(&catalogue);
	return 0;
}
