/**
 * @file DWARF units, one at a time, and where their code is.
 *
 * libdwarf allocates for every entry that it passes, and reads every unit before the one asked
 * for. So this code finds the few entries that cover wanted addresses, stepping over the rest by
 * size, and entry.h has libdwarf decode those.
 */
#pragma once
#include "base/reader.h"
#include "base/vec.h"
#include "symbolizer/elf/file.h"

enum dwarf_section {
	SECTION_INFO,
	SECTION_ABBREV,
	SECTION_STR,
	SECTION_STR_OFFSETS,
	SECTION_RNGLISTS,
	SECTION_RANGES,
	SECTION_ADDR,
	SECTION_LINE,
	SECTION_LINE_STR,
	SECTION_ARANGES,
	SECTION_COUNT
};

struct dwarf_file {
	const struct elf_file *elf;
	struct dwarf_file *shared; /**< What dwz factored out, or NULL. */
	bool is_split;
	struct region sections[SECTION_COUNT];
	VEC(uint64_t) unit_ends; /* of the units seen so far */
};

int dwarf_file_open(struct dwarf_file *file, const struct elf_file *elf, bool is_split);
void dwarf_file_drop(struct dwarf_file *file);
/** The offset of the unit that holds `offset` in .debug_info. @return 0 or a negative errno. */
int dwarf_file_find_unit(struct dwarf_file *file, uint64_t offset, uint64_t *out);

/** The size of the unit or table at `offset`, length field and all; 0 if it overruns. */
uint64_t dwarf_table_size(const struct region *section, uint64_t offset);
/** Step over a length field. @return the size of the table's offsets: 4 or 8. */
uint8_t dwarf_read_length(struct reader *reader);

struct dwarf_format {
	uint16_t version;
	uint8_t offset_size, address_size;
};

/** Read a value. Strings and blocks are stepped over, and yield their position. */
uint64_t dwarf_read_form(struct reader *reader, const struct dwarf_format *format, uint64_t form);

struct attribute {
	uint64_t value;
	uint16_t form; /**< 0 if it is absent. */
};

/** The attributes that say where code is; all but the first three and the last are the unit's own.
 */
enum placement {
	AT_LOW_PC,
	AT_HIGH_PC,
	AT_RANGES,
	AT_STMT_LIST,
	AT_ADDR_BASE,
	AT_RANGES_BASE,
	AT_GNU_RANGES_BASE,
	AT_STR_OFFSETS_BASE,
	AT_DWO_ID,
	AT_LOCATION, /**< A variable's, if it is an expression. */
	PLACEMENT_COUNT
};

struct unit {
	struct dwarf_file *file;
	uint64_t offset, size; /**< In .debug_info. */
	struct dwarf_format format;
	uint8_t type;
	uint32_t abbrev_field_at, root_at;
	struct attribute root[PLACEMENT_COUNT];
	uint64_t base_address;
	/** These start at the unit's base; in a split unit, some are its skeleton's. */
	struct region addresses, string_offsets, range_lists;
	uint64_t range_table_at;

	uint8_t *bytes, *abbrev_bytes;
	size_t loaded, abbrev_size;
	VEC(struct abbrev) abbrevs;
	VEC(struct abbrev_step) steps;
	struct entry_reader *reader; /* entry.h's */
};

/** Read a unit's header and root entry. @return 0, -EBADMSG or -ENOMEM; drop it in any case. */
int unit_open(struct unit *unit, struct dwarf_file *file, uint64_t offset);
/** Read the rest of it. */
int unit_load(struct unit *unit);
void unit_drop(struct unit *unit);

/** A function with code, or an inlined call. */
struct code_entry {
	uint64_t offset; /**< In the unit. */
	uint32_t depth;
	bool is_inlined;
	struct attribute at[AT_RANGES + 1];
};

struct unit_walk {
	struct reader reader;
	uint32_t depth;
	uint32_t shallowest; /**< The least depth of any entry since the last one returned. */
};

/** The unit must be loaded. */
struct unit_walk unit_walk_start(const struct unit *unit);
bool unit_walk_next(const struct unit *unit, struct unit_walk *walk, struct code_entry *out);
/** Walk the variables that have a fixed address instead. `*offset` is in the unit. */
bool unit_walk_next_variable(const struct unit *unit, struct unit_walk *walk, uint64_t *offset,
			     uint64_t *address);

/** Call `visit` for each range of code that `at` describes. */
void unit_each_range(const struct unit *unit, const struct attribute *at,
		     void (*visit)(void *context, uint64_t start, uint64_t end), void *context);
/** The value of an attribute of the address class. */
uint64_t unit_address(const struct unit *unit, struct attribute attribute);
