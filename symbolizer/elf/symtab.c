#include "symbolizer/elf/symtab.h"

#include <string.h>

enum {
	BATCH = 1024,
	MAX_DYNAMIC_TAGS = 256,
};

static size_t entry_size(const struct symtab *table)
{
	return table->file->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

/* libelf would read the whole table into memory. @return how many there were. */
static size_t read_batch(const struct symtab *table, uint64_t first, Elf64_Sym *out)
{
	if (!table->entries.size)
		return 0;
	size_t size = entry_size(table);
	size_t count = region_slice(table->entries, first * size, BATCH * size).size / size;
	if (!region_read(&table->entries, first * size, out, count * size))
		return 0;
	for (size_t i = count; !table->file->is_64 && i--;) {
		Elf32_Sym narrow;
		memcpy(&narrow, (char *)out + i * size, size);
		out[i] = (Elf64_Sym){ narrow.st_name,  narrow.st_info,	narrow.st_other,
				      narrow.st_shndx, narrow.st_value, narrow.st_size };
	}
	return count;
}

static void name_at(const struct symbol_source *source, uint64_t offset, char *text)
{
	region_lone_string(&CONTAINER_OF(source, struct symtab, source)->strings, offset, text,
			   MAX_NAME_SIZE);
}

/* Without section headers, the table ends where the next thing that the loader knows of starts. */
static bool find_through_segments(struct symtab *table)
{
	const struct elf_file *file = table->file;
	GElf_Phdr segment;
	if (!elf_file_segment(file, PT_DYNAMIC, &segment))
		return false;
	struct region tags = region_slice(file->whole, segment.p_offset, segment.p_filesz);
	size_t word = file->is_64 ? 8 : 4, count = 0;
	uint64_t start = 0, size = UINT64_MAX, starts[MAX_DYNAMIC_TAGS];
	for (uint64_t i = 0, tag; i < MAX_DYNAMIC_TAGS; i++) {
		if (!(tag = region_number(&tags, 2 * i * word, word)))
			break;
		uint64_t value = region_number(&tags, (2 * i + 1) * word, word);
		if (tag == DT_SYMTAB)
			start = value;
		if (tag == DT_STRTAB)
			table->strings = elf_file_bytes_at(file, value);
		if (tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_VERSYM ||
		    tag == DT_VERDEF || tag == DT_VERNEED || tag == DT_RELA || tag == DT_REL)
			starts[count++] = value;
	}
	while (count--)
		if (starts[count] > start)
			size = MIN(size, starts[count] - start);
	if (start && size != UINT64_MAX)
		table->entries = region_slice(elf_file_bytes_at(file, start), 0, size);
	return table->entries.size;
}

bool symtab_open(struct symtab *table, const struct elf_file *file, uint32_t type,
		 enum symbol_origin origin)
{
	*table = (struct symtab){ { name_at, origin }, file, .is_full = type == SHT_SYMTAB };
	GElf_Shdr entries, strings;
	if (!file)
		return false;
	if (!elf_file_section_at(file, 1, &entries))
		return type == SHT_DYNSYM && find_through_segments(table);
	if (!elf_file_section_of_type(file, type, &entries) ||
	    !elf_file_section_at(file, entries.sh_link, &strings))
		return false;
	table->entries = elf_file_bytes(file, &entries);
	table->strings = elf_file_bytes(file, &strings);
	return true;
}

/* Assembly often has no sizes. In a stripped file, what follows a label may be anything. */
static bool bound_label(const struct symtab *table, const Elf64_Sym *entry, uint64_t *end)
{
	GElf_Shdr section;
	if (!elf_file_section_at(table->file, entry->st_shndx, &section) ||
	    !(section.sh_flags & SHF_EXECINSTR))
		return false;
	*end = table->is_full ? section.sh_addr + section.sh_size : entry->st_value + 1;
	if (ELF64_ST_TYPE(entry->st_info) != STT_NOTYPE)
		return true;
	/* Arm's mapping symbols, and the labels of assemblers and of annobin, are no names. */
	uint64_t first = region_number(&table->strings, entry->st_name, 1);
	return first && first != '$' && first != '.';
}

void symtab_offer(const struct symtab *table, struct matcher *matcher)
{
	Elf64_Sym batch[BATCH];
	for (size_t first = 0, count; (count = read_batch(table, first, batch)); first += count) {
		for (const Elf64_Sym *entry = batch; entry < batch + count; entry++) {
			unsigned type = ELF64_ST_TYPE(entry->st_info);
			if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
			    entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS)
				continue;
			struct symbol symbol = { .start = entry->st_value,
						 .end = entry->st_value + entry->st_size,
						 .source = &table->source,
						 .id = entry->st_name,
						 .is_label = !entry->st_size,
						 .is_local = ELF64_ST_BIND(entry->st_info) ==
							     STB_LOCAL };
			if ((entry->st_size || bound_label(table, entry, &symbol.end)) &&
			    symbol.end > symbol.start)
				matcher_offer(matcher, &symbol);
		}
	}
}

int symtab_each(const struct symtab *table, int (*visit)(const Elf64_Sym *entry, void *context),
		void *context)
{
	Elf64_Sym batch[BATCH];
	int rc = 0;
	for (size_t first = 0, count; !rc && (count = read_batch(table, first, batch));
	     first += count)
		for (size_t i = 0; !rc && i < count; i++)
			rc = visit(&batch[i], context);
	return rc;
}

void symtab_name(const struct symtab *table, uint64_t index, char *text)
{
	text[0] = '\0';
	if (table->entries.size)
		name_at(&table->source,
			region_number(&table->entries, index * entry_size(table), 4), text);
}

bool symtab_name_indirect(const struct symtab *table, uint64_t address, char *text)
{
	Elf64_Sym batch[BATCH];
	text[0] = '\0';
	for (size_t first = 0, count; (count = read_batch(table, first, batch)); first += count)
		for (const Elf64_Sym *entry = batch; entry < batch + count; entry++)
			if (entry->st_value == address &&
			    ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC &&
			    (!text[0] || text[0] == '_'))
				name_at(&table->source, entry->st_name, text);
	return text[0];
}
