/** @file Where a JVM keeps things, from the tables that it exports for its own debugger. */
#pragma once
#include "userspace/process/elf_exports.h"
#include "userspace/process/target_memory.h"

/** The members of one structure are together, so that a range of them can be read at once. */
enum jvm_field {
	STATIC_HEAPS,
	STATIC_CALL_STUB_RETURN,
	STATIC_INTERPRETER,
	STATIC_MAJOR_VERSION,
	STATIC_COUNTERS,

	SIZE_OF_BLOCK_HEADER,
	SIZE_OF_CONST_METHOD,
	SIZE_OF_POOL,
	SIZE_OF_PC_DESC,

	ARRAY_LENGTH,
	ARRAY_ITEMS,
	HEAP_MEMORY,
	HEAP_SEGMENT_MAP,
	HEAP_SEGMENT_SHIFT,
	SPACE_START,
	SPACE_END,
	QUEUE_BUFFER,
	QUEUE_END,
	CODELET_SIZE,
	CODELET_DESCRIPTION,

	BLOCK_IS_USED,
	BLOB_NAME,
	BLOB_SIZE,
	BLOB_CODE,
	BLOB_DATA,
	BLOB_FRAME_COMPLETE,
	BLOB_FRAME_WORDS,
	BLOB_MUTABLE_DATA,
	BLOB_RELOCATION_SIZE,
	NMETHOD_METHOD,
	NMETHOD_COMPILE_ID,
	NMETHOD_VERIFIED_ENTRY,
	NMETHOD_OSR_ENTRY,
	NMETHOD_DEOPT_HANDLER,
	NMETHOD_DEOPT_MH_HANDLER,
	NMETHOD_ORIGINAL_PC,
	NMETHOD_METADATA,
	NMETHOD_IMMUTABLE_DATA,
	NMETHOD_DEPENDENCIES,
	NMETHOD_PC_DESCS,
	NMETHOD_SCOPES,
	PC_DESC_OFFSET,
	PC_DESC_SCOPE,

	METHOD_CONST_METHOD,
	CONST_METHOD_POOL,
	CONST_METHOD_WORDS,
	CONST_METHOD_FLAGS,
	CONST_METHOD_CODE_SIZE,
	CONST_METHOD_NAME_INDEX,
	POOL_HOLDER,
	POOL_SOURCE_INDEX,
	CLASS_NAME,
	CLASS_SOURCE_INDEX,
	SYMBOL_LENGTH,
	SYMBOL_BODY,

	JVM_FIELD_COUNT
};

enum {
	/** No member that is read lies further into its structure. */
	JVM_OBJECT_SIZE = 512
};

struct jvm_layout {
	uint64_t at[JVM_FIELD_COUNT];	/* a member's offset, a static's address or a type's size */
	uint8_t width[JVM_FIELD_COUNT]; /* 0 if this version lacks it */
};

/** The link-time addresses of the variables that describe the tables. */
struct jvm_tables {
	struct jvm_table {
		uint64_t rows, stride;
		uint64_t type, member, member_type, value,
			address; /* each holds a column's offset */
	} members, types;
};

/** @return false if the binary is not HotSpot. */
bool jvm_tables_find(const struct elf_exports *exports, struct jvm_tables *out);
/** @return 0; -EAGAIN if the tables are not filled in yet; -ENOTSUP if they lack something. */
int jvm_layout_read(struct target_memory *memory, const struct jvm_tables *tables, uint64_t bias,
		    struct jvm_layout *out);

/** A member of the structure whose first JVM_OBJECT_SIZE bytes are at `object`. */
static inline uint64_t jvm_member(const struct jvm_layout *layout, const uint8_t *object,
				  enum jvm_field field)
{
	uint64_t value = 0;
	for (size_t i = layout->width[field]; i--;)
		value = value << 8 | object[layout->at[field] + i];
	return value;
}

/** How much of a structure holds the members from `first` to `last`. */
size_t jvm_extent(const struct jvm_layout *layout, enum jvm_field first, enum jvm_field last);
