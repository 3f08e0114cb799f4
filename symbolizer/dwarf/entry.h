/** @file What an entry says, decoded by libdwarf. No other file calls it. */
#pragma once
#include "symbolizer/dwarf/unit.h"

/** Where a string is: the bytes from its start on. Empty for none. */
typedef struct region dwarf_string;

struct entry {
	dwarf_string name, linkage_name, directory, dwo_name;
	uint32_t decl_file, decl_line, call_file, call_line, call_column, discriminator;
	/** The abstract origin or the specification, which says more; NULL for none. */
	struct dwarf_file *origin_file;
	uint64_t origin_offset;
};

/** `offset` is within the unit, which this loads. @return 0, -EBADMSG or -ENOMEM. */
int entry_read(struct unit *unit, uint64_t offset, struct entry *out);
void entry_reader_free(struct entry_reader *reader);
