/** @file The input is a V8 heap at address 4096. Objects are looked for at every 128th byte. */
#include <sys/mman.h>

#include "base/file.h"
#include "userspace/runtimes/v8/functions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum {
		BASE = 4096,
		MOST = 4096
	};
	struct v8_layout layout = {
		.briefing = { 31, 31, V8_SCRIPT_ID - 1 },
		.type = { 128, 129, 130, 131, 132, 133, 134, 135 },
		.kind = { 10, 3 },
		.shared_name = 16,
		.scope_variables = 32,
		.bytecode_positions = 24,
		.bytecode_start = 64,
		.stream_instructions = 32,
		.code_data = 8,
		.code_positions = 16,
		.code_stream = 32,
		.code_flags = 48,
		.code_size = 52,
		.deopt_literals = 2,
		.deopt_shared = 6,
		.deopt_inlinings = 7,
		.position_flag_bits = 1,
	};
	memset(layout.bytecode_sizes, 2, sizeof(layout.bytecode_sizes) - 1);
	struct target_memory memory = { .fd = memfd_create("heap", MFD_CLOEXEC) };
	struct v8_index index = { { &layout, &memory }, .now_ns = 1 };
	size = MIN(size, MOST);
	/* Reading past the end would look like the end of the process. */
	if (ftruncate(memory.fd, 1LL << 48) < 0 || file_write_at(memory.fd, data, size, BASE) < 0)
		abort();
	struct v8_function *last = NULL;
	for (uint64_t address = BASE; address < BASE + size; address += 128) {
		last = v8_function_at(&index, address + 1) ?: last;
		struct v8_code *code = v8_code_at(&index, address + 40);
		if (code && last && v8_code_is_of(&index, code, last))
			for (struct v8_row row = v8_rows_find(&code->rows, 8, 1);
			     row.inlining >= 0;)
				row = code->inlinings.items[row.inlining].call;
	}
	v8_index_empty(&index);
	target_close(&memory);
	return 0;
}
