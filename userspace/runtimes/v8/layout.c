#include "userspace/runtimes/v8/layout.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "userspace/unwind/registers.h"

enum {
	OLDEST_VERSION = 1002, /* major and minor, as in Node 18 */
	NEWEST_MAJOR = 14,
	MISSING = INT32_MIN,
};

static int32_t exported(const struct elf_exports *exports, const char *name)
{
	struct elf_export symbol = elf_export_find(exports, name);
	int32_t value;
	if (!symbol.index)
		return MISSING;
	return elf_read(exports, symbol.vaddr, &value, sizeof(value)) ? value : 0;
}

/* `names` has the spellings of one constant in different versions, between spaces. */
static int32_t constant_or(const struct elf_exports *exports, const char *names, int32_t otherwise)
{
	for (size_t length; (length = strcspn(names, " ")); names += length + !!names[length]) {
		char name[128];
		snprintf(name, sizeof(name), "v8dbg_%.*s", (int)length, names);
		int32_t value = exported(exports, name);
		if (value != MISSING)
			return value;
	}
	return otherwise;
}

static int32_t constant(const struct elf_exports *exports, const char *names)
{
	return constant_or(exports, names, MISSING);
}

static bool has_usual_constants(const struct elf_exports *exports)
{
	static const struct {
		const char *name;
		int32_t value;
	} usual[] = {
		{ "HeapObjectTag", 1 },
		{ "SmiShiftSize", 31 },
		{ "FirstNonstringType", 128 },
		{ "OneByteStringTag", 8 },
		{ "ConsStringTag", 1 },
		{ "ExternalStringTag", 2 },
		{ "SlicedStringTag", 3 },
		{ "ThinStringTag", 5 },
		{ "CodeKindFieldMask", 15 },
		{ "CodeKindFieldShift", 0 },
		{ "off_fp_context", V8_FRAME_CONTEXT },
		{ "off_fp_function", V8_FRAME_FUNCTION },
		{ "off_fp_bytecode_array", V8_FRAME_BYTECODE },
		{ "off_fp_bytecode_offset", V8_FRAME_BYTECODE_OFFSET },
		{ "class_Map__instance_type__uint16_t", V8_MAP_TYPE },
		{ "class_FixedArray__data__uintptr_t", V8_ARRAY_ITEMS },
		{ "class_Script__source__Object", V8_SCRIPT_SOURCE },
		{ "class_Script__name__Object", V8_SCRIPT_NAME },
		{ "class_Script__line_ends__Object", V8_SCRIPT_ID - 8 },
		{ "class_FixedArrayBase__length__SMI", V8_ARRAY_LENGTH },
		{ "class_String__length__int32_t", V8_STRING_LENGTH },
		{ "class_SeqOneByteString__chars__char", V8_STRING_BODY },
	};
	/* The script that writes the exports misses some in most versions. */
	for (size_t i = 0; i < ARRAY_LEN(usual); i++)
		if (constant_or(exports, usual[i].name, usual[i].value) != usual[i].value)
			return false;
	return true;
}

static bool is_field(int32_t offset)
{
	return offset >= 8 && offset <= V8_OBJECT_SIZE - 8;
}

static bool read_types(const struct elf_exports *exports, struct v8_layout *layout)
{
	layout->type.shared =
		constant(exports, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE");
	layout->type.script = constant(exports, "type_Script__SCRIPT_TYPE");
	layout->type.scope = constant(exports, "type_ScopeInfo__SCOPE_INFO_TYPE");
	layout->type.debug_info = constant(exports, "type_DebugInfo__DEBUG_INFO_TYPE");
	layout->type.bytecode = constant(exports, "type_BytecodeArray__BYTECODE_ARRAY_TYPE");
	layout->type.interpreter_data =
		constant(exports, "type_InterpreterData__INTERPRETER_DATA_TYPE");
	layout->type.code = constant(exports, "type_Code__CODE_TYPE");
	layout->type.stream = constant_or(
		exports, "type_InstructionStream__INSTRUCTION_STREAM_TYPE", layout->type.code);
	return layout->type.shared > 0 && layout->type.script > 0 && layout->type.scope > 0 &&
	       layout->type.bytecode > 0 && layout->type.code > 0;
}

static bool read_functions(const struct elf_exports *exports, int version, struct v8_layout *layout)
{
	int32_t shared = constant(exports, "class_JSFunction__shared__SharedFunctionInfo");
	int32_t flags = constant(exports, "class_SharedFunctionInfo__flags__int");
	int32_t first_variable = constant(exports, "scopeinfo_idx_first_vars");
	if (!is_field(shared) || !is_field(flags) || flags < 48 || first_variable < 3 ||
	    first_variable > 5)
		return false;
	int32_t script = flags - (int32_t)offsetof(struct v8_shared_tail, flags);
	layout->shared_name = script - 16;
	layout->scope_variables = 8 + 8 * first_variable;
	layout->bytecode_start = constant(exports, "class_BytecodeArray__data__uintptr_t");
	layout->bytecode_positions =
		constant(exports, "type_BytecodeWrapper__BYTECODE_WRAPPER_TYPE") > 0 ? 24 : 32;
	layout->position_flag_bits = version < 1400 ? 1 : 2;
	layout->briefing = (struct v8_briefing){
		shared - 1,
		script - 1,
		V8_SCRIPT_ID - 1,
		/* V8 numbers the registers that these are in as DWARF does. */
		register_from_dwarf(constant(exports, "InterpreterBytecodeArrayRegister")),
		register_from_dwarf(constant(exports, "InterpreterBytecodeOffsetRegister")),
	};
	return is_field(layout->bytecode_start) &&
	       script == constant_or(exports,
				     "class_SharedFunctionInfo__script__Tagged_HeapObject_ "
				     "class_SharedFunctionInfo__script_or_debug_info__HeapObject",
				     script);
}

static bool read_code(const struct elf_exports *exports, int version, struct v8_layout *layout)
{
	layout->kind.baseline = constant(exports, "CodeKindBaseline");
	layout->kind.regexp = version < 1200 ? 3 : MAX(layout->kind.baseline, 0) - 7;
	layout->stream_instructions =
		constant(exports, "class_InstructionStream__instruction_start__uintptr_t "
				  "class_Code__instruction_start__uintptr_t");
	layout->code_data = version < 1108 ? 16 : 8;
	layout->code_positions = layout->code_data + 8;
	layout->code_stream =
		constant_or(exports, "class_Code__instruction_stream__Tagged_InstructionStream_",
			    layout->code_positions + 8);
	/* Version 11.3 exports neither. */
	layout->code_flags = constant_or(exports, "class_Code__flags__uint32_t", 48);
	layout->code_size = constant_or(exports, "class_Code__instruction_size__int", 56);
	layout->deopt_literals = constant_or(exports, "DeoptimizationDataLiteralArrayIndex", 2);
	layout->deopt_inlinings =
		constant_or(exports, "DeoptimizationDataInliningPositionsIndex", 7);
	layout->deopt_shared = layout->deopt_inlinings - 1;
	return layout->kind.baseline > 0 && layout->stream_instructions >= 16 &&
	       layout->stream_instructions <= 256 && layout->stream_instructions % 8 == 0 &&
	       is_field(layout->code_stream) && is_field(layout->code_flags) &&
	       is_field(layout->code_size) && layout->deopt_literals > 0 &&
	       layout->deopt_literals < layout->deopt_inlinings && layout->deopt_inlinings < 16;
}

/* The builtins are compiled by V8 itself, and are by far the longest stretch without CFI. */
static struct elf_extent find_builtins(const struct elf_exports *exports)
{
	enum {
		HEADER_SIZE = 12,
		FDE_CODE_SIZE = 12,
		LEAST_SIZE = 512 << 10,
		BATCH = 2048
	};
	struct {
		int32_t start, fde;
	} entries[BATCH], last = { 0 }, before = { 0 };
	const struct elf_extent *table = &exports->elf->eh_frame_hdr;
	int64_t widest = 0;
	for (uint64_t at = HEADER_SIZE; at < MIN(table->size, 16 * MIB); at += sizeof(entries)) {
		size_t count = MIN(table->size - at, sizeof(entries)) / sizeof(*entries);
		if (file_read_at(exports->fd, entries, count * sizeof(*entries),
				 table->offset + at) < 0)
			break;
		for (size_t i = 0; i < count; last = entries[i++]) {
			int64_t width = (int64_t)entries[i].start - last.start;
			if (last.fde && width > widest &&
			    elf_extent_from(exports->elf, table->vaddr + last.start).size >
				    (uint64_t)width) {
				widest = width;
				before = last;
			}
		}
	}
	uint32_t size;
	if (!elf_read(exports, table->vaddr + before.fde + FDE_CODE_SIZE, &size, sizeof(size)) ||
	    widest - size < LEAST_SIZE)
		return (struct elf_extent){ 0 };
	return (struct elf_extent){ .vaddr = table->vaddr + before.start + size,
				    .size = widest - size };
}

/* The table has three rows, and each begins with the prefixes and the debugger's bytecodes. */
static bool take_bytecode_sizes(const uint8_t *bytes, size_t size, struct v8_layout *layout)
{
	static const uint8_t starts[3][8] = { { 1, 1, 1, 1, 1, 2, 3, 4 },
					      { 1, 1, 1, 1, 1, 3, 5, 7 },
					      { 1, 1, 1, 1, 1, 5, 9, 13 } };
	const uint8_t *end = bytes + size;
	for (const uint8_t *at = bytes; (at = memmem(at, end - at, starts[0], 8)); at++) {
		const uint8_t *second = memmem(at, MIN(end - at, 256), starts[1], 8);
		ptrdiff_t count = second ? second - at : 0;
		if (!count || end - at < 3 * count || memcmp(second + count, starts[2], 8) != 0)
			continue;
		for (int row = 0; row < 3; row++)
			memcpy(layout->bytecode_sizes[row], at + row * count, count);
		return true;
	}
	return false;
}

/* From Node 24 it is not exported. Constants come before the CFI, and V8's are near their end. */
static void find_bytecode_sizes(const struct elf_exports *exports, struct v8_layout *layout)
{
	uint8_t bytes[32 << 10];
	const size_t step = sizeof(bytes) - sizeof(layout->bytecode_sizes);
	struct elf_export symbol =
		elf_export_find(exports, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
	if (symbol.index && symbol.size <= sizeof(bytes) &&
	    elf_read(exports, symbol.vaddr, bytes, symbol.size) &&
	    take_bytecode_sizes(bytes, symbol.size, layout))
		return;
	uint64_t end = exports->elf->eh_frame_hdr.offset;
	for (uint64_t back = step; back < MIN(end, 64 * MIB); back += step)
		if (file_read_at(exports->fd, bytes, sizeof(bytes), end - back) < 0 ||
		    take_bytecode_sizes(bytes, sizeof(bytes), layout))
			return;
}

static const char *fill(const struct elf_exports *exports, struct v8_layout *layout)
{
	int32_t major = exported(exports, "_ZN2v88internal7Version6major_E"),
		minor = exported(exports, "_ZN2v88internal7Version6minor_E");
	int version = CLAMP(major, 0, 99) * 100 + CLAMP(minor, 0, 99);
	if (version < OLDEST_VERSION || major > NEWEST_MAJOR)
		return "unknown V8 version";
	if (constant(exports, "TaggedSize") != 8)
		return "V8 with compressed pointers";
	if (!has_usual_constants(exports) || !read_types(exports, layout) ||
	    !read_functions(exports, version, layout) || !read_code(exports, version, layout))
		return "unknown V8 layout";
	find_bytecode_sizes(exports, layout);
	return NULL;
}

struct v8_layout *v8_layout_read(const struct elf_exports *exports)
{
	struct v8_layout *layout =
		constant(exports, "off_fp_function") == MISSING ? NULL : calloc(1, sizeof(*layout));
	if (layout) {
		layout->builtins = find_builtins(exports);
		layout->problem = fill(exports, layout);
	}
	return layout;
}
