#include <fcntl.h>
#include <ftw.h>

#include "base/file.h"
#include "tests/unit/data_profile_fixture.h"
#include "tests/unit/unit.h"
#include "userspace/capture/data_event.h"

#define SYMBOL(name) ((struct data_key){ name })
#define LITERAL(number) ((struct data_key){ .hash = (number) })

static struct data_profile *parse(const char *text)
{
	struct data_profile *profile = data_profile_new();
	struct wick_error err;
	if (data_profile_parse(profile, text, strlen(text), &err) < 0)
		fail_msg("%s", err.text);
	return profile;
}

static void empty_names_and_duplicates_are_refused(void **state)
{
	AUTO(data_profile) struct data_profile *profile = data_profile_new();
	assert_int_equal(data_profile_add(profile, SYMBOL(""), 1, NULL), -EINVAL);
	assert_int_equal(data_profile_add_cold(profile, SYMBOL(""), NULL), -EINVAL);
	assert_int_equal(data_profile_add(profile, SYMBOL("a\1b"), 1, NULL), -EINVAL);
	assert_int_equal(data_profile_add(profile, SYMBOL("x.1"), 5, NULL), 0);
	assert_int_equal(data_profile_add(profile, SYMBOL("x.2"), 7, NULL), -EEXIST);
	assert_int_equal(data_profile_add(profile, LITERAL(0), 3, NULL), 1);
	assert_int_equal(data_profile_add(profile, LITERAL(0), 4, NULL), -EEXIST);
	assert_int_equal(data_profile_find(profile, SYMBOL("x"))->count, 5);
	assert_int_equal(data_profile_find(profile, LITERAL(0))->count, 3);
	assert_null(data_profile_find(profile, SYMBOL("")));
	assert_null(data_profile_find(profile, SYMBOL("y")));
	assert_null(data_profile_find(profile, LITERAL(1)));
}

static void names_become_canonical(void **state)
{
	static const char *const rows[][2] = {
		{ "plain", "plain" },
		{ "t.llvm.77", "t" },
		{ "c.__uniq.123", "c.__uniq.123" },
		{ "c.__uniq.123.llvm.9", "c.__uniq.123" },
		{ "f.counter.__uniq.5.1", "f.counter.__uniq.5" },
		{ ".str.1", ".str.1" },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(data_profile) struct data_profile *profile = data_profile_new();
		assert_int_equal(data_profile_add(profile, SYMBOL(rows[i][0]), 1, NULL), 0);
		assert_string_equal(data_profile_text(profile, profile->records.items[0].id),
				    rows[i][1]);
	}
}

static void the_payload_keeps_the_order_of_input(void **state)
{
	AUTO(data_profile) struct data_profile *profile = data_profile_new();
	data_profile_add(profile, SYMBOL("zeta.llvm.4"), 10, NULL);
	data_profile_add_cold(profile, LITERAL(900), NULL);
	data_profile_add_cold(profile, SYMBOL("unused_b"), NULL);
	data_profile_locate(profile, data_profile_add(profile, LITERAL(77), 30, NULL), "z.c", 8,
			    NULL);
	data_profile_add_cold(profile, SYMBOL("unused_a"), NULL);
	data_profile_add_cold(profile, LITERAL(100), NULL);
	data_profile_add_cold(profile, SYMBOL("unused_b"), NULL);
	data_profile_locate(profile, data_profile_add(profile, SYMBOL("alpha"), 20, NULL), "z.c", 9,
			    NULL);

	AUTO(encoded) struct encoded payload = encode(profile, data_payload_write);
	AUTO(data_profile) struct data_profile *copy = data_profile_new();
	assert_int_equal(data_payload_read(copy, payload.bytes, payload.size, NULL), 0);
	static const char *const strings[] = { "", "zeta", "unused_b", "z.c", "unused_a", "alpha" };
	assert_int_equal(copy->strings.list.count, ARRAY_LEN(strings));
	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		assert_string_equal(data_profile_text(copy, i), strings[i]);
	assert_int_equal(copy->cold_symbols.list.count, 2);
	assert_memory_equal(copy->cold_symbols.list.items, ((uint64_t[]){ 2, 4 }), 16);
	assert_memory_equal(copy->cold_hashes.list.items, ((uint64_t[]){ 900, 100 }), 16);
	assert_int_equal(copy->records.items[1].id, 77);
	assert_int_equal(copy->records.items[2].locations.items[0].line, 9);

	for (size_t size = 0; size < payload.size; size++) {
		AUTO(data_profile) struct data_profile *cut = data_profile_new();
		assert_int_equal(data_payload_read(cut, payload.bytes, size, NULL), -EBADMSG);
	}
}

static void any_profile_survives_both_forms(void **state)
{
	static const char *const pieces[] = { "a", "null", ".",	 ".__uniq.", ": ",   "\"", "'",
					      "#", "\n",   "\\", "é",	     "\xff", " ",  "7" };
	uint64_t seed = 12;
	for (int round = 0; round < 200; round++) {
		AUTO(data_profile) struct data_profile *profile = data_profile_new();
		for (int i = 0; i < round % 20; i++) {
			char name[64], *end = name;
			for (uint64_t left = 1 + random_next(&seed) % 4; left--;)
				end = stpcpy(end, pieces[random_next(&seed) % ARRAY_LEN(pieces)]);
			uint64_t number = random_next(&seed);
			struct data_key key = number % 3 ? SYMBOL(name) : LITERAL(number);
			if (number % 5 == 0)
				assert_int_equal(data_profile_add_cold(profile, key, NULL), 0);
			else
				assert_int_equal(data_profile_locate(profile,
								     data_profile_sum(profile, key,
										      number, NULL),
								     name, number >> 32, NULL),
						 0);
		}
		assert_true(survives(profile, data_yaml_write));
		assert_true(survives(profile, data_payload_write));
	}
}

static void merging_sums_and_keeps_only_what_is_cold_in_both(void **state)
{
	AUTO(data_profile)
	struct data_profile *sum = parse(
		"DataAccessProfiles:\n"
		"  SampledRecords: [{Symbol: a, AccessCount: 2, Locations: [{FileName: f, Line: "
		"1}]}]\n"
		"  KnownColdSymbols: [warm, unknown, cold]\n  KnownColdStrHashes: [1, 0x10]\n");
	AUTO(data_profile)
	struct data_profile *other =
		parse("\xef\xbb\xbf---\r\nHeapProfileRecords: [{GUID: 1, AllocSites: []}]\r\n"
		      "DataAccessProfiles:\r\n  KnownColdStrHashes: [16]\r\n  KnownColdSymbols: "
		      "[cold, a]\r\n"
		      "  SampledRecords:\r\n  - {Locations: [{Line: 1, FileName: f}], AccessCount: "
		      "3, Symbol: a}\r\n"
		      "  - {Symbol: warm, AccessCount: 1}\r\n...\r\n");
	assert_int_equal(data_profile_merge(sum, other, NULL), 0);
	assert_int_equal(data_profile_find(sum, SYMBOL("a"))->count, 5);
	assert_int_equal(data_profile_find(sum, SYMBOL("a"))->locations.count, 1);
	assert_int_equal(sum->cold_symbols.list.count + sum->cold_hashes.list.count, 2);
	assert_true(data_profile_is_cold(sum, SYMBOL("cold")));
	assert_true(data_profile_is_cold(sum, LITERAL(16)));
	assert_false(data_profile_is_cold(sum, SYMBOL("warm")));
}

static void bad_yaml_is_refused_with_its_line(void **state)
{
#define RECORDS "DataAccessProfiles:\n  SampledRecords:\n"
	static const char *const rows[][2] = {
		{ "", "it has no DataAccessProfiles" },
		{ "words", "line 1: expected a map" },
		{ RECORDS "  - {Symbol: a, AccessCount: 1}\n  - {Symbol: a.1, AccessCount: 1}\n",
		  "line 4: duplicate symbol 'a.1'" },
		{ RECORDS "  - {Symbol: '', AccessCount: 1}\n", "line 3: empty symbol" },
		{ RECORDS "  - Symbol: a\n", "line 3: a record needs AccessCount" },
		{ RECORDS "  - Locations: [{FileName: f}]\n", "needs FileName and Line" },
		{ RECORDS "  - Symbol:\xc2\xa0x\n", "perhaps because of a no-break space" },
		{ RECORDS "  - AccessCount: 1\n", "line 3: a record needs either Symbol or Hash" },
		{ RECORDS "  - {Symbol: a, Hash: 1}\n", "either Symbol or Hash" },
		{ RECORDS "  - {Hash: 1, AccessCount: -1}\n", "'-1' is not a whole number" },
		{ RECORDS "  - {Hash: 18446744073709551616}\n", "is not a whole number" },
		{ RECORDS "  - {Hash: 1, Count: 1}\n", "unknown key 'Count'" },
		{ RECORDS "  - {Hash: 1, Hash: 2}\n", "Hash is given twice" },
		{ RECORDS "  - &a {Hash: 1, AccessCount: 1}\n  - *a\n", "line 4: expected a map" },
		{ RECORDS "\t- Hash: 1\n", "perhaps because of a tab" },
		{ "HeapProfileRecords: [[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]",
		  "nested more than" },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(data_profile) struct data_profile *profile = data_profile_new();
		struct wick_error err = { 0 };
		data_profile_parse(profile, rows[i][0], strlen(rows[i][0]), &err);
		if (!strstr(err.text, rows[i][1]))
			fail_msg("got '%s', want '%s'", err.text, rows[i][1]);
	}
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static void put_file(const char *root, const char *directory, const char *name, const char *text)
{
	char path[256];
	snprintf(path, sizeof(path), "%s/%s", root, directory);
	AUTO(fd) int dir_fd = file_make_dir(path, NULL);
	AUTO(fd) int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
}

static void the_precise_event_follows_the_machine(void **state)
{
	char root[] = "/tmp/wick-pmus-XXXXXX";
	assert_non_null(mkdtemp(root));
	struct event event;
	put_file(root, "cpu/caps", "max_precise", "0\n");
	put_file(root, "cpu/events", "mem-loads", "event=0xcd,umask=0x1,ldlat=3\n");
	assert_false(data_event_find_precise(root, "6.12.0", &event)); /* a guest */
	put_file(root, "cpu/caps", "max_precise", "3\n");
	put_file(root, "cpu/caps", "pmu_name", "ivybridge\n");
	assert_false(data_event_find_precise(root, "6.12.0", &event));

	put_file(root, "ibs_op", "type", "11\n");
	put_file(root, "ibs_op/format", "cnt_ctl", "config:19\n");
	assert_false(data_event_find_precise(root, "6.1.0-18-amd64", &event));
	assert_true(data_event_find_precise(root, "6.12.0", &event));
	assert_string_equal(event.data_source, "IBS ops");
	assert_true(event.type == 11 && event.config == 1 << 19 && !event.precision);

	put_file(root, "cpu/caps", "pmu_name", "sapphire_rapids\n");
	assert_true(data_event_find_precise(root, "5.10.0", &event));
	assert_string_equal(event.data_source, "PEBS loads");
	assert_true(event.type == PERF_TYPE_RAW && event.config == 0x81d0 && event.precision == 2);
	nftw(root, remove_entry, 4, FTW_DEPTH);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(empty_names_and_duplicates_are_refused),
		cmocka_unit_test(names_become_canonical),
		cmocka_unit_test(the_payload_keeps_the_order_of_input),
		cmocka_unit_test(any_profile_survives_both_forms),
		cmocka_unit_test(merging_sums_and_keeps_only_what_is_cold_in_both),
		cmocka_unit_test(bad_yaml_is_refused_with_its_line),
		cmocka_unit_test(the_precise_event_follows_the_machine),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
