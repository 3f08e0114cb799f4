/** @file Tell CPython and its version by what a binary exports, and find its layout. */
#include <stdio.h>

#include "userspace/runtimes/python/python.h"

enum {
	OLDEST_MINOR = 8,
	FIRST_WITH_TABLE = 13,
	NEWEST_MINOR = 15,
	RELEASE_CANDIDATE = 0xc,
	FIRST_SHIM_OWNER = 3,
};

#define OBJECTS(ascii_data, wide_data)                                                             \
	.object_type = 8, .bytes_data = 32, .string_state = 32, .string_kind_bit = 2,              \
	.string_ascii_data = (ascii_data), .string_wide_data = (wide_data), .thread_next = 8
#define FRAME_OBJECTS                                                                              \
	OBJECTS(48, 72), .runtime_interpreters = 32, .interpreter_threads = 8, .thread_id = 176,   \
			 .thread_frame = 24, .frame_previous = 24, .frame_code = 32,               \
			 .code_parts = { 112, 104, 120 }, .code_first_line = 40, .code_size = 176
#define C_FRAMES                                                                                   \
	.runtime_interpreters = 40, .thread_frame = 56, .has_cframe = true, .frame_position = 56,  \
	.code_parts = { 128, 112, 136 }, .line_format = PYTHON_LOCATIONS

/* From each version's headers. Both machines have the same. */
static const struct python_layout fixed_layouts[FIRST_WITH_TABLE - OLDEST_MINOR] = {
	{ FRAME_OBJECTS, .frame_position = 104, .position_unit = 1 },
	{ FRAME_OBJECTS, .frame_position = 104, .position_unit = 1 },
	{ FRAME_OBJECTS, .frame_position = 96, .position_unit = 2,
	  .line_format = PYTHON_LINETABLE },
	{ OBJECTS(48, 72), C_FRAMES, .interpreter_threads = 16, .thread_id = 152, .cframe_frame = 8,
	  .frame_previous = 48, .frame_code = 32, .frame_mark = 68, .code_first_line = 72,
	  .code_size = 184, .first_entry_mark = 1 },
	{ OBJECTS(40, 56), C_FRAMES, .interpreter_threads = 72, .thread_id = 136,
	  .frame_previous = 8, .frame_mark = 70, .code_first_line = 68, .code_size = 192,
	  .first_entry_mark = FIRST_SHIM_OWNER, .has_shim_frames = true },
};

/* The words at which _Py_DebugOffsets has its sections, each of which begins with a size. */
static const struct table_sections {
	uint8_t thread, thread_id, frame, code, object, bytes, string;
} table_sections[NEWEST_MINOR + 1 - FIRST_WITH_TABLE] = {
	{ 19, 5, 28, 34, 44, 64, 67 },
	{ 22, 5, 31, 39, 50, 74, 77 },
	{ 22, 8, 39, 47, 58, 86, 89 },
};

struct offset_table {
	uint64_t words[96];
	bool is_unsound;
};

static uint32_t far_field(struct offset_table *table, size_t section, size_t field)
{
	uint64_t offset = table->words[section + field];
	table->is_unsound |= offset > table->words[section] || offset > 16 * MIB;
	return offset;
}

/* One that BPF reads together with the start of its structure. */
static uint8_t field(struct offset_table *table, size_t section, size_t index)
{
	uint32_t offset = far_field(table, section, index);
	table->is_unsound |= offset > UINT8_MAX - 16;
	return offset;
}

static bool read_layout(const struct elf_exports *exports, uint64_t runtime, unsigned minor,
			struct python_layout *out)
{
	enum {
		VERSION = 1,
		IS_FREE_THREADED = 2,
		RUNTIME = 3,
		INTERPRETER = 6
	};
	struct offset_table table = { 0 };
	if (!elf_read(exports, runtime, table.words, sizeof(table.words)) ||
	    memcmp(table.words, "xdebugpy", 8) != 0 ||
	    table.words[VERSION] >> 16 != (3 << 8 | minor))
		return false;
	const struct table_sections *at = &table_sections[minor - FIRST_WITH_TABLE];
	bool has_copies = table.words[IS_FREE_THREADED] && minor >= 14;
	*out = (struct python_layout){
		.runtime_interpreters = far_field(&table, RUNTIME, 2),
		.interpreter_next = far_field(&table, INTERPRETER, 2),
		.interpreter_threads = far_field(&table, INTERPRETER, 3),
		.thread_next = field(&table, at->thread, 2),
		.thread_frame = field(&table, at->thread, 4),
		.thread_id = field(&table, at->thread, at->thread_id),
		.frame_previous = field(&table, at->frame, 1),
		.frame_code = field(&table, at->frame, 2),
		.frame_position = field(&table, at->frame, 3),
		.frame_mark = field(&table, at->frame, 5),
		.frame_copy = has_copies ? field(&table, at->frame, 7) : 0,
		.code_parts = { field(&table, at->code, 3), field(&table, at->code, 1),
				field(&table, at->code, 4) },
		.code_first_line = field(&table, at->code, 5),
		.code_size = field(&table, at->code, 9),
		.code_copies = has_copies ? field(&table, at->code, 10) : 0,
		.object_type = field(&table, at->object, 1),
		.bytes_data = field(&table, at->bytes, 2),
		.string_state = field(&table, at->string, 1),
		.string_kind_bit = has_copies ? 8 : 2,
		.string_ascii_data = field(&table, at->string, 3),
		.string_wide_data = field(&table, at->string, 3) + 16,
		.first_entry_mark = FIRST_SHIM_OWNER,
		.has_shim_frames = true,
		.has_base_frame = minor >= 15,
		.line_format = PYTHON_LOCATIONS,
	};
	return !table.is_unsound;
}

static uint64_t type_size(const struct elf_exports *exports, const struct python_layout *layout,
			  const char *name)
{
	struct elf_export type = elf_export_find(exports, name);
	uint64_t size;
	return type.index && elf_read(exports, type.vaddr + layout->object_type + PYTHON_TYPE_SIZE,
				      &size, sizeof(size))
		       ? size
		       : 0;
}

static bool find_layout(const struct elf_exports *exports, uint64_t runtime, unsigned minor,
			struct python_layout *layout)
{
	if (minor < FIRST_WITH_TABLE)
		*layout = fixed_layouts[minor - OLDEST_MINOR];
	else if (!read_layout(exports, runtime, minor, layout))
		return false;
	layout->thread_size =
		MAX(MAX(layout->thread_next, layout->thread_frame), layout->thread_id) + 8;
	layout->frame_size = MAX(MAX(MAX(layout->frame_previous, layout->frame_code),
				     MAX(layout->frame_position, layout->frame_copy)) +
					 8,
				 layout->frame_mark + 1);
	/* Forks, and builds that trace references, have other objects under the same version. */
	return type_size(exports, layout, "PyCode_Type") == layout->code_size &&
	       type_size(exports, layout, "PyBytes_Type") == layout->bytes_data + 1U;
}

/* As PY_VERSION_HEX, or 0. Before 3.11 only the functions that each version added tell it. */
static uint32_t version_of(const struct elf_exports *exports)
{
	static const char *const additions[] = { "Py_BytesMain", "PyCMethod_New", "PyIter_Send" };
	struct elf_export stated = elf_export_find(exports, "Py_Version");
	uint32_t version = 0;
	if (stated.index)
		return elf_read(exports, stated.vaddr, &version, sizeof(version)) ? version : 0;
	for (size_t i = 0; i < ARRAY_LEN(additions) && elf_export_find(exports, additions[i]).index;
	     i++)
		version = 3 << 24 | (OLDEST_MINOR + i) << 16 | 0xf0;
	return version;
}

static bool find_code(const struct elf_exports *exports, struct interpreter_code *code)
{
	struct elf_export loop = elf_export_find(exports, "_PyEval_EvalFrameDefault");
	struct elf_extent text = elf_code_extent(exports->elf);
	uint64_t end = text.vaddr + text.size;
	if (end > UINT32_MAX || loop.vaddr - text.vaddr >= text.size || !loop.size ||
	    loop.size > MIN(end - loop.vaddr, MIB))
		return false;
	*code = (struct interpreter_code){ { text.vaddr, text.size },
					   { { loop.vaddr, loop.size } } };
	python_find_loop_parts(exports, code);
	return true;
}

bool python_build_read(const struct elf_exports *exports, struct python_build *out)
{
	if (!elf_export_find(exports, "PyEval_EvalCode").index ||
	    !elf_export_find(exports, "PyCode_Type").index)
		return false;
	*out = (struct python_build){ 0 };
	struct python_briefing *briefing = &out->briefing;
	briefing->runtime = elf_export_find(exports, "_PyRuntime").vaddr;
	briefing->dynamic = exports->elf->dynamic.vaddr;

	uint32_t version = version_of(exports);
	unsigned major = version >> 24, minor = version >> 16 & 0xff;
	const char *problem = NULL;
	if (version >> 16 < (3 << 8 | OLDEST_MINOR)) {
		snprintf(out->problem, sizeof(out->problem), "CPython before 3.%d is not supported",
			 OLDEST_MINOR);
		return true;
	}
	if (major > 3 || minor > NEWEST_MINOR)
		problem = "is newer than this wick";
	else if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
		problem = "is an alpha or beta release";
	else if (!briefing->runtime ||
		 !find_layout(exports, briefing->runtime, minor, &briefing->layout) ||
		 !find_code(exports, &briefing->code))
		problem = "was built with a layout that wick does not know";
	if (problem)
		snprintf(out->problem, sizeof(out->problem), "CPython %u.%u %s", major, minor,
			 problem);
	briefing->seed = hash_bytes(&briefing->layout, sizeof(briefing->layout));
	return true;
}
