/** @file Go's table of functions, .gopclntab, which stripping leaves in. Go 1.18 and later. */
#pragma once
#include "symbolizer/region.h"

struct elf_file;

enum go_section {
	GO_SECTION_TABLE,
	GO_SECTION_PIE_TABLE,
	GO_SECTION_BUILD_INFO,
	GO_SECTION_RELRO,
	GO_SECTION_MODULE,
	GO_SECTION_DATA,
	GO_SECTION_DYNAMIC_RELOCATIONS,
	GO_SECTION_RELOCATIONS,
	GO_SECTION_COUNT,
};
extern const char *const go_section_names[GO_SECTION_COUNT];

/** Where the table may be, and what leads to it. Missing ones are empty. */
struct go_sections {
	struct region bytes[GO_SECTION_COUNT];
	uint64_t addresses[GO_SECTION_COUNT];
};

struct go_table {
	struct region names, unit_files, files, values, functions, function_data;
	uint64_t text_start, text_end, function_data_address;
	uint32_t function_count;
	uint8_t quantum;
	bool has_start_lines; /**< Since Go 1.20, whose records differ. */
};

enum go_function_flag {
	GO_IS_TOP_FRAME = 1,
	GO_WRITES_SP = 2,
	GO_IS_ASSEMBLY = 4,
};

/** The fields of runtime._func that matter here. `*_table` is for go_table_value(). */
struct go_function {
	uint64_t start, end;
	uint32_t name, start_line, unit, flags;
	uint32_t stack_table, file_table, line_table, inline_table;
	uint32_t inline_tree; /**< UINT32_MAX if nothing is inlined. */
};

/** `name` and `file` are offsets in the table's `names` and `files`. */
struct go_frame {
	uint32_t name, file, line, start_line;
};

/** @return 0; or -ENODATA, and an empty table, if `file` has none. */
int go_table_open(struct go_table *table, const struct elf_file *file);
/** The same without libelf, and without `function_data`, which only inlined calls need. */
int go_table_read(struct go_table *table, const struct go_sections *sections);
/** Go on reading through another descriptor for the same file. */
void go_table_move(struct go_table *table, struct pager *pager, int fd);
/** Where function `index` starts. One past the last function gives the end of Go's code. */
uint64_t go_table_start(const struct go_table *table, uint32_t index);
bool go_table_function(const struct go_table *table, uint32_t index, struct go_function *out);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out);

/** One of a function's tables, as runs of addresses that share a value. */
struct go_runs {
	uint64_t start, end;
	int32_t value;
	uint32_t left; /* runs that may still be read */
	uint32_t next_change;
	uint8_t quantum;
	struct cursor cursor;
};

void go_runs_start(struct go_runs *runs, const struct go_table *table,
		   const struct go_function *function, uint32_t which);
/** Move up to the run that holds `address`. @return false if the table ends first. */
bool go_runs_seek(struct go_runs *runs, uint64_t address);

static inline bool go_runs_is_last(const struct go_runs *runs)
{
	return !runs->next_change;
}

/** What one of a function's tables says of `address`, or -1. */
int32_t go_table_value(const struct go_table *table, const struct go_function *function,
		       uint32_t which, uint64_t address);
/** The frames at `address`, innermost first. @return how many; 0 outside Go's code. */
size_t go_table_frames(const struct go_table *table, uint64_t address, struct go_frame *frames,
		       size_t capacity);
