/*
 * libdwarf is shown each unit as an object file of its own, through its object-access interface.
 * That spares it all the units before, and bounds its memory by one unit.
 */
#include "symbolizer/dwarf/entry.h"

#include <dwarf.h>
#include <libdwarf.h>
#include <sys/mman.h>

/* The sections of that object. */
enum {
	VIEW_NONE,
	VIEW_INFO,
	VIEW_ABBREV,
	VIEW_STR,
	VIEW_LINE_STR,
	VIEW_ADDR,
	VIEW_STR_OFFSETS,
	VIEW_COUNT
};

static const char *const view_names[VIEW_COUNT] = { "",
						    ".debug_info",
						    ".debug_abbrev",
						    ".debug_str",
						    ".debug_line_str",
						    ".debug_addr",
						    ".debug_str_offsets" };

/* The interface changed with the first numbered release, 0.1. */
#ifdef DW_LIBDWARF_VERSION_MAJOR
typedef Dwarf_Obj_Access_Interface_a object_interface;
#if DW_LIBDWARF_VERSION_MAJOR > 0 || DW_LIBDWARF_VERSION_MINOR >= 8
typedef Dwarf_Unsigned section_index;
#else
typedef Dwarf_Half section_index;
#endif
#else
typedef Dwarf_Obj_Access_Interface object_interface;
typedef Dwarf_Half section_index;
#endif

struct entry_reader {
	const struct unit *unit;
	object_interface interface;
	Dwarf_Debug debug;
	Dwarf_Error error;
	struct view_section {
		uint8_t *data;
		uint64_t size;
	} sections[VIEW_COUNT];
};

static Dwarf_Small get_offset_size(void *reader)
{
	return ((struct entry_reader *)reader)->unit->format.offset_size;
}

static Dwarf_Small get_address_size(void *reader)
{
	return ((struct entry_reader *)reader)->unit->format.address_size;
}

static Dwarf_Unsigned get_section_count(void *reader)
{
	return VIEW_COUNT;
}

static int load_section(void *reader, section_index index, Dwarf_Small **data, int *error)
{
	*data = ((struct entry_reader *)reader)->sections[index].data;
	return DW_DLV_OK;
}

#ifdef DW_LIBDWARF_VERSION_MAJOR
static int get_section(void *reader, section_index index, Dwarf_Obj_Access_Section_a *out,
		       int *error)
{
	*out = (Dwarf_Obj_Access_Section_a){
		.as_name = view_names[index],
		.as_type = SHT_PROGBITS,
		.as_size = ((struct entry_reader *)reader)->sections[index].size
	};
	return DW_DLV_OK;
}

static Dwarf_Small get_byte_order(void *reader)
{
	return DW_END_little;
}

static Dwarf_Unsigned get_file_size(void *reader)
{
	return INT64_MAX;
}

static const Dwarf_Obj_Access_Methods_a methods = { get_section,     get_byte_order,
						    get_offset_size, get_address_size,
						    get_file_size,   get_section_count,
						    load_section };
#define finish_object(debug) dwarf_object_finish(debug)
#else
static int get_section(void *reader, section_index index, Dwarf_Obj_Access_Section *out, int *error)
{
	*out = (Dwarf_Obj_Access_Section){
		.name = view_names[index],
		.type = SHT_PROGBITS,
		.size = ((struct entry_reader *)reader)->sections[index].size
	};
	return DW_DLV_OK;
}

static Dwarf_Endianness get_byte_order(void *reader)
{
	return DW_OBJECT_LSB;
}

static const Dwarf_Obj_Access_Methods methods = { get_section,	     get_byte_order,
						  get_offset_size,   get_address_size,
						  get_section_count, load_section };
#define finish_object(debug) dwarf_object_finish(debug, &(Dwarf_Error){ 0 })
#endif

static bool succeeded(struct entry_reader *reader, int status)
{
	if (status == DW_DLV_ERROR && reader->error)
		dwarf_dealloc_error(reader->debug, MOVE(reader->error));
	return status == DW_DLV_OK;
}

/* Some versions crash unless every call is given a place for its error. */
#define CALL(reader, function, ...) succeeded(reader, function(__VA_ARGS__, &(reader)->error))

/*
 * Zeros that take no memory stand in for the tables that all units share, which may be huge.
 * libdwarf then tells where a string is, and the caller reads only those that it needs.
 */
#define BLANK_SIZE (16ULL << 30)

static uint8_t *blank(void)
{
	static void *zeros = MAP_FAILED;
	if (zeros == MAP_FAILED)
		zeros = mmap(NULL, BLANK_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return zeros == MAP_FAILED ? NULL : zeros;
}

static int entry_reader_open(struct unit *unit)
{
	int rc = unit_load(unit);
	if (rc < 0)
		return rc;
	struct entry_reader *reader = blank() ? calloc(1, sizeof(*reader)) : NULL;
	if (!reader)
		return -ENOMEM;
	unit->reader = reader;
	reader->unit = unit;
	reader->interface = (object_interface){ reader, &methods };
	memset(unit->bytes + unit->abbrev_field_at, 0, unit->format.offset_size);
	reader->sections[VIEW_INFO] = (struct view_section){ unit->bytes, unit->size };
	reader->sections[VIEW_ABBREV] =
		(struct view_section){ unit->abbrev_bytes, unit->abbrev_size };
	for (size_t i = VIEW_STR; i < VIEW_COUNT; i++)
		reader->sections[i] = (struct view_section){ blank(), BLANK_SIZE };
	dwarf_set_de_alloc_flag(0); /* everything is released here, so it need not keep track */
	return CALL(reader, dwarf_object_init_b, &reader->interface, NULL, NULL,
		    DW_GROUPNUMBER_BASE, &reader->debug)
		       ? 0
		       : -ENOMEM;
}

void entry_reader_free(struct entry_reader *reader)
{
	if (reader && reader->debug)
		finish_object(reader->debug);
	free(reader);
}

static dwarf_string read_string(const struct unit *unit, Dwarf_Attribute attribute, Dwarf_Half form)
{
	const struct region *sections = unit->file->sections;
	Dwarf_Unsigned number;
	char *text;
	switch (form) {
	case DW_FORM_string:
		if (!CALL(unit->reader, dwarf_formstring, attribute, &text))
			break;
		return region_from(sections[SECTION_INFO],
				   unit->offset + ((uint8_t *)text - unit->bytes));
	case DW_FORM_strp:
	case DW_FORM_line_strp:
		if (!CALL(unit->reader, dwarf_formstring, attribute, &text))
			break;
		return region_from(sections[form == DW_FORM_strp ? SECTION_STR : SECTION_LINE_STR],
				   (uint8_t *)text - blank());
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
		if (!unit->file->shared ||
		    !CALL(unit->reader, dwarf_global_formref, attribute, &number))
			break;
		return region_from(unit->file->shared->sections[SECTION_STR], number);
	default:
		if (!CALL(unit->reader, dwarf_get_debug_str_index, attribute, &number))
			break;
		size_t size = unit->format.offset_size;
		if (number >= unit->string_offsets.size / size)
			break;
		return region_from(sections[SECTION_STR],
				   region_number(&unit->string_offsets, number * size, size));
	}
	return (dwarf_string){ 0 };
}

static void read_origin(const struct unit *unit, Dwarf_Attribute attribute, Dwarf_Half form,
			struct entry *out)
{
	Dwarf_Off offset;
	bool is_number = form == DW_FORM_data4 || form == DW_FORM_data8; /* DW_FORM_ref_sup* */
	if (form == DW_FORM_ref_sig8 ||
	    !(is_number ? CALL(unit->reader, dwarf_formudata, attribute, &offset)
			: CALL(unit->reader, dwarf_global_formref, attribute, &offset)))
		return;
	bool is_shared = is_number || form == DW_FORM_GNU_ref_alt;
	out->origin_file = is_shared ? unit->file->shared : unit->file;
	out->origin_offset = offset + (is_shared || form == DW_FORM_ref_addr ? 0 : unit->offset);
}

static uint32_t read_number(const struct unit *unit, Dwarf_Attribute attribute, Dwarf_Half form)
{
	Dwarf_Unsigned value = 0;
	if (form == DW_FORM_implicit_const || form == DW_FORM_sdata)
		CALL(unit->reader, dwarf_formsdata, attribute, (Dwarf_Signed *)&value);
	else
		CALL(unit->reader, dwarf_formudata, attribute, &value);
	return value;
}

static void read_attribute(const struct unit *unit, Dwarf_Attribute attribute, struct entry *out)
{
	Dwarf_Half name, form;
	if (!CALL(unit->reader, dwarf_whatattr, attribute, &name) ||
	    !CALL(unit->reader, dwarf_whatform, attribute, &form))
		return;
	if (name == DW_AT_name)
		out->name = read_string(unit, attribute, form);
	else if (name == DW_AT_linkage_name || name == DW_AT_MIPS_linkage_name)
		out->linkage_name = read_string(unit, attribute, form);
	else if (name == DW_AT_comp_dir)
		out->directory = read_string(unit, attribute, form);
	else if (name == DW_AT_dwo_name || name == DW_AT_GNU_dwo_name)
		out->dwo_name = read_string(unit, attribute, form);
	else if (name == DW_AT_abstract_origin || name == DW_AT_specification)
		read_origin(unit, attribute, form, out);
	else if (name == DW_AT_decl_file)
		out->decl_file = read_number(unit, attribute, form);
	else if (name == DW_AT_decl_line)
		out->decl_line = read_number(unit, attribute, form);
	else if (name == DW_AT_call_file)
		out->call_file = read_number(unit, attribute, form);
	else if (name == DW_AT_call_line)
		out->call_line = read_number(unit, attribute, form);
	else if (name == DW_AT_call_column)
		out->call_column = read_number(unit, attribute, form);
	else if (name == DW_AT_GNU_discriminator)
		out->discriminator = read_number(unit, attribute, form);
}

int entry_read(struct unit *unit, uint64_t offset, struct entry *out)
{
	*out = (struct entry){ .decl_file = UINT32_MAX, .call_file = UINT32_MAX };
	int rc = unit->reader ? 0 : entry_reader_open(unit);
	if (rc < 0 || !unit->reader->debug)
		return rc ?: -ENOMEM;
	Dwarf_Debug debug = unit->reader->debug;
	Dwarf_Die die;
	Dwarf_Attribute *attributes;
	Dwarf_Signed count;
	errno = 0;
	if (offset < unit->root_at || offset >= unit->size ||
	    !CALL(unit->reader, dwarf_offdie_b, debug, offset, true, &die))
		return errno == ENOMEM ? -ENOMEM : -EBADMSG;
	if (CALL(unit->reader, dwarf_attrlist, die, &attributes, &count)) {
		for (Dwarf_Signed i = 0; i < count; i++) {
			read_attribute(unit, attributes[i], out);
			dwarf_dealloc_attribute(attributes[i]);
		}
		dwarf_dealloc(debug, attributes, DW_DLA_LIST);
	}
	dwarf_dealloc_die(die);
	return errno == ENOMEM ? -ENOMEM : 0;
}
