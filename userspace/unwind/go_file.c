#include "userspace/unwind/go_file.h"

#include "base/file.h"

struct go_sections go_file_sections(int fd, const struct elf_layout *elf, struct pager *pager)
{
	struct elf_extent found[GO_SECTION_COUNT];
	struct go_sections sections = { 0 };
	elf_sections_find(fd, elf, go_section_names, GO_SECTION_COUNT, found);
	if (!found[GO_SECTION_TABLE].size && !found[GO_SECTION_BUILD_INFO].size)
		return sections;
	for (size_t i = 0; i < GO_SECTION_COUNT; i++) {
		sections.bytes[i] = (struct region){ pager, fd, found[i].offset, found[i].size };
		sections.addresses[i] = found[i].vaddr;
	}
	return sections;
}

size_t go_file_code(int fd, const struct elf_layout *elf, const struct go_function *function,
		    uint8_t code[GO_MAX_CODE])
{
	struct elf_extent rest = elf_extent_from(elf, function->start);
	size_t size = MIN(MIN(function->end - function->start, rest.size), GO_MAX_CODE);
	return file_read_at(fd, code, size, rest.offset) < 0 ? 0 : size;
}
