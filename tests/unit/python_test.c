#include "tests/unit/unit.h"
#include "userspace/runtimes/python/python.h"

#define TABLE(bytes) bytes, sizeof(bytes) - 1

/* One function with a loop, a finally block and a gap of 300 lines, as each version compiles it. */
static void lines_are_the_interpreters_own(void **state)
{
	static const struct {
		enum python_line_format format;
		const char *table;
		size_t size;
		int32_t lines[27];
		uint32_t count;
	} rows[] = {
		{ PYTHON_LNOTAB,
		  TABLE("\x00\x01\x08\x01\x02\x7f\x00\x7f\x00\x2e\x0c\x02"),
		  { 4, 4, 4, 4, 5, 305, 305, 305, 305, 305, 305, 307, 307, 307, 307 },
		  15 },
		{ PYTHON_LINETABLE,
		  TABLE("\x08\x01\x02\x01\x00\x7f\x00\x7f\x0a\x2e\x04\x02\x00\x81\x00\x81\x04\xcf"),
		  { 4, 4, 4, 4, 5, 305, 305, 305, 305, 305, 307, 307, 4, 4 },
		  14 },
		{ PYTHON_LOCATIONS,
		  TABLE("\x80\x00\xdb\x0a\x0b\x80\x51\xf0\x02\x6e\x04\x03\x08\xf4\x58\x09\x00\x04"
			"\x05\x80"
			"\x51\x84\x34\xe0\x03\x07\xf1\x5f\x09\x00\x0b\x0c\xf8\xf0\x5e\x09\x00\x04"
			"\x08\xfa"),
		  { 3,	 4,   4,   4,	4,   4,	  5,   305, 305, 305, 305, 305,
		    305, 305, 305, 305, 305, 305, 307, 4,   4,	 0,   307 },
		  27 },
	};
	for (size_t row = 0; row < ARRAY_LEN(rows); row++) {
		for (size_t size = 0; size <= rows[row].size; size++) {
			bool is_cut = size < rows[row].size;
			const struct python_code code = { "", "", reader_of(rows[row].table, size),
							  3, is_cut };
			for (uint32_t i = 0; i < rows[row].count; i++) {
				int32_t line = python_line_of(&code, rows[row].format, i);
				if (line != rows[row].lines[i] && !(is_cut && !line))
					fail_msg("row %zu, %zu bytes: instruction %u is at line %d",
						 row, size, i, line);
			}
		}
	}
}

static uint32_t receipts[RECEIPT_SLOTS];
static struct briefings briefings = { .receipts = receipts };

static bool has_receipt(uint64_t id)
{
	return receipts[id % RECEIPT_SLOTS] == receipt_of(id) ||
	       receipts[(id ^ 1) % RECEIPT_SLOTS] == receipt_of(id);
}

static void send_code(struct python_codes *codes, uint64_t id, const void *name, uint8_t width)
{
	uint64_t words[4];
	struct python_piece_note *piece = (void *)words;
	*piece = (struct python_piece_note){ { NOTE_PYTHON_PIECE, 16 }, PYTHON_NAME, width, 8 };
	memcpy(piece->bytes, name, 8);
	const struct python_code_note code = { { NOTE_PYTHON_CODE, sizeof(code) }, 1, false, id };
	memcpy(words + 2, &code, sizeof(code));
	python_codes_take(codes, &(struct notes){ (const void *)words, sizeof(words) }, &briefings);
}

static void names_become_utf8(void **state)
{
	struct python_codes codes = { 0 };
	send_code(&codes, 1,
		  "gr\xf6\xdf"
		  "e123",
		  1);
	send_code(&codes, 2, (const uint16_t[]){ 'a', 0x8a08, 0xdcc3, 0xdca9 }, 2);
	send_code(&codes, 3, (const uint32_t[]){ 0x1f40d, 0x110000 }, 4);
	send_code(&codes, 4, "no width", 0);
	assert_string_equal(python_codes_find(&codes, 1)->name, "größe123");
	assert_string_equal(python_codes_find(&codes, 2)->name, "a計é");
	assert_string_equal(python_codes_find(&codes, 3)->name, "🐍\xef\xbf\xbd");
	assert_string_equal(python_codes_find(&codes, 4)->name, "");
	python_codes_drop(&codes);
}

/* BPF leaves out whatever has a receipt, also in samples that the next drain will meet. */
static void code_outlives_its_receipt(void **state)
{
	enum {
		IDS = 600,
		LIMIT = 16 << 10
	};
	uint64_t seed = 1, ids[IDS];
	for (size_t i = 0; i < IDS; i++)
		ids[i] = random_next(&seed);
	struct python_codes codes = { 0 };
	size_t voided = 0;
	for (int drain = 0; drain < 200; drain++) {
		for (int i = 0; i < 20; i++) {
			uint64_t id = ids[random_next(&seed) % IDS];
			send_code(&codes, id, "function", 1);
			assert_true(has_receipt(id));
		}
		bool had_receipt[IDS];
		for (size_t i = 0; i < IDS; i++)
			had_receipt[i] = has_receipt(ids[i]);
		assert_in_range(python_codes_trim(&codes, LIMIT, &briefings), 0, LIMIT);
		for (size_t i = 0; i < IDS; i++) {
			assert_true(!had_receipt[i] || python_codes_find(&codes, ids[i]));
			voided += had_receipt[i] && !has_receipt(ids[i]);
		}
	}
	assert_true(voided > IDS);
	python_codes_drop(&codes);
}

/* L is the loop, C its cold part, g other code of the interpreter and x an extension. */
static void glue_goes_only_between_running_loops(void **state)
{
	static const struct {
		const char *stack, *kept;
		uint32_t loops;
	} rows[] = {
		{ "ggLggLggCgxgLggx", "ggLggLCxLggx", 4 },
		{ "gLgLgLgLgx", "gLgLLgLgx", 3 },
		{ "gLgLgLgx", "gLgLgLgx", 0 },
	};
	for (size_t row = 0; row < ARRAY_LEN(rows); row++) {
		struct glue_filter filter = { rows[row].loops,
					      0,
					      0x1000,
					      { { 'A', 'h' - 'A' }, { { 'L', 1 }, { 'C', 1 } } } };
		char kept[32] = "", *end = kept;
		for (const char *frame = rows[row].stack; *frame; frame++)
			if (!glue_filter_drops(&filter, 0x1000 + *frame))
				*end++ = *frame;
		assert_string_equal(kept, rows[row].kept);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_the_interpreters_own),
		cmocka_unit_test(names_become_utf8),
		cmocka_unit_test(code_outlives_its_receipt),
		cmocka_unit_test(glue_goes_only_between_running_loops),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
