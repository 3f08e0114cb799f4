#include "userspace/runtimes/hotspot/layout.h"

#include <errno.h>
#include <stdio.h>

#include "base/reader.h"

enum {
	MAX_ROWS = 4096,
	MAX_STRIDE = 128,
	MAX_NAME_SIZE = 64,
	PAGE = 4096,
	CACHED_PAGES = 32,
};

/* Names are separated by spaces: they have changed from version to version. */
static const struct wanted {
	const char *types, *members; /* without members: the type's size */
	bool is_optional;
} wanted[JVM_FIELD_COUNT] = {
	[STATIC_HEAPS] = { "CodeCache", "_heaps" },
	[STATIC_CALL_STUB_RETURN] = { "StubRoutines", "_call_stub_return_address" },
	[STATIC_INTERPRETER] = { "AbstractInterpreter", "_code" },
	[STATIC_MAJOR_VERSION] = { "Abstract_VM_Version", "_vm_major_version" },
	[STATIC_COUNTERS] = { "PerfMemory", "_prologue", true },

	[SIZE_OF_BLOCK_HEADER] = { "HeapBlock" },
	[SIZE_OF_CONST_METHOD] = { "ConstMethod" },
	[SIZE_OF_POOL] = { "ConstantPool" },
	[SIZE_OF_PC_DESC] = { "PcDesc" },

	[ARRAY_LENGTH] = { "GrowableArrayBase GenericGrowableArray", "_len" },
	[ARRAY_ITEMS] = { "GrowableArray<int>", "_data" },
	[HEAP_MEMORY] = { "CodeHeap", "_memory" },
	[HEAP_SEGMENT_MAP] = { "CodeHeap", "_segmap" },
	[HEAP_SEGMENT_SHIFT] = { "CodeHeap", "_log2_segment_size" },
	[SPACE_START] = { "VirtualSpace", "_low_boundary" },
	[SPACE_END] = { "VirtualSpace", "_high_boundary" },
	[QUEUE_BUFFER] = { "StubQueue", "_stub_buffer" },
	[QUEUE_END] = { "StubQueue", "_queue_end" },
	[CODELET_SIZE] = { "InterpreterCodelet", "_size" },
	[CODELET_DESCRIPTION] = { "InterpreterCodelet", "_description" },

	[BLOCK_IS_USED] = { "HeapBlock::Header", "_used" },
	[BLOB_NAME] = { "CodeBlob", "_name" },
	[BLOB_SIZE] = { "CodeBlob", "_size" },
	[BLOB_CODE] = { "CodeBlob", "_code_begin _code_offset" },
	[BLOB_DATA] = { "CodeBlob", "_data_offset" },
	[BLOB_FRAME_COMPLETE] = { "CodeBlob", "_frame_complete_offset" },
	[BLOB_FRAME_WORDS] = { "CodeBlob", "_frame_size" },
	[BLOB_MUTABLE_DATA] = { "CodeBlob", "_mutable_data", true },
	[BLOB_RELOCATION_SIZE] = { "CodeBlob", "_relocation_size", true },
	[NMETHOD_METHOD] = { "nmethod CompiledMethod", "_method" },
	[NMETHOD_COMPILE_ID] = { "nmethod", "_compile_id" },
	[NMETHOD_VERIFIED_ENTRY] = { "nmethod", "_verified_entry_point _verified_entry_offset" },
	[NMETHOD_OSR_ENTRY] = { "nmethod", "_osr_entry_point" },
	[NMETHOD_DEOPT_HANDLER] = { "nmethod CompiledMethod",
				    "_deopt_handler_begin _deopt_handler_offset "
				    "_deopt_handler_entry_offset" },
	[NMETHOD_DEOPT_MH_HANDLER] = { "nmethod CompiledMethod",
				       "_deopt_mh_handler_begin _deopt_mh_handler_offset", true },
	[NMETHOD_ORIGINAL_PC] = { "nmethod", "_orig_pc_offset" },
	[NMETHOD_METADATA] = { "nmethod", "_metadata_offset", true },
	[NMETHOD_IMMUTABLE_DATA] = { "nmethod", "_immutable_data", true },
	[NMETHOD_DEPENDENCIES] = { "nmethod", "_dependencies_offset", true },
	[NMETHOD_PC_DESCS] = { "nmethod", "_scopes_pcs_offset" },
	[NMETHOD_SCOPES] = { "nmethod CompiledMethod", "_scopes_data_begin _scopes_data_offset" },
	[PC_DESC_OFFSET] = { "PcDesc", "_pc_offset" },
	[PC_DESC_SCOPE] = { "PcDesc", "_scope_decode_offset" },

	[METHOD_CONST_METHOD] = { "Method", "_constMethod" },
	[CONST_METHOD_POOL] = { "ConstMethod", "_constants" },
	[CONST_METHOD_WORDS] = { "ConstMethod", "_constMethod_size" },
	[CONST_METHOD_FLAGS] = { "ConstMethod", "_flags _flags._flags" },
	[CONST_METHOD_CODE_SIZE] = { "ConstMethod", "_code_size" },
	[CONST_METHOD_NAME_INDEX] = { "ConstMethod", "_name_index" },
	[POOL_HOLDER] = { "ConstantPool", "_pool_holder" },
	[POOL_SOURCE_INDEX] = { "ConstantPool", "_source_file_name_index", true },
	[CLASS_NAME] = { "Klass", "_name" },
	[CLASS_SOURCE_INDEX] = { "InstanceKlass", "_source_file_name_index", true },
	[SYMBOL_LENGTH] = { "Symbol", "_length" },
	[SYMBOL_BODY] = { "Symbol", "_body" },
};

static uint64_t export_of(const struct elf_exports *exports, const char *table, const char *rest)
{
	char name[MAX_NAME_SIZE];
	snprintf(name, sizeof(name), "gHotSpotVM%s%s", table, rest);
	return elf_export_find(exports, name).vaddr;
}

static struct jvm_table table_of(const struct elf_exports *exports, const char *table,
				 const char *value_column)
{
	return (struct jvm_table){ export_of(exports, table, "s"),
				   export_of(exports, table, "EntryArrayStride"),
				   export_of(exports, table, "EntryTypeNameOffset"),
				   export_of(exports, table, "EntryFieldNameOffset"),
				   export_of(exports, table, "EntryTypeStringOffset"),
				   export_of(exports, table, value_column),
				   export_of(exports, table, "EntryAddressOffset") };
}

bool jvm_tables_find(const struct elf_exports *exports, struct jvm_tables *out)
{
	if (!elf_export_find(exports, "gHotSpotVMStructs").vaddr)
		return false;
	out->members = table_of(exports, "Struct", "EntryOffsetOffset");
	out->types = table_of(exports, "Type", "EntrySizeOffset");
	return true;
}

/* The tables are thousands of small pieces on a few dozen pages. */
struct pages {
	struct target_memory *memory;
	uint64_t bias;
	uint64_t numbers[CACHED_PAGES];
	size_t sizes[CACHED_PAGES];
	uint8_t bytes[CACHED_PAGES][PAGE + MAX_STRIDE];
};

/* Up to MAX_STRIDE bytes, until the next call. */
static struct reader bytes_at(struct pages *pages, uint64_t address)
{
	uint64_t number = address / PAGE, slot = number % CACHED_PAGES;
	if (EXCHANGE(pages->numbers[slot], number + 1) != number + 1)
		pages->sizes[slot] = target_read_some(pages->memory, number * PAGE,
						      pages->bytes[slot], sizeof(*pages->bytes));
	struct reader bytes = reader_of(pages->bytes[slot], pages->sizes[slot]);
	reader_seek(&bytes, address % PAGE);
	return bytes;
}

static uint64_t word_at(struct pages *pages, uint64_t address)
{
	struct reader bytes = bytes_at(pages, address);
	return reader_le64(&bytes);
}

static uint64_t cell_at(struct pages *pages, uint64_t row, uint64_t column)
{
	return column ? word_at(pages, row + word_at(pages, pages->bias + column)) : 0;
}

struct name {
	char text[MAX_NAME_SIZE];
};

static struct name name_at(struct pages *pages, uint64_t row, uint64_t column)
{
	struct name name = { "" };
	uint64_t address = cell_at(pages, row, column);
	if (address) {
		struct reader bytes = bytes_at(pages, address);
		const char *text = reader_string(&bytes);
		memcpy(name.text, text, strnlen(text, sizeof(name.text) - 1));
	}
	return name;
}

static bool is_among(const char *name, const char *names)
{
	size_t length = strlen(name);
	for (const char *at = names; length && (at = strstr(at, name)); at += length)
		if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

static uint8_t width_of(const char *type)
{
	if (strchr(type, '*') || is_among(type, "address"))
		return 8;
	return is_among(type, "bool")						? 1
	       : is_among(type, "u2 int16_t uint16_t") || strstr(type, "short") ? 2
										: 4;
}

static void take_row(struct pages *pages, const struct jvm_table *table, uint64_t row,
		     uint64_t fields, struct jvm_layout *layout)
{
	struct name member = name_at(pages, row, table->member);
	for (; fields; fields &= fields - 1) {
		enum jvm_field field = __builtin_ctzll(fields);
		if (wanted[field].members ? !is_among(member.text, wanted[field].members)
					  : table->member != 0)
			continue;
		layout->at[field] = cell_at(
			pages, row, field <= STATIC_COUNTERS ? table->address : table->value);
		layout->width[field] = width_of(name_at(pages, row, table->member_type).text);
	}
}

static int read_table(struct pages *pages, const struct jvm_table *table, struct jvm_layout *layout)
{
	_Static_assert(JVM_FIELD_COUNT <= 64, "a bit for each");
	if (!table->rows || !table->stride || !table->type)
		return -ENOTSUP;
	uint64_t row = word_at(pages, pages->bias + table->rows);
	uint64_t stride = word_at(pages, pages->bias + table->stride);
	if (!row || !stride)
		return -EAGAIN;
	uint64_t type, last_type = 0, fields = 0;
	for (int i = 0; i < MAX_ROWS && (type = cell_at(pages, row, table->type));
	     i++, row += stride) {
		if (EXCHANGE(last_type, type) != type) {
			struct name name = name_at(pages, row, table->type);
			fields = 0;
			for (enum jvm_field field = 0; field < JVM_FIELD_COUNT; field++)
				fields |= (uint64_t)is_among(name.text, wanted[field].types)
					  << field;
		}
		if (fields)
			take_row(pages, table, row, fields, layout);
	}
	return 0;
}

size_t jvm_extent(const struct jvm_layout *layout, enum jvm_field first, enum jvm_field last)
{
	size_t extent = 0;
	for (enum jvm_field field = first; field <= last; field++)
		extent = MAX(extent, layout->at[field] + layout->width[field]);
	return extent;
}

static bool is_usable(const struct jvm_layout *layout)
{
	const uint8_t *has = layout->width;
	for (enum jvm_field field = 0; field < JVM_FIELD_COUNT; field++)
		if ((!has[field] && !wanted[field].is_optional) ||
		    (field > STATIC_COUNTERS && layout->at[field] > JVM_OBJECT_SIZE - 8))
			return false;
	return (has[NMETHOD_METADATA] || (has[BLOB_MUTABLE_DATA] && has[BLOB_RELOCATION_SIZE])) &&
	       (has[NMETHOD_DEPENDENCIES] || has[NMETHOD_IMMUTABLE_DATA]) &&
	       layout->at[SIZE_OF_PC_DESC] >= jvm_extent(layout, PC_DESC_OFFSET, PC_DESC_SCOPE);
}

int jvm_layout_read(struct target_memory *memory, const struct jvm_tables *tables, uint64_t bias,
		    struct jvm_layout *out)
{
	AUTO(heap) struct pages *pages = calloc(1, sizeof(*pages));
	if (!pages)
		return -EAGAIN;
	pages->memory = memory;
	pages->bias = bias;
	*out = (struct jvm_layout){ 0 };
	/* The JVM fills in the second table last. */
	int rc = read_table(pages, &tables->types, out) ?: read_table(pages, &tables->members, out);
	if (!rc && memory->is_gone)
		return -EAGAIN;
	return rc ?: is_usable(out) ? 0 : -ENOTSUP;
}
