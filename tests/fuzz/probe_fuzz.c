/** @file The input is both a probe as a user types it, and an ELF file to find its sites in. */
#include <sys/mman.h>

#include "base/file.h"
#include "userspace/capture/sources/allocators.h"
#include "userspace/capture/sources/probe_spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(heap) char *text = strndup((const char *)data, size);
	struct probe_spec spec;
	if (probe_spec_parse(text, &spec, NULL) == 0 &&
	    (!*spec.name ||
	     (spec.file && !strchr(spec.file, '/') && !probe_spec_names_file(&spec, spec.file))))
		abort();

	AUTO(fd) int fd = memfd_create("input", MFD_CLOEXEC);
	struct elf_layout elf;
	if (file_write_all(fd, data, size) < 0 || elf_layout_read_any(fd, &elf) < 0)
		return 0;
	AUTO(vec) site_list sites = { 0 };
	AUTO(vec) elf_site_list found = { 0 };
	allocators_list_sites(NULL, &(struct probed_file){ fd, &elf, "" }, &sites);
	elf_find_usdt(fd, &elf, "p", "n", &found);
	/* A breakpoint anywhere else would change a program's data. */
	vec_each(site, &found) {
		bool is_code = false;
		for (size_t i = 0; i < elf.segment_count; i++)
			is_code |= elf.segments[i].is_code &&
				   site->offset - elf.segments[i].extent.offset <
					   elf.segments[i].extent.size;
		if (!is_code)
			abort();
	}
	return 0;
}
