/** @file ELF symbol tables, and the PLT entries that refer to them. */
#pragma once
#include "symbolizer/elf/file.h"
#include "symbolizer/elf/matcher.h"

struct symtab {
	struct symbol_source source;
	const struct elf_file *file;
	struct region entries, strings;
	bool is_full; /**< .symtab, not .dynsym */
};

/** `type` is SHT_SYMTAB or SHT_DYNSYM. @return whether `file`, which may be NULL, has one. */
bool symtab_open(struct symtab *table, const struct elf_file *file, uint32_t type,
		 enum symbol_origin origin);
/** Offer every symbol that may name code. */
void symtab_offer(const struct symtab *table, struct matcher *matcher);
/** Visit every entry until `visit` returns other than 0. @return what it did. */
int symtab_each(const struct symtab *table, int (*visit)(const Elf64_Sym *entry, void *context),
		void *context);
/** Put the name of symbol `index` in `text`, which has MAX_NAME_SIZE bytes. */
void symtab_name(const struct symtab *table, uint64_t index, char *text);
/** The same for the indirect function whose resolver is at `address`. @return whether it is. */
bool symtab_name_indirect(const struct symtab *table, uint64_t address, char *text);

struct plt {
	struct symbol_source source;
	const struct elf_file *file;
	const struct symtab *dynamic, *full;
};

/** Offer each stub of an x86_64 or aarch64 file as "NAME@plt". The tables may be empty. */
void plt_offer(struct plt *plt, const struct elf_file *file, const struct symtab *dynamic,
	       const struct symtab *full, struct matcher *matcher);
