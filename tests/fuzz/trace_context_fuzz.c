/** @file The input is a process context, a thread's attributes, and a binary with relocations. */
#include <sys/mman.h>

#include "base/file.h"
#include "userspace/labels/policy.h"
#include "userspace/runtimes/trace/span_labels.h"
#include "userspace/runtimes/trace/tls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void label_sample(const uint8_t *data, size_t size)
{
	size_t tail = MIN(size / 2, MAX_TRACE_ATTRIBUTES_SIZE);
	AUTO(process_context) struct process_context process = { 0 };
	process_context_parse(reader_of(data, size - tail), &process);
	AUTO(heap) struct trace_note *note = calloc(1, sizeof(*note) + tail);
	memcpy(&note->context, data, MIN(size, sizeof(note->context)));
	memcpy(note->attributes, data + size - tail, note->context.attributes_size = tail);

	const struct wick_type_name type = { "samples", "count" };
	const struct label_policy policy = { 0 };
	struct frame_sink sink = { wick_profile_new(&type, 1, NULL, 0), .policy = &policy };
	wick_id labels = span_labels_add(&sink, 0, note, &process, 1);
	if (labels < 0 || wick_labels_find(sink.profile, labels, "pid"))
		abort();
	map_drop(&sink.frames);
	wick_profile_free(sink.profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	label_sample(data, size);
	AUTO(fd) int fd = memfd_create("input", MFD_CLOEXEC);
	struct elf_layout elf;
	if (file_write_all(fd, data, size) < 0 || elf_layout_read(fd, &elf) < 0)
		return 0;
	struct elf_exports exports = elf_exports_of(fd, &elf);
	struct elf_export own = elf_export_find(&exports, "otel_thread_ctx_v1");
	const struct tls_access accesses[] = { tls_access_of_program(&elf, own),
					       tls_access_find(&exports, "otel_thread_ctx_v1",
							       own) };
	for (size_t i = 0; i < ARRAY_LEN(accesses); i++) {
		struct target_memory memory = { .fd = dup(fd) };
		struct tls_place place;
		tls_access_resolve(&accesses[i], &memory, 0, size % 2, &place);
		target_close(&memory);
	}
	return 0;
}
