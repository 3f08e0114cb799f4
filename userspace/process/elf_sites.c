#include "userspace/process/elf_sites.h"

#include <elf.h>

#include "base/file.h"
#include "base/map.h"
#include "base/reader.h"

enum {
	CHUNK_SIZE = 48 << 10, /* a whole number of symbols */
	MAX_TABLE_SIZE = 1 << 30,
	MAX_USDT_NOTES_SIZE = 4 << 20,
	USDT_NOTE_TYPE = 3,
};

/* NULL for a file without sections too. The caller frees them. */
static Elf64_Shdr *read_sections(int fd, const struct elf_layout *elf)
{
	AUTO(heap) Elf64_Shdr *headers = calloc(elf->section_count + 1, sizeof(*headers));
	return headers && elf->section_count &&
			       file_read_at(fd, headers, elf->section_count * sizeof(*headers),
					    elf->sections_offset) == 0
		       ? MOVE(headers)
		       : NULL;
}

static int add_site(const struct elf_layout *elf, uint64_t vaddr, struct elf_site site,
		    elf_site_list *out)
{
	const struct elf_segment *segment = elf_segment_at(elf, vaddr);
	struct elf_extent extent = elf_extent_from(elf, vaddr);
	if (!segment || !segment->is_code || !extent.size)
		return 0;
	site.offset = extent.offset;
	return out->count < ELF_MAX_SITES ? vec_push(out, site) : -E2BIG;
}

struct search {
	int fd;
	const struct elf_layout *elf;
	const char *const *names;
	size_t count;
	elf_site_list *out;
};

/* From where each name is in the strings to its position + 1. A name may be the end of another. */
static int locate_names(const struct search *search, const Elf64_Shdr *strings, struct map *found)
{
	char chunk[CHUNK_SIZE];
	for (uint64_t at = 0; at < strings->sh_size; at += sizeof(chunk) - ELF_MAX_SITE_NAME) {
		size_t size = MIN(strings->sh_size - at, sizeof(chunk));
		if (file_read_at(search->fd, chunk, size, strings->sh_offset + at) < 0)
			return 0;
		for (size_t i = 0; i < search->count; i++) {
			size_t length = strlen(search->names[i]) + 1;
			for (const char *hit = chunk;
			     (hit = memmem(hit, chunk + size - hit, search->names[i], length));
			     hit += length)
				if (found->count < 16 * ELF_MAX_SITES &&
				    map_put(found, at + (hit - chunk), i + 1) < 0)
					return -ENOMEM;
		}
	}
	return 0;
}

static int search_table(const struct search *search, const Elf64_Shdr *table,
			const Elf64_Shdr *strings)
{
	if (table->sh_size > MAX_TABLE_SIZE || strings->sh_size > MAX_TABLE_SIZE)
		return 0;
	AUTO(map) struct map found = { 0 };
	int rc = locate_names(search, strings, &found);
	Elf64_Sym symbols[CHUNK_SIZE / sizeof(Elf64_Sym)];
	for (uint64_t at = 0; !rc && found.count && at < table->sh_size; at += sizeof(symbols)) {
		size_t size = MIN(table->sh_size - at, sizeof(symbols));
		if (file_read_at(search->fd, symbols, size, table->sh_offset + at) < 0)
			break;
		for (size_t i = 0; !rc && i < size / sizeof(*symbols); i++) {
			const Elf64_Sym *symbol = &symbols[i];
			uint64_t name = map_get(&found, symbol->st_name);
			int type = ELF64_ST_TYPE(symbol->st_info);
			struct elf_site site = {
				.name = name - 1,
				.is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
				.is_indirect = type == STT_GNU_IFUNC,
			};
			if (name && symbol->st_shndx != SHN_UNDEF &&
			    (type == STT_FUNC || site.is_indirect))
				rc = add_site(search->elf, symbol->st_value, site, search->out);
		}
	}
	return rc;
}

int elf_find_functions(int fd, const struct elf_layout *elf, const char *const *names, size_t count,
		       elf_site_list *out)
{
	const struct search search = { fd, elf, names, count, out };
	AUTO(heap) Elf64_Shdr *headers = read_sections(fd, elf);
	uint32_t searched = 0; /* one of each type, however many a file claims */
	int rc = 0;
	for (size_t i = 0; headers && !rc && i < elf->section_count; i++) {
		uint32_t type = headers[i].sh_type;
		if ((type != SHT_SYMTAB && type != SHT_DYNSYM) || searched >> type & 1 ||
		    headers[i].sh_link >= elf->section_count)
			continue;
		searched |= 1U << type;
		rc = search_table(&search, &headers[i], &headers[headers[i].sh_link]);
	}
	return rc;
}

static const Elf64_Shdr *find_section(int fd, const struct elf_layout *elf,
				      const Elf64_Shdr *headers, const char *name)
{
	char found[32];
	size_t size = strlen(name) + 1;
	for (size_t i = 0; headers && i < elf->section_count; i++)
		if (file_read_at(fd, found, size,
				 headers[elf->section_names].sh_offset + headers[i].sh_name) == 0 &&
		    !memcmp(found, name, size))
			return &headers[i];
	return NULL;
}

int elf_find_usdt(int fd, const struct elf_layout *elf, const char *provider, const char *name,
		  elf_site_list *out)
{
	AUTO(heap) Elf64_Shdr *headers = read_sections(fd, elf);
	const Elf64_Shdr *section = find_section(fd, elf, headers, ".note.stapsdt");
	if (!section || section->sh_size > MAX_USDT_NOTES_SIZE)
		return section ? -E2BIG : 0;
	const Elf64_Shdr *base = find_section(fd, elf, headers, ".stapsdt.base");
	AUTO(heap) uint8_t *bytes = malloc(section->sh_size + 1);
	if (!bytes || file_read_at(fd, bytes, section->sh_size, section->sh_offset) < 0)
		return bytes ? 0 : -ENOMEM;

	struct reader notes = reader_of(bytes, section->sh_size);
	int rc = 0;
	for (Elf64_Nhdr header; !rc && reader_copy(&notes, &header, sizeof(header));) {
		reader_take(&notes, roundup((uint64_t)header.n_namesz, 4));
		struct reader note = reader_slice(&notes, header.n_descsz);
		reader_take(&notes, -header.n_descsz % 4);
		uint64_t vaddr = reader_le64(&note), linked_base = reader_le64(&note);
		uint64_t semaphore = reader_le64(&note);
		bool matches = !strcmp(reader_string(&note), provider);
		matches &= !strcmp(reader_string(&note), name);
		if (!matches || note.failed || header.n_type != USDT_NOTE_TYPE)
			continue;
		/* Prelinking moves sections, and leaves the notes as they were. */
		uint64_t shift = base && linked_base ? base->sh_addr - linked_base : 0;
		struct elf_site site = {
			.semaphore = semaphore ? elf_extent_from(elf, semaphore + shift).offset : 0
		};
		rc = add_site(elf, vaddr + shift, site, out);
	}
	return rc;
}
