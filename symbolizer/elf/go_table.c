#include "symbolizer/elf/go_table.h"

#include <errno.h>
#include <string.h>

#include "symbolizer/elf/file.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* The words of runtime.pcHeader, after its first eight bytes. */
enum {
	HEADER_FUNCTION_COUNT,
	HEADER_TEXT_START = 2,
	HEADER_NAMES,
	HEADER_UNIT_FILES,
	HEADER_FILES,
	HEADER_VALUES,
	HEADER_FUNCTIONS,
	HEADER_WORDS
};

/* The words of runtime.moduledata. */
enum {
	MODULE_HEADER,
	MODULE_NAMES,
	MODULE_MAX_PC = 21,
	MODULE_TEXT,
	MODULE_FUNCTION_DATA_1_18 = 38,
	MODULE_FUNCTION_DATA_1_20 = 40,
	MODULE_WORDS = 48
};

enum {
	PCDATA_INLINE_INDEX = 2,
	FUNCDATA_INLINE_TREE = 3
};

/* Far above those of real programs. They bound the time that one file can take. */
enum {
	MAX_SEARCH = 128 << 20,
	MAX_RUNS = 1 << 18
};

const char *const go_section_names[GO_SECTION_COUNT] = {
	[GO_SECTION_TABLE] = ".gopclntab",
	[GO_SECTION_PIE_TABLE] = ".data.rel.ro.gopclntab",
	[GO_SECTION_BUILD_INFO] = ".go.buildinfo",
	[GO_SECTION_RELRO] = ".data.rel.ro",
	[GO_SECTION_MODULE] = ".go.module",
	[GO_SECTION_DATA] = ".noptrdata",
	[GO_SECTION_DYNAMIC_RELOCATIONS] = ".rela.dyn",
	[GO_SECTION_RELOCATIONS] = ".rela",
};

struct header {
	uint64_t address;
	uint64_t size; /* 0 unless it has a section to itself */
	struct region bytes;
	uint32_t magic;
	uint8_t quantum, word_size;
	uint64_t words[HEADER_WORDS];
};

static bool read_header(struct header *header, struct region bytes, uint64_t address)
{
	uint64_t start = region_number(&bytes, 0, 8);
	uint32_t magic = start;
	uint8_t quantum = start >> 48, word_size = start >> 56;
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || (uint16_t)(start >> 32) ||
	    (quantum != 1 && quantum != 2 && quantum != 4) || (word_size != 4 && word_size != 8))
		return false;
	*header = (struct header){ address, 0, bytes, magic, quantum, word_size };
	for (size_t i = 0; i < HEADER_WORDS; i++)
		header->words[i] = region_number(&bytes, 8 + i * word_size, word_size);
	uint64_t functions = region_from(bytes, header->words[HEADER_FUNCTIONS]).size / 8;
	return header->words[HEADER_FUNCTION_COUNT] &&
	       header->words[HEADER_FUNCTION_COUNT] < MIN(functions, UINT32_MAX);
}

/* Move `*at` up to 32 bits that equal `wanted` but for those of `ignored`, at a multiple of 4. */
static bool search(const struct region *region, uint64_t *at, uint32_t wanted, uint32_t ignored)
{
	while (*at < MAX_SEARCH) {
		const uint8_t *bytes;
		size_t size = region_peek(region, *at, &bytes);
		if (size < 4)
			return false;
		for (const uint8_t *end = bytes + size - 4; bytes <= end; bytes += 4, *at += 4) {
			uint32_t word;
			memcpy(&word, bytes, sizeof(word));
			if ((word | ignored) == (wanted | ignored))
				return true;
		}
	}
	return false;
}

static enum go_section either(const struct go_sections *sections, enum go_section first,
			      enum go_section second)
{
	return sections->bytes[first].size ? first : second;
}

static bool find_header(const struct go_sections *sections, struct header *header)
{
	enum go_section own = either(sections, GO_SECTION_TABLE, GO_SECTION_PIE_TABLE);
	if (sections->bytes[own].size) {
		bool found = read_header(header, sections->bytes[own], sections->addresses[own]);
		header->size = sections->bytes[own].size;
		return found;
	}
	/* An external linker merges the table into a larger section. */
	if (!sections->bytes[GO_SECTION_BUILD_INFO].size)
		return false;
	struct region bytes = sections->bytes[GO_SECTION_RELRO];
	for (uint64_t at = 0; search(&bytes, &at, MAGIC_1_18, MAGIC_1_18 ^ MAGIC_1_20); at += 4)
		if (read_header(header, region_from(bytes, at),
				sections->addresses[GO_SECTION_RELRO] + at))
			return true;
	return false;
}

static bool is_module(const struct header *header, const uint64_t *words)
{
	return words[MODULE_HEADER] == header->address &&
	       words[MODULE_NAMES] == header->address + header->words[HEADER_NAMES];
}

static bool find_module_in_data(const struct go_sections *sections, const struct header *header,
				uint64_t *words)
{
	struct region data = sections->bytes[either(sections, GO_SECTION_MODULE, GO_SECTION_DATA)];
	size_t size = header->word_size;
	for (uint64_t at = 0; search(&data, &at, header->address, 0); at += 4) {
		if (region_number(&data, at + MODULE_NAMES * size, size) !=
		    header->address + header->words[HEADER_NAMES])
			continue;
		for (size_t i = 0; i < MODULE_WORDS; i++)
			words[i] = region_number(&data, at + i * size, size);
		if (is_module(header, words))
			return true;
	}
	return false;
}

/* Some linkers leave the pointers of position-independent code zero until it is loaded. */
static bool find_module_in_relocations(const struct go_sections *sections,
				       const struct header *header, uint64_t *words)
{
	enum go_section which =
		either(sections, GO_SECTION_DYNAMIC_RELOCATIONS, GO_SECTION_RELOCATIONS);
	struct region table = region_slice(sections->bytes[which], 0, MAX_SEARCH);
	Elf64_Rela first, entry;
	uint64_t at = 0;
	do {
		if (!region_read(&table, at, &first, sizeof(first)))
			return false;
		at += sizeof(first);
	} while ((uint64_t)first.r_addend != header->address);
	memset(words, 0, MODULE_WORDS * sizeof(*words));
	for (at = 0; region_read(&table, at, &entry, sizeof(entry)); at += sizeof(entry))
		if ((entry.r_offset - first.r_offset) / 8 < MODULE_WORDS)
			words[(entry.r_offset - first.r_offset) / 8] = entry.r_addend;
	return is_module(header, words);
}

static uint64_t function_data_address(const struct header *header, const uint64_t *words)
{
	/* Since Go 1.26 it is inside the table's section, whichever field points to it. */
	for (size_t i = MODULE_FUNCTION_DATA_1_20; i < MODULE_WORDS; i++)
		if (words[i] - header->address < header->size)
			return words[i];
	return words[header->magic == MAGIC_1_18 ? MODULE_FUNCTION_DATA_1_18
						 : MODULE_FUNCTION_DATA_1_20];
}

int go_table_read(struct go_table *table, const struct go_sections *sections)
{
	*table = (struct go_table){ 0 };
	struct header header;
	uint64_t module[MODULE_WORDS];
	if (!find_header(sections, &header) ||
	    (!find_module_in_data(sections, &header, module) &&
	     !find_module_in_relocations(sections, &header, module)))
		return -ENODATA;
	struct go_table found = {
		.names = region_from(header.bytes, header.words[HEADER_NAMES]),
		.unit_files = region_from(header.bytes, header.words[HEADER_UNIT_FILES]),
		.files = region_from(header.bytes, header.words[HEADER_FILES]),
		.values = region_from(header.bytes, header.words[HEADER_VALUES]),
		.functions = region_from(header.bytes, header.words[HEADER_FUNCTIONS]),
		.function_data_address = function_data_address(&header, module),
		.text_start = module[MODULE_TEXT],
		.text_end = module[MODULE_MAX_PC],
		.function_count = header.words[HEADER_FUNCTION_COUNT],
		.quantum = header.quantum,
		.has_start_lines = header.magic == MAGIC_1_20,
	};
	/* They differ if the linker put something between Go's text sections. */
	if (go_table_start(&found, found.function_count) != found.text_end)
		return -ENODATA;
	*table = found;
	return 0;
}

int go_table_open(struct go_table *table, const struct elf_file *file)
{
	struct go_sections sections = { 0 };
	for (size_t i = 0; i < GO_SECTION_COUNT; i++) {
		GElf_Shdr section;
		if (elf_file_section(file, go_section_names[i], &section)) {
			sections.bytes[i] = elf_file_bytes(file, &section);
			sections.addresses[i] = section.sh_addr;
		}
	}
	int rc = go_table_read(table, &sections);
	if (rc == 0)
		table->function_data = elf_file_bytes_at(file, table->function_data_address);
	return rc;
}

void go_table_move(struct go_table *table, struct pager *pager, int fd)
{
	struct region *parts[] = { &table->names,  &table->unit_files, &table->files,
				   &table->values, &table->functions,  &table->function_data };
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		parts[i]->pager = pager;
		parts[i]->fd = fd;
	}
}

uint64_t go_table_start(const struct go_table *table, uint32_t index)
{
	return table->text_start + region_number(&table->functions, index * 8ULL, 4);
}

bool go_table_function(const struct go_table *table, uint32_t index, struct go_function *out)
{
	const struct region *functions = &table->functions;
	uint64_t at = region_number(functions, index * 8ULL + 4, 4);
	uint32_t fields[11];
	size_t count = table->has_start_lines ? 11 : 10;
	if (!region_read(functions, at, fields, count * 4))
		return false;
	uint64_t value_tables = fields[7], data_count = fields[count - 1] >> 24;
	at += count * 4;
	*out = (struct go_function){
		.start = go_table_start(table, index),
		.end = go_table_start(table, index + 1),
		.name = fields[1],
		.stack_table = fields[4],
		.file_table = fields[5],
		.line_table = fields[6],
		.unit = fields[8],
		.flags = fields[count - 1] >> 8 & 0xff,
		.start_line = table->has_start_lines ? fields[9] : 0,
		.inline_tree = UINT32_MAX,
	};
	if (value_tables > PCDATA_INLINE_INDEX && data_count > FUNCDATA_INLINE_TREE) {
		out->inline_table = region_number(functions, at + 4ULL * PCDATA_INLINE_INDEX, 4);
		out->inline_tree =
			region_number(functions, at + 4 * (value_tables + FUNCDATA_INLINE_TREE), 4);
	}
	return true;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out)
{
	if (address >= table->text_end || address < go_table_start(table, 0))
		return false;
	uint32_t low = 0;
	for (uint32_t high = table->function_count; high - low > 1;) {
		uint32_t middle = low + (high - low) / 2;
		*(go_table_start(table, middle) <= address ? &low : &high) = middle;
	}
	return go_table_function(table, low, out);
}

void go_runs_start(struct go_runs *runs, const struct go_table *table,
		   const struct go_function *function, uint32_t which)
{
	runs->start = runs->end = function->start;
	runs->value = -1;
	runs->left = which ? MAX_RUNS : 0;
	runs->quantum = table->quantum;
	cursor_start(&runs->cursor, &table->values, which);
	runs->next_change = cursor_uleb(&runs->cursor);
}

bool go_runs_seek(struct go_runs *runs, uint64_t address)
{
	/* A change of 0 ends the table, except as its first. */
	while (runs->end <= address) {
		uint32_t zigzag = runs->next_change;
		if (!runs->left || runs->cursor.failed || (!zigzag && runs->left != MAX_RUNS))
			return false;
		runs->left--;
		runs->value = (int32_t)((uint32_t)runs->value + ((zigzag >> 1) ^ -(zigzag & 1)));
		runs->start = runs->end;
		runs->end += (uint64_t)(uint32_t)cursor_uleb(&runs->cursor) * runs->quantum;
		runs->next_change = cursor_uleb(&runs->cursor);
	}
	return true;
}

int32_t go_table_value(const struct go_table *table, const struct go_function *function,
		       uint32_t which, uint64_t address)
{
	if (!which)
		return -1;
	struct go_runs runs;
	go_runs_start(&runs, table, function, which);
	return go_runs_seek(&runs, address) ? runs.value : -1;
}

size_t go_table_frames(const struct go_table *table, uint64_t address, struct go_frame *frames,
		       size_t capacity)
{
	struct go_function function;
	if (!go_table_find(table, address, &function))
		return 0;
	for (size_t count = 0; count < capacity;) {
		int32_t file = go_table_value(table, &function, function.file_table, address);
		int32_t line = go_table_value(table, &function, function.line_table, address);
		int32_t call = go_table_value(table, &function, function.inline_table, address);
		struct go_frame *frame = &frames[count++];
		*frame = (struct go_frame){ function.name, UINT32_MAX, MAX(line, 0),
					    function.start_line };
		if (file >= 0)
			frame->file = region_number(&table->unit_files,
						    4 * ((uint64_t)function.unit + file), 4);
		if (call < 0 || function.inline_tree == UINT32_MAX)
			return count;

		/* runtime.inlinedCall */
		uint32_t fields[5];
		size_t size = table->has_start_lines ? 16 : 20;
		if (!region_read(&table->function_data, function.inline_tree + call * size, fields,
				 size))
			return 0;
		frame->name = fields[table->has_start_lines ? 1 : 3];
		frame->start_line = table->has_start_lines ? fields[3] : 0;
		address = function.start + fields[table->has_start_lines ? 2 : 4];
		if (address >= function.end)
			return 0;
	}
	return 0;
}
