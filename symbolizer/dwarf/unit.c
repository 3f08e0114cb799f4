#include "symbolizer/dwarf/unit.h"

#include <dwarf.h>
#include <stdio.h>

#include "symbolizer/addresses.h"
#include "symbolizer/dwarf/entry.h"

enum {
	ROOT_BYTES = 1024,
	FIRST_ABBREV_BYTES = 4096,
	MAX_ABBREV_CODE = 1 << 20,
	VARIABLE_SIZE = -1,
};

/* An abbreviation is compiled to the few values that must be read, and the gaps between them. */
struct abbrev {
	uint32_t first_step, step_count, last_gap;
	uint16_t tag; /* 0 for an unused code */
	bool has_children, has_code;
};

struct abbrev_step {
	uint32_t gap;
	uint16_t form, placement;
	int64_t constant;
};

int dwarf_file_open(struct dwarf_file *file, const struct elf_file *elf, bool is_split)
{
	static const char *const names[SECTION_COUNT] = { "info",	 "abbrev",   "str",
							  "str_offsets", "rnglists", "ranges",
							  "addr",	 "line",     "line_str",
							  "aranges" };
	*file = (struct dwarf_file){ .elf = elf, .is_split = is_split };
	for (size_t i = 0; i < (is_split ? SECTION_RANGES : SECTION_COUNT); i++) {
		char name[24];
		snprintf(name, sizeof(name), "%s%s", names[i], is_split ? ".dwo" : "");
		int rc = elf_file_debug(elf, name, &file->sections[i]);
		if (rc < 0)
			return rc;
	}
	return 0;
}

void dwarf_file_drop(struct dwarf_file *file)
{
	vec_free(&file->unit_ends);
}

uint64_t dwarf_table_size(const struct region *section, uint64_t offset)
{
	uint64_t length = region_number(section, offset, 4), field = 4;
	if (length == UINT32_MAX) {
		length = region_number(section, offset + 4, 8);
		field = 12;
	}
	uint64_t left = region_from(*section, offset).size;
	return left >= field && length <= left - field ? length + field : 0;
}

uint8_t dwarf_read_length(struct reader *reader)
{
	if (reader_le32(reader) != UINT32_MAX)
		return 4;
	reader_take(reader, 8);
	return 8;
}

int dwarf_file_find_unit(struct dwarf_file *file, uint64_t offset, uint64_t *out)
{
	__auto_type ends = &file->unit_ends;
	for (uint64_t end = ends->count ? ends->items[ends->count - 1] : 0; end <= offset;) {
		uint64_t size = dwarf_table_size(&file->sections[SECTION_INFO], end);
		if (!size)
			return -EBADMSG;
		end += size;
		if (vec_push(ends, end) < 0)
			return -ENOMEM;
	}
	size_t index = addresses_from((struct addresses){ ends->items, ends->count }, offset + 1);
	*out = index ? ends->items[index - 1] : 0;
	return 0;
}

static inline int form_size(const struct dwarf_format *format, uint64_t form)
{
	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
	case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
	case DW_FORM_strx2:
	case DW_FORM_addrx2:
		return 2;
	case DW_FORM_strx3:
	case DW_FORM_addrx3:
		return 3;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
	case DW_FORM_strx4:
	case DW_FORM_addrx4:
		return 4;
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sup8:
	case DW_FORM_ref_sig8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_addr:
		return format->address_size;
	case DW_FORM_ref_addr:
		return format->version == 2 ? format->address_size : format->offset_size;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return format->offset_size;
	default:
		return VARIABLE_SIZE;
	}
}

uint64_t dwarf_read_form(struct reader *reader, const struct dwarf_format *format, uint64_t form)
{
	uint64_t position = reader->pos;
	switch (form) {
	case DW_FORM_udata:
	case DW_FORM_sdata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		return reader_uleb(reader);
	case DW_FORM_string:
		reader_string(reader);
		return position;
	case DW_FORM_exprloc:
	case DW_FORM_block:
		reader_take(reader, reader_uleb(reader));
		return position;
	case DW_FORM_block1:
	case DW_FORM_block2:
	case DW_FORM_block4:
		reader_take(reader, form == DW_FORM_block1   ? reader_u8(reader)
				    : form == DW_FORM_block2 ? reader_le16(reader)
							     : reader_le32(reader));
		return position;
	case DW_FORM_data16:
		reader_take(reader, 16);
		return position;
	default:
		break;
	}
	int size = form_size(format, form);
	reader->failed |= size == VARIABLE_SIZE;
	return size == 8   ? reader_le64(reader)
	       : size == 4 ? reader_le32(reader)
			   : reader_le(reader, MAX(size, 0));
}

static enum placement placement_of(uint64_t attribute)
{
	switch (attribute) {
	case DW_AT_low_pc:
		return AT_LOW_PC;
	case DW_AT_high_pc:
		return AT_HIGH_PC;
	case DW_AT_ranges:
		return AT_RANGES;
	case DW_AT_stmt_list:
		return AT_STMT_LIST;
	case DW_AT_addr_base:
	case DW_AT_GNU_addr_base:
		return AT_ADDR_BASE;
	case DW_AT_rnglists_base:
		return AT_RANGES_BASE;
	case DW_AT_GNU_ranges_base:
		return AT_GNU_RANGES_BASE;
	case DW_AT_str_offsets_base:
		return AT_STR_OFFSETS_BASE;
	case DW_AT_GNU_dwo_id:
		return AT_DWO_ID;
	default:
		return PLACEMENT_COUNT;
	}
}

static int compile_abbrev(struct unit *unit, struct reader *reader, struct abbrev *abbrev)
{
	uint64_t tag = reader_uleb(reader);
	*abbrev = (struct abbrev){ .first_step = unit->steps.count,
				   .tag = tag,
				   .has_children = reader_u8(reader) };
	bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
	bool is_root = tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit ||
		       tag == DW_TAG_partial_unit;
	for (uint64_t attribute, form;
	     attribute = reader_uleb(reader), form = reader_uleb(reader), attribute || form;) {
		/* Older libdwarf cannot read these references, so it is shown plain numbers. */
		if (form == DW_FORM_ref_sup4 || form == DW_FORM_ref_sup8)
			unit->abbrev_bytes[reader->pos - 1] =
				form == DW_FORM_ref_sup4 ? DW_FORM_data4 : DW_FORM_data8;
		int64_t constant = form == DW_FORM_implicit_const ? reader_sleb(reader) : 0;
		enum placement placement =
			is_function || is_root ? placement_of(attribute) : PLACEMENT_COUNT;
		if (tag == DW_TAG_variable && attribute == DW_AT_location &&
		    (form == DW_FORM_exprloc || form == DW_FORM_block1))
			placement = AT_LOCATION;
		int size = form_size(&unit->format, form);
		if (size != VARIABLE_SIZE && placement == PLACEMENT_COUNT) {
			abbrev->last_gap += size;
			continue;
		}
		abbrev->has_code |= is_function && placement <= AT_RANGES;
		abbrev->step_count++;
		struct abbrev_step step = { EXCHANGE(abbrev->last_gap, 0), form, placement,
					    constant };
		if (vec_push(&unit->steps, step) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* @return 0, -ENOMEM, or -EBADMSG if the table does not end within `reader`. */
static int compile_abbrevs(struct unit *unit, struct reader reader)
{
	unit->abbrevs.count = unit->steps.count = 0;
	for (uint64_t code; (code = reader_uleb(&reader));) {
		if (code > MAX_ABBREV_CODE)
			return -EBADMSG;
		while (unit->abbrevs.count <= code)
			if (vec_push(&unit->abbrevs, (struct abbrev){ 0 }) < 0)
				return -ENOMEM;
		if (compile_abbrev(unit, &reader, &unit->abbrevs.items[code]) < 0)
			return -ENOMEM;
	}
	unit->abbrev_size = reader.pos;
	return reader.failed ? -EBADMSG : 0;
}

static int read_abbrevs(struct unit *unit, struct region table)
{
	for (uint64_t size = FIRST_ABBREV_BYTES;; size *= 8) {
		struct region part = region_slice(table, 0, size);
		free(MOVE(unit->abbrev_bytes));
		int rc = region_load(&part, &unit->abbrev_bytes)
				 ?: compile_abbrevs(unit, reader_of(unit->abbrev_bytes, part.size));
		if (rc != -EBADMSG || size >= table.size)
			return rc;
	}
}

/* Step over one entry, and store the first `wanted` of its placements. */
static inline void read_entry(const struct unit *unit, struct reader *reader,
			      const struct abbrev *abbrev, struct attribute *at, size_t wanted)
{
	for (uint32_t i = 0; i < abbrev->step_count; i++) {
		const struct abbrev_step *step = &unit->steps.items[abbrev->first_step + i];
		reader_take(reader, step->gap);
		uint64_t form = step->form == DW_FORM_indirect ? reader_uleb(reader) : step->form;
		uint64_t value = dwarf_read_form(reader, &unit->format, form) + step->constant;
		if (step->placement < wanted)
			at[step->placement] = (struct attribute){ value, form };
	}
	reader_take(reader, abbrev->last_gap);
}

static inline const struct abbrev *find_abbrev(const struct unit *unit, uint64_t code)
{
	return code < unit->abbrevs.count && unit->abbrevs.items[code].tag
		       ? &unit->abbrevs.items[code]
		       : NULL;
}

static int load_bytes(struct unit *unit, uint64_t size)
{
	struct region bytes = region_slice(unit->file->sections[SECTION_INFO], unit->offset,
					   MIN(size, unit->size));
	if (unit->loaded == bytes.size)
		return 0;
	free(MOVE(unit->bytes));
	int rc = region_load(&bytes, &unit->bytes);
	unit->loaded = rc < 0 ? 0 : bytes.size;
	return rc;
}

int unit_load(struct unit *unit)
{
	return load_bytes(unit, unit->size);
}

static int read_header(struct unit *unit, uint64_t *abbrev_offset)
{
	struct reader reader = reader_of(unit->bytes, unit->loaded);
	struct dwarf_format *format = &unit->format;
	format->offset_size = dwarf_read_length(&reader);
	format->version = reader_le16(&reader);
	unit->type = DW_UT_compile;
	if (format->version >= 5) {
		unit->type = reader_u8(&reader);
		format->address_size = reader_u8(&reader);
	}
	unit->abbrev_field_at = reader.pos;
	*abbrev_offset = reader_le(&reader, format->offset_size);
	if (format->version < 5)
		format->address_size = reader_u8(&reader);
	if (unit->type == DW_UT_skeleton || unit->type == DW_UT_split_compile)
		unit->root[AT_DWO_ID] = (struct attribute){ reader_le64(&reader), DW_FORM_data8 };
	unit->root_at = reader.pos;
	bool is_valid = !reader.failed && format->version >= 2 && format->version <= 5 &&
			(format->address_size == 4 || format->address_size == 8) &&
			unit->type != DW_UT_type && unit->type != DW_UT_split_type;
	return is_valid ? 0 : -EBADMSG;
}

static bool read_root(struct unit *unit)
{
	struct reader reader = unit_walk_start(unit).reader;
	const struct abbrev *abbrev = find_abbrev(unit, reader_uleb(&reader));
	if (abbrev)
		read_entry(unit, &reader, abbrev, unit->root, PLACEMENT_COUNT);
	return abbrev && !reader.failed;
}

static void apply_bases(struct unit *unit)
{
	const struct region *sections = unit->file->sections;
	bool is_5 = unit->format.version >= 5, is_64 = unit->format.offset_size == 8;
	uint64_t strings_at = unit->root[AT_STR_OFFSETS_BASE].value;
	unit->range_table_at = unit->root[AT_RANGES_BASE].value;
	if (unit->file->is_split && is_5) { /* its tables are the only ones, after their headers */
		strings_at = is_64 ? 16 : 8;
		unit->range_table_at = is_64 ? 20 : 12;
	}
	unit->string_offsets = region_from(sections[SECTION_STR_OFFSETS], strings_at);
	unit->addresses = region_from(sections[SECTION_ADDR], unit->root[AT_ADDR_BASE].value);
	unit->range_lists = sections[is_5 ? SECTION_RNGLISTS : SECTION_RANGES];
	unit->base_address = unit_address(unit, unit->root[AT_LOW_PC]);
}

int unit_open(struct unit *unit, struct dwarf_file *file, uint64_t offset)
{
	*unit = (struct unit){ file, offset,
			       dwarf_table_size(&file->sections[SECTION_INFO], offset) };
	uint64_t abbrev_offset = 0;
	int rc = load_bytes(unit, ROOT_BYTES) ?: read_header(unit, &abbrev_offset);
	if (rc < 0 || (rc = read_abbrevs(unit, region_from(file->sections[SECTION_ABBREV],
							   abbrev_offset))) < 0)
		return rc;
	if (!read_root(unit) && ((rc = unit_load(unit)) < 0 || !read_root(unit)))
		return rc ?: -EBADMSG;
	apply_bases(unit);
	return 0;
}

void unit_drop(struct unit *unit)
{
	entry_reader_free(unit->reader);
	free(unit->bytes);
	free(unit->abbrev_bytes);
	vec_free(&unit->abbrevs);
	vec_free(&unit->steps);
	*unit = (struct unit){ 0 };
}

struct unit_walk unit_walk_start(const struct unit *unit)
{
	struct unit_walk walk = { reader_of(unit->bytes, unit->loaded) };
	reader_seek(&walk.reader, unit->root_at);
	return walk;
}

bool unit_walk_next(const struct unit *unit, struct unit_walk *walk, struct code_entry *out)
{
	struct reader *reader = &walk->reader;
	for (walk->shallowest = walk->depth; reader_left(reader);) {
		uint64_t offset = reader->pos, code = reader_uleb(reader);
		if (!code) {
			walk->depth -= walk->depth > 0;
			walk->shallowest = MIN(walk->shallowest, walk->depth);
			continue;
		}
		const struct abbrev *abbrev = find_abbrev(unit, code);
		if (!abbrev)
			return false;
		walk->depth += abbrev->has_children;
		if (!abbrev->has_code) {
			read_entry(unit, reader, abbrev, NULL, 0);
			continue;
		}
		*out = (struct code_entry){ offset, walk->depth - abbrev->has_children,
					    abbrev->tag == DW_TAG_inlined_subroutine };
		read_entry(unit, reader, abbrev, out->at, ARRAY_LEN(out->at));
		return !reader->failed;
	}
	return false;
}

/* An address, and at most an offset from it, as for globals that were merged into one block. */
static bool read_fixed_location(const struct unit *unit, struct attribute location,
				uint64_t *address)
{
	struct reader reader = reader_of(unit->bytes, unit->loaded);
	reader_seek(&reader, location.value);
	reader = reader_slice(&reader, location.form == DW_FORM_block1 ? reader_u8(&reader)
								       : reader_uleb(&reader));
	uint8_t operation = reader_u8(&reader);
	if (operation == DW_OP_addr)
		*address = reader_le(&reader, unit->format.address_size);
	else if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index)
		*address = unit_address(unit,
					(struct attribute){ reader_uleb(&reader), DW_FORM_addrx });
	else
		return false;
	if (reader_left(&reader) && reader.data[reader.pos] == DW_OP_plus_uconst &&
	    reader_take(&reader, 1))
		*address += reader_uleb(&reader);
	return !reader.failed && !reader_left(&reader);
}

bool unit_walk_next_variable(const struct unit *unit, struct unit_walk *walk, uint64_t *offset,
			     uint64_t *address)
{
	struct reader *reader = &walk->reader;
	while (reader_left(reader)) {
		*offset = reader->pos;
		uint64_t code = reader_uleb(reader);
		const struct abbrev *abbrev = find_abbrev(unit, code);
		if (!code)
			continue;
		if (!abbrev)
			return false;
		struct attribute at[PLACEMENT_COUNT];
		at[AT_LOCATION].form = 0;
		read_entry(unit, reader, abbrev, at, ARRAY_LEN(at));
		if (at[AT_LOCATION].form && read_fixed_location(unit, at[AT_LOCATION], address))
			return true;
	}
	return false;
}
