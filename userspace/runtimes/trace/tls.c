#include "userspace/runtimes/trace/tls.h"

#include <elf.h>

enum {
	/* Linkers put the relative ones, which are nearly all, first; so only the last are read. */
	MAX_RELOCATIONS = 64 << 10,
	MAX_NAME_CHECKS = 1024,
	MAX_MODULE = 64 << 10,
	MAX_TLS_SIZE = 1 << 30,
};

struct search {
	const struct elf_exports *exports;
	const char *name;
	struct elf_export own;
	size_t name_checks;
	struct tls_access best;
};

static bool names_variable(struct search *search, uint32_t symbol)
{
	if (search->own.index)
		return symbol == search->own.index;
	return search->name_checks++ < MAX_NAME_CHECKS &&
	       elf_symbol_is_named(search->exports, symbol, search->name);
}

static struct tls_access access_of(struct search *search, const Elf64_Rela *relocation)
{
	uint32_t type = ELF64_R_TYPE(relocation->r_info), symbol = ELF64_R_SYM(relocation->r_info);
	enum tls_model model = type == tls_abi.thread_offset_type ? TLS_INITIAL_EXEC
			       : type == tls_abi.descriptor_type  ? TLS_DESCRIPTOR
			       : type == tls_abi.module_type	  ? TLS_GENERAL_DYNAMIC
								  : TLS_NONE;
	struct tls_access access = { model, relocation->r_offset }, none = { TLS_NONE };
	if (!model || symbol)
		return model && !relocation->r_addend && names_variable(search, symbol) ? access
											: none;
	/* A library that binds its own symbols names none. */
	if (search->own.index && model == TLS_GENERAL_DYNAMIC)
		return (struct tls_access){ TLS_OWN_MODULE, access.slot,
					    (int64_t)search->own.vaddr };
	return search->own.index && (uint64_t)relocation->r_addend == search->own.vaddr ? access
											: none;
}

static void search_table(struct search *search, uint64_t vaddr, uint64_t size)
{
	Elf64_Rela batch[256];
	uint64_t count = size / sizeof(*batch);
	for (uint64_t at = count - MIN(count, MAX_RELOCATIONS), part; at < count; at += part) {
		part = MIN(count - at, ARRAY_LEN(batch));
		if (!elf_read(search->exports, vaddr + at * sizeof(*batch), batch,
			      part * sizeof(*batch)))
			return;
		for (size_t i = 0; i < part; i++) {
			struct tls_access access = access_of(search, &batch[i]);
			if (access.model &&
			    (!search->best.model || access.model < search->best.model))
				search->best = access;
		}
	}
}

struct tls_access tls_access_find(const struct elf_exports *exports, const char *name,
				  struct elf_export own)
{
	struct search search = { exports, name, own };
	search_table(&search, exports->relocations, exports->relocations_size);
	search_table(&search, exports->plt_relocations, exports->plt_relocations_size);
	return search.best;
}

struct tls_access tls_access_of_program(const struct elf_layout *elf, struct elf_export own)
{
	/* The block is placed so that it has the same remainder as its image in the file. */
	uint64_t mask = elf->tls.align - 1, vaddr = elf->tls.vaddr, size = elf->tls.size;
	uint64_t block = tls_abi.gap ? tls_abi.gap + ((vaddr - tls_abi.gap) & mask)
				     : -(size + ((-vaddr - size) & mask));
	return (struct tls_access){ own.vaddr < size ? TLS_LOCAL_EXEC : TLS_NONE, 0,
				    (int64_t)(block + own.vaddr) };
}

static bool is_plausible(const struct tls_place *place)
{
	if (place->module)
		return place->module < MAX_MODULE && (uint64_t)place->offset < MAX_TLS_SIZE;
	uint64_t distance = tls_abi.gap ? (uint64_t)place->offset : -(uint64_t)place->offset;
	return distance && distance >= tls_abi.gap && distance < MAX_TLS_SIZE;
}

/* Its argument is an offset if the module has static TLS. If not, it points to an index. */
static struct tls_place place_of_descriptor(struct target_memory *memory, uint64_t argument,
					    bool is_glibc)
{
	uint64_t index[3] = { 0 };
	if (!target_read(memory, argument, index, (2 + is_glibc) * sizeof(*index)))
		return (struct tls_place){ (int64_t)argument };
	/* Until its first use, a lazy one points to its relocation, which is too large for this. */
	return (struct tls_place){ (int64_t)index[1], index[0] ?: MAX_MODULE, index[2] };
}

bool tls_access_resolve(const struct tls_access *access, struct target_memory *memory,
			uint64_t bias, bool is_glibc, struct tls_place *out)
{
	uint64_t slots[2] = { 0 };
	bool is_pair = access->model == TLS_DESCRIPTOR || access->model == TLS_GENERAL_DYNAMIC;
	if (access->model != TLS_LOCAL_EXEC &&
	    (!target_read(memory, bias + access->slot, slots, (1 + is_pair) * sizeof(*slots)) ||
	     !slots[0]))
		return false;
	if (access->model == TLS_DESCRIPTOR)
		*out = place_of_descriptor(memory, slots[1], is_glibc);
	else if (access->model == TLS_INITIAL_EXEC)
		*out = (struct tls_place){ (int64_t)slots[0] };
	else
		*out = (struct tls_place){ is_pair ? (int64_t)slots[1] : access->offset, slots[0] };
	return is_plausible(out);
}
