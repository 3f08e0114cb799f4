/** @file The input is an ELF file, whose exports are looked up by either kind of hash table. */
#include <sys/mman.h>

#include "base/file.h"
#include "userspace/process/elf_exports.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The seeds define the first three. */
	static const char *const names[] = { "a", "exported_object", "a_name_of_over_seven_bytes",
					     "absent", "" };
	AUTO(fd) int fd = memfd_create("input", MFD_CLOEXEC);
	struct elf_layout elf;
	if (file_write_all(fd, data, size) < 0 || elf_layout_read_any(fd, &elf) < 0)
		return 0;
	struct elf_exports exports = elf_exports_of(fd, &elf);
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		struct elf_export found = elf_export_find(&exports, names[i]);
		if (!found.index)
			continue;
		if (!elf_symbol_is_named(&exports, found.index, names[i]))
			abort();
		uint8_t bytes[64];
		elf_read(&exports, found.vaddr, bytes, MIN(found.size, sizeof(bytes)));
	}
	return 0;
}
