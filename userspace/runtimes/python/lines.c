/** @file The three formats of a code object's table of lines. */
#include "userspace/runtimes/python/python.h"

enum {
	INSTRUCTION_SIZE = 2
};

/* Pairs of steps in address and line, each of which starts a run. */
static int64_t search_lnotab(const struct python_code *code, uint64_t address)
{
	int64_t line = code->first_line;
	struct reader table = code->lines;
	uint64_t start = 0;
	for (uint8_t pair[2]; reader_copy(&table, pair, sizeof(pair)); line += (int8_t)pair[1])
		if ((start += pair[0]) > address)
			return line;
	return code->has_cut_lines ? 0 : line;
}

/* Pairs of a run's length and its step in line. */
static int64_t search_linetable(const struct python_code *code, uint64_t address)
{
	int64_t line = code->first_line;
	struct reader table = code->lines;
	uint64_t end = 0;
	for (uint8_t pair[2]; reader_copy(&table, pair, sizeof(pair));) {
		bool has_line = (int8_t)pair[1] != INT8_MIN;
		line += has_line ? (int8_t)pair[1] : 0;
		if ((end += pair[0]) > address)
			return has_line ? line : 0;
	}
	return 0;
}

/* Six bits to a byte, lowest first, and the sign in the lowest of all. */
static int64_t read_line_step(struct reader *table)
{
	uint64_t value = 0;
	uint8_t byte = 64;
	for (int shift = 0; shift < 36 && byte & 64 && reader_copy(table, &byte, 1); shift += 6)
		value |= (uint64_t)(byte & 63) << shift;
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Entries of varying size. Only their first byte has the top bit, so columns need no decoding. */
static int64_t search_locations(const struct python_code *code, uint64_t instruction)
{
	enum {
		ONE_LINE = 10,
		NO_COLUMNS = 13,
		NO_LOCATION = 15
	};
	int64_t line = code->first_line;
	struct reader table = code->lines;
	uint64_t end = 0;
	for (uint8_t byte; reader_copy(&table, &byte, 1);) {
		if (!(byte & 128))
			continue;
		int kind = byte >> 3 & 15;
		if (kind >= ONE_LINE && kind != NO_LOCATION)
			line += kind < NO_COLUMNS ? kind - ONE_LINE : read_line_step(&table);
		if ((end += (byte & 7) + 1) > instruction)
			return kind == NO_LOCATION || table.failed ? 0 : line;
	}
	return 0;
}

int32_t python_line_of(const struct python_code *code, enum python_line_format format,
		       uint32_t instruction)
{
	uint64_t address = (uint64_t)instruction * INSTRUCTION_SIZE;
	int64_t line = format == PYTHON_LNOTAB	    ? search_lnotab(code, address)
		       : format == PYTHON_LINETABLE ? search_linetable(code, address)
						    : search_locations(code, instruction);
	return line > 0 && line <= INT32_MAX ? (int32_t)line : 0;
}
