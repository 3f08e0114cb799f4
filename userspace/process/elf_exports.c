#include "userspace/process/elf_exports.h"

#include <elf.h>
#include <string.h>

#include "base/file.h"

enum {
	MAX_DYNAMIC_ENTRIES = 512,
	MAX_CHAIN = 64,
	MAX_NAME_SIZE = 256
};

bool elf_read(const struct elf_exports *exports, uint64_t vaddr, void *data, size_t size)
{
	struct elf_extent extent = elf_extent_from(exports->elf, vaddr);
	return size <= extent.size && file_read_at(exports->fd, data, size, extent.offset) == 0;
}

static uint64_t *field_of(struct elf_exports *exports, int64_t tag)
{
	switch (tag) {
	case DT_SYMTAB:
		return &exports->symbols;
	case DT_STRTAB:
		return &exports->names;
	case DT_GNU_HASH:
		return &exports->gnu_hash;
	case DT_HASH:
		return &exports->sysv_hash;
	case DT_RELA:
		return &exports->relocations;
	case DT_RELASZ:
		return &exports->relocations_size;
	case DT_JMPREL:
		return &exports->plt_relocations;
	case DT_PLTRELSZ:
		return &exports->plt_relocations_size;
	default:
		return NULL;
	}
}

struct elf_exports elf_exports_of(int fd, const struct elf_layout *elf)
{
	struct elf_exports exports = { fd, elf };
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
	size_t count = MIN(elf->dynamic.size / sizeof(*entries), MAX_DYNAMIC_ENTRIES);
	if (!count || file_read_at(fd, entries, count * sizeof(*entries), elf->dynamic.offset) < 0)
		return exports;
	for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
		uint64_t *field = field_of(&exports, entries[i].d_tag);
		if (field)
			*field = entries[i].d_un.d_val;
		else if (entries[i].d_tag == DT_DEBUG)
			exports.debug_slot = elf->dynamic.vaddr + i * sizeof(*entries) +
					     offsetof(Elf64_Dyn, d_un);
	}
	uint64_t hash = exports.gnu_hash ?: exports.sysv_hash;
	if (!hash || !elf_read(&exports, hash, exports.hash_header, sizeof(exports.hash_header)))
		exports.hash_header[0] = 0;
	return exports;
}

static uint32_t word_at(const struct elf_exports *exports, uint64_t table, uint64_t index)
{
	uint32_t word;
	return elf_read(exports, table + index * sizeof(word), &word, sizeof(word)) ? word : 0;
}

static bool read_if_named(const struct elf_exports *exports, uint32_t index, const char *name,
			  Elf64_Sym *symbol)
{
	char found[MAX_NAME_SIZE];
	size_t size = strlen(name) + 1;
	return size <= sizeof(found) &&
	       elf_read(exports, exports->symbols + index * sizeof(*symbol), symbol,
			sizeof(*symbol)) &&
	       elf_read(exports, exports->names + symbol->st_name, found, size) &&
	       !memcmp(found, name, size);
}

bool elf_symbol_is_named(const struct elf_exports *exports, uint32_t index, const char *name)
{
	Elf64_Sym symbol;
	return read_if_named(exports, index, name, &symbol);
}

static struct elf_export match(const struct elf_exports *exports, uint32_t index, const char *name)
{
	Elf64_Sym symbol;
	if (!read_if_named(exports, index, name, &symbol) || symbol.st_shndx == SHN_UNDEF)
		return (struct elf_export){ 0 };
	return (struct elf_export){ symbol.st_value, symbol.st_size, index };
}

static struct elf_export find_by_gnu_hash(const struct elf_exports *exports, const char *name)
{
	uint32_t bucket_count = exports->hash_header[0], first_hashed = exports->hash_header[1],
		 filter_words = exports->hash_header[2], hash = 5381;
	for (const char *at = name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;
	uint64_t filter = exports->gnu_hash + sizeof(exports->hash_header), bits;
	struct elf_export found = { 0 };
	if (!filter_words ||
	    !elf_read(exports, filter + hash / 64 % filter_words * sizeof(bits), &bits,
		      sizeof(bits)) ||
	    !(bits >> hash % 64 & bits >> (hash >> exports->hash_header[3] % 32) % 64 & 1))
		return found;
	uint64_t buckets = filter + filter_words * sizeof(bits);
	uint32_t index = word_at(exports, buckets, hash % bucket_count);
	for (int i = 0; index && index >= first_hashed && i < MAX_CHAIN && !found.index; i++) {
		uint32_t entry =
			word_at(exports, buckets, (uint64_t)bucket_count + index - first_hashed);
		if ((entry ^ hash) <= 1)
			found = match(exports, index, name);
		index = entry & 1 ? 0 : index + 1;
	}
	return found;
}

static struct elf_export find_by_sysv_hash(const struct elf_exports *exports, const char *name)
{
	uint32_t bucket_count = exports->hash_header[0], hash = 0;
	for (const char *at = name; *at; at++) {
		hash = (hash << 4) + (uint8_t)*at;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	struct elf_export found = { 0 };
	uint32_t index = word_at(exports, exports->sysv_hash, 2ULL + hash % bucket_count);
	for (int i = 0; index && i < MAX_CHAIN && !found.index; i++) {
		found = match(exports, index, name);
		index = word_at(exports, exports->sysv_hash, 2ULL + bucket_count + index);
	}
	return found;
}

struct elf_export elf_export_find(const struct elf_exports *exports, const char *name)
{
	if (!exports->hash_header[0])
		return (struct elf_export){ 0 };
	return exports->gnu_hash ? find_by_gnu_hash(exports, name)
				 : find_by_sysv_hash(exports, name);
}
