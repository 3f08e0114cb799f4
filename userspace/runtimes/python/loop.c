/**
 * @file Find the cold parts of the evaluation loop, which have no symbol in a stripped binary. The
 * loop jumps into them, and unlike any function they begin with a frame on the stack.
 */
#include "userspace/runtimes/python/python.h"
#include "userspace/unwind/rules.h"

enum {
	MAX_TARGETS = 4096,
	/* Instructions are not decoded, so a single jump may be chance. */
	MIN_JUMPS = 2,
	JUMP_BYTES = 8,
	MAX_WORK = 32 << 20,
};

static int compare_targets(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static size_t find_targets(const struct elf_exports *exports, const struct interpreter_code *code,
			   uint32_t *targets)
{
	struct vaddr_range hot = code->loop[0];
	AUTO(heap) uint8_t *bytes = malloc(hot.size);
	if (!bytes || !elf_read(exports, hot.start, bytes, hot.size))
		return 0;
	size_t count = 0;
	for (uint64_t at = 0; at + JUMP_BYTES <= hot.size && count < MAX_TARGETS; at++) {
		int64_t distance;
		if (!python_is_far_jump(bytes + at, hot.start + at, &distance))
			continue;
		uint64_t target = hot.start + at + distance;
		if (vaddr_range_has(code->text, target) && !vaddr_range_has(hot, target))
			targets[count++] = target;
	}
	qsort(targets, count, sizeof(*targets), compare_targets);
	return count;
}

static bool begins_inside_frame(struct binary_rules *rules, struct binary_view *view,
				uint64_t vaddr)
{
	struct cfi_cursor cursor;
	return rules_seek_row(rules, view, vaddr, &cursor) && cursor.row.cfa.how == CFI_IS_OFFSET &&
	       (cursor.row.cfa.reg != DWARF_SP || cursor.row.cfa.offset > 16);
}

void python_find_loop_parts(const struct elf_exports *exports, struct interpreter_code *code)
{
	uint32_t targets[MAX_TARGETS];
	size_t count = find_targets(exports, code, targets), jumps[MAX_LOOP_PARTS] = { 0 };
	AUTO(binary_view) struct binary_view view = { exports->fd, 1, exports->elf };
	AUTO(binary_rules) struct binary_rules rules = { 0 };
	for (size_t first = 0, end; first < count && view.work < MAX_WORK; first = end) {
		struct fde fde;
		end = first + 1;
		if (!cfi_source_find(&rules.cfi, &view, targets[first], &fde) ||
		    fde.end > UINT32_MAX)
			continue;
		while (end < count && targets[end] < fde.end)
			end++;
		size_t weakest = 1;
		for (size_t i = 2; i < MAX_LOOP_PARTS; i++)
			weakest = jumps[i] < jumps[weakest] ? i : weakest;
		if (end - first >= MAX(MIN_JUMPS, jumps[weakest] + 1) &&
		    begins_inside_frame(&rules, &view, fde.start)) {
			code->loop[weakest] =
				(struct vaddr_range){ fde.start, fde.end - fde.start };
			jumps[weakest] = end - first;
		}
	}
}
