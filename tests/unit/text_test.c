#include "base/text.h"
#include "tests/unit/unit.h"

static void quantities_read_as_typed(void **state)
{
	static const struct {
		int (*parse)(const char *, int64_t *, struct wick_error *);
		const char *text;
		int64_t want; /* -1 is an error */
	} rows[] = {
		{ text_parse_duration, "10", 10000000000 },
		{ text_parse_duration, "1.5M", 90000000000 },
		{ text_parse_duration, "1h 30m", 5400000000000 },
		{ text_parse_duration, "250 ms", 250000000 },
		{ text_parse_duration, "1m30", -1 },
		{ text_parse_duration, "-1s", -1 },
		{ text_parse_duration, "1,5s", -1 },
		{ text_parse_duration, "inf", -1 },
		{ text_parse_duration, "", -1 },
		{ text_parse_duration, "999999999d", -1 },
		{ text_parse_size, "64Mi", 64 << 20 },
		{ text_parse_size, "0.5gb", 512 << 20 },
		{ text_parse_size, "0x10", -1 },
		{ text_parse_size, "12 apples", -1 },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		int64_t got = -1;
		struct wick_error err;
		int rc = rows[i].parse(rows[i].text, &got, &err);
		if (got != rows[i].want || (rc < 0) != (got < 0) ||
		    (rc < 0 && !strstr(err.text, rows[i].text)))
			fail_msg("'%s' gave %ld", rows[i].text, got);
	}
}

static void printed_text_cannot_steer_a_terminal(void **state)
{
	static const char *const rows[][2] = {
		{ "plain \xc3\xa9\xf0\x9f\x94\xa5", "plain \xc3\xa9\xf0\x9f\x94\xa5" },
		{ "\033[2J\n", "\\x1b[2J\\x0a" },
		{ "\xc2\x9b", "\\xc2\\x9b" },
		{ "a\xe2\x80\xaez", "a\\xe2\\x80\\xaez" }, // NOLINT(misc-misleading-bidirectional)
		{ "cut \xe2\x82", "cut \\xe2\\x82" },
		{ "\xc0\xaf\xed\xa0\x80", "\\xc0\\xaf\\xed\\xa0\\x80" },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		char printed[64] = "";
		FILE *out = fmemopen(printed, sizeof(printed), "w");
		text_print(out, rows[i][0]);
		fclose(out);
		assert_string_equal(printed, rows[i][1]);
	}
}

static void a_long_path_keeps_the_cause(void **state)
{
	struct wick_error err;
	assert_int_equal(error_sys(&err, -ENOENT, "open %0900d", 0), -ENOENT);
	assert_int_equal(error_wrap(&err, "load"), -ENOENT);
	assert_true(text_starts_with(err.text, "load: open 000"));
	error_sys(&err, -ENOENT, "open %0900d", 0);
	assert_true(text_ends_with(err.text, ": No such file or directory"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantities_read_as_typed),
		cmocka_unit_test(printed_text_cannot_steer_a_terminal),
		cmocka_unit_test(a_long_path_keeps_the_cause),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
