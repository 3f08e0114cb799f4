#include "userspace/process/elf_layout.h"

#include <elf.h>

#include "abi/arch.h"
#include "base/file.h"
#include "base/reader.h"
#include "base/text.h"

enum {
	MAX_PROGRAM_HEADERS = 128,
	MAX_SECTIONS = 1024,
	MAX_ELF_NOTES_SIZE = 2048,
	MAX_NAMES_SIZE = 16 << 10
};

static void read_build_id(int fd, const Elf64_Phdr *header, char *hex)
{
	uint8_t notes[MAX_ELF_NOTES_SIZE];
	size_t size = MIN(header->p_filesz, sizeof(notes));
	if (file_read_at(fd, notes, size, header->p_offset) < 0)
		return;
	struct reader r = reader_of(notes, size);
	size_t align = header->p_align == 8 ? 8 : 4;
	for (Elf64_Nhdr note; reader_copy(&r, &note, sizeof(note));) {
		const uint8_t *name = reader_take(&r, note.n_namesz);
		reader_seek(&r, roundup(r.pos, align));
		const uint8_t *id = reader_take(&r, note.n_descsz);
		if (id && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    !memcmp(name, "GNU", 4) && note.n_descsz <= ELF_MAX_BUILD_ID)
			text_hex(hex, id, note.n_descsz);
		reader_seek(&r, roundup(r.pos, align));
	}
}

/* @return NULL, or headers that the caller frees. */
static Elf64_Shdr *read_sections(int fd, const struct elf_layout *elf)
{
	AUTO(heap)
	Elf64_Shdr *headers =
		elf->section_count ? calloc(elf->section_count, sizeof(*headers)) : NULL;
	if (!headers || file_read_at(fd, headers, elf->section_count * sizeof(*headers),
				     elf->sections_offset) < 0)
		return NULL;
	return MOVE(headers);
}

/* Go's linker leaves the note out of PT_NOTE. */
static void read_build_id_section(int fd, struct elf_layout *elf)
{
	AUTO(heap) Elf64_Shdr *headers = read_sections(fd, elf);
	for (size_t i = 0; headers && i < elf->section_count && !elf->build_id[0]; i++)
		if (headers[i].sh_type == SHT_NOTE)
			read_build_id(fd,
				      &(Elf64_Phdr){ .p_offset = headers[i].sh_offset,
						     .p_filesz = headers[i].sh_size,
						     .p_align = headers[i].sh_addralign },
				      elf->build_id);
}

static int read_layout(int fd, bool any_machine, struct elf_layout *out)
{
	Elf64_Ehdr file;
	Elf64_Phdr headers[MAX_PROGRAM_HEADERS];
	*out = (struct elf_layout){ 0 };
	if (file_read_at(fd, &file, sizeof(file), 0) < 0 ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64 ||
	    (!any_machine && file.e_machine != ARCH_ELF_MACHINE) ||
	    file.e_phentsize != sizeof(*headers) || file.e_phnum > MAX_PROGRAM_HEADERS ||
	    file_read_at(fd, headers, file.e_phnum * sizeof(*headers), file.e_phoff) < 0)
		return -ENOEXEC;

	for (const Elf64_Phdr *header = headers; header < headers + file.e_phnum; header++) {
		struct elf_extent extent = { header->p_offset, header->p_vaddr, header->p_filesz };
		if ((extent.offset | extent.vaddr | extent.size) >> 56) /* so sums cannot wrap */
			continue;
		bool aligned = header->p_align >= 4096 && header->p_align <= 1 << 30 &&
			       powerof2(header->p_align);
		if (header->p_type == PT_LOAD && out->segment_count < ELF_MAX_SEGMENTS)
			out->segments[out->segment_count++] =
				(struct elf_segment){ extent, aligned ? header->p_align : 4096,
						      header->p_flags & PF_X, header->p_memsz };
		else if (header->p_type == PT_GNU_EH_FRAME)
			out->eh_frame_hdr = extent;
		else if (header->p_type == PT_TLS)
			out->tls = (struct elf_tls){ header->p_vaddr, header->p_memsz,
						     header->p_align ?: 1 };
		else if (header->p_type == PT_DYNAMIC)
			out->dynamic = extent;
		else if (header->p_type == PT_NOTE && !out->build_id[0])
			read_build_id(fd, header, out->build_id);
	}
	if (file.e_shentsize == sizeof(Elf64_Shdr) && file.e_shnum <= MAX_SECTIONS &&
	    file.e_shstrndx < file.e_shnum) {
		out->sections_offset = file.e_shoff;
		out->section_count = file.e_shnum;
		out->section_names = file.e_shstrndx;
	}
	if (!out->build_id[0])
		read_build_id_section(fd, out);
	return 0;
}

int elf_layout_read(int fd, struct elf_layout *out)
{
	return read_layout(fd, false, out);
}

int elf_layout_read_any(int fd, struct elf_layout *out)
{
	return read_layout(fd, true, out);
}

void elf_sections_find(int fd, const struct elf_layout *elf, const char *const *wanted,
		       size_t count, struct elf_extent *found)
{
	memset(found, 0, count * sizeof(*found));
	AUTO(heap) Elf64_Shdr *headers = read_sections(fd, elf);
	if (!headers)
		return;
	char names[MAX_NAMES_SIZE + 1];
	size_t names_size = MIN(headers[elf->section_names].sh_size, MAX_NAMES_SIZE);
	if (file_read_at(fd, names, names_size, headers[elf->section_names].sh_offset) < 0)
		return;
	names[names_size] = '\0';

	for (const Elf64_Shdr *header = headers; header < headers + elf->section_count; header++) {
		const char *name = names + MIN(header->sh_name, names_size);
		struct elf_extent extent = { header->sh_offset, header->sh_addr, header->sh_size };
		if (header->sh_type == SHT_NOBITS || header->sh_flags & SHF_COMPRESSED ||
		    (extent.offset | extent.size) >> 56)
			continue;
		for (size_t i = 0; i < count; i++)
			if (!strcmp(name, wanted[i]))
				found[i] = extent;
	}
}

struct elf_sections elf_sections_read(int fd, const struct elf_layout *elf)
{
	static const char *const names[] = { ".eh_frame", ".debug_frame", ".go.buildinfo",
					     ".gopclntab" };
	struct elf_extent found[ARRAY_LEN(names)];
	elf_sections_find(fd, elf, names, ARRAY_LEN(names), found);
	return (struct elf_sections){ found[0], found[1], found[2].size || found[3].size };
}

const struct elf_segment *elf_code_segment(const struct elf_layout *elf, uint64_t offset,
					   uint64_t size)
{
	/* Segments may share a page of the file. The loader maps each from its first page to its
	 * last. */
	uint64_t page = (uint64_t)getpagesize();
	const struct elf_segment *best = NULL;
	for (const struct elf_segment *segment = elf->segments;
	     segment < elf->segments + elf->segment_count; segment++) {
		uint64_t first = segment->extent.offset & -page;
		uint64_t end = roundup(segment->extent.offset + segment->extent.size, page);
		if (!segment->is_code || offset >= end || offset + size <= first ||
		    (segment->extent.vaddr - segment->extent.offset) % page)
			continue;
		if (first == offset && end == offset + size)
			return segment;
		if (!best || first <= offset)
			best = segment;
	}
	return best;
}

const struct elf_segment *elf_segment_at(const struct elf_layout *elf, uint64_t vaddr)
{
	for (size_t i = 0; i < elf->segment_count; i++)
		if (vaddr - elf->segments[i].extent.vaddr < elf->segments[i].memory_size)
			return &elf->segments[i];
	return NULL;
}

struct elf_extent elf_code_extent(const struct elf_layout *elf)
{
	uint64_t start = UINT64_MAX, end = 0;
	for (size_t i = 0; i < elf->segment_count; i++) {
		const struct elf_segment *segment = &elf->segments[i];
		if (segment->is_code) {
			start = MIN(start, segment->extent.vaddr);
			end = MAX(end, segment->extent.vaddr + segment->extent.size);
		}
	}
	start = MIN(start, end);
	return (struct elf_extent){ .vaddr = start, .size = end - start };
}

struct elf_extent elf_extent_from(const struct elf_layout *elf, uint64_t vaddr)
{
	for (size_t i = 0; i < elf->segment_count; i++) {
		struct elf_extent whole = elf->segments[i].extent;
		uint64_t skip = vaddr - whole.vaddr;
		if (skip < whole.size)
			return (struct elf_extent){ whole.offset + skip, vaddr, whole.size - skip };
	}
	return (struct elf_extent){ 0 };
}
