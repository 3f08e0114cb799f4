/** @file The input is read as an interpreter's ELF file, and as the contents of BPF's notes. */
#include <sys/mman.h>

#include "base/file.h"
#include "userspace/runtimes/python/python.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_build(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = memfd_create("input", MFD_CLOEXEC);
	struct elf_layout elf;
	if (file_write_all(fd, data, size) < 0 || elf_layout_read(fd, &elf) < 0)
		return;
	struct elf_exports exports = elf_exports_of(fd, &elf);
	struct python_build build;
	python_build_read(&exports, &build);
}

/* BPF writes the headers, so they are sound. Each takes its kind and size from one byte. */
static struct notes make_notes(struct reader input, uint64_t *words, size_t capacity)
{
	size_t used = 0;
	for (uint8_t choice; used + 64 < capacity && reader_copy(&input, &choice, 1);) {
		struct note note = { NOTE_PYTHON_PIECE + choice % 3,
				     sizeof(struct python_frame_note) };
		if (note.kind == NOTE_PYTHON_PIECE)
			note.size = 8 + choice / 8 * 8;
		if (!reader_copy(&input, words + used, note.size))
			break;
		memcpy(words + used, &note, sizeof(note));
		if (note.kind != NOTE_PYTHON_PIECE)
			words[used + 1] %= 4; /* so that frames find code */
		used += note.size / 8;
	}
	return (struct notes){ (const void *)words, used * 8 };
}

static void mix_notes(const uint8_t *data, size_t size)
{
	static uint64_t words[8192];
	static struct user_stack stack;
	struct python_build build = { .briefing = { .layout.line_format = size % 3,
						    .code.loop = { { 0, 64 } } } };
	const struct attachment attachment = { .known = &build, .keeps_glue = size & 4 };
	const struct python_end_note end = { .frames = size / 32,
					     .loops = size % 7,
					     .is_whole = size / 8 % 2 };
	struct frame_sink sink = { wick_profile_new(&(struct wick_type_name){ "a", "b" }, 1, NULL,
						    0) };
	struct address_space space = { 0 };
	struct runtime_sample sample = {
		.notes = make_notes(reader_of(data, size), words, ARRAY_LEN(words)),
		.process = &(struct process){ .space = &space },
		.sink = &sink,
	};
	stack.count = MIN(size, MAX_USER_FRAMES);
	stack.end = END_ROOT;
	for (size_t i = 0; i < stack.count; i++)
		stack.frames[i] = data[i] | (data[i] < 128 ? FRAME_GLUE : 0);

	struct python_codes codes = { 0 };
	python_codes_take(&codes, &sample.notes, &(struct briefings){ 0 });
	python_interleave(&attachment, &codes, &end, &sample, &stack);
	python_codes_drop(&codes);
	map_drop(&sink.frames);
	wick_profile_free(sink.profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_build(data, size);
	mix_notes(data, size);
	return 0;
}
