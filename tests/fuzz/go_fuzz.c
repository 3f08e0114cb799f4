/** @file The input is a Go program, whose offsets are read and whose code is unwound. */
#include <sys/mman.h>

#include "base/file.h"
#include "userspace/runtimes/go/go.h"
#include "userspace/unwind/rules.h"
#include "userspace/unwind/stack_copy.h"

enum {
	STACK = 0x1000
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void step(const struct rule *rule, const uint8_t *data, size_t size, uint64_t sp)
{
	static struct stack_memory memory = { .count = 1 };
	memory.pieces[0] = (struct stack_view){ STACK, size, data };
	struct unwind_state state = {
		.regs = { [REG_SP] = sp, [REG_FP] = sp + 64 },
		.knows_go = true,
		.go = { .stack_low = STACK,
			.stack_high = STACK + 256,
			.saved = { STACK, STACK + 512 } },
	};
	unwind_begin(&state);
	unwind_step(&state, rule, &memory, UINT64_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = memfd_create("input", MFD_CLOEXEC);
	struct elf_layout elf;
	if (file_write_all(fd, data, size) < 0 || elf_layout_read(fd, &elf) < 0)
		return 0;
	struct elf_exports exports = elf_exports_of(fd, &elf);
	free(go_runtime.recognise(&exports, NULL));

	AUTO(binary_view) struct binary_view view = { fd, 1, &elf };
	AUTO(binary_rules) struct binary_rules rules = { 0 };
	AUTO(vec) cell_list rows = { 0 };
	const struct elf_segment *code = elf_code_segment(&elf, 0, UINT32_MAX);
	uint64_t page = code ? code->extent.vaddr >> CODE_PAGE_SHIFT : 0;
	if (!code || rules_of_page(&rules, &view, page, &rows) < 0)
		return 0;
	for (size_t i = 0; i < rows.count; i++) {
		const struct rule *row = &rows.items[i].rule;
		/* BPF's search relies on this. */
		if (i ? row->start <= rows.items[i - 1].rule.start : row->start)
			abort();
		struct rule alone =
			rules_at(&rules, &view, page << CODE_PAGE_SHIFT | row->start, true);
		step(row, data, size, STACK + 8);
		step(&alone, data, size, STACK + 512);
	}
	return 0;
}
