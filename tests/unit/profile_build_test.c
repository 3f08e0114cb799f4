#include "tests/unit/profile_fixture.h"

#define LABELS(...)                                                                                \
	.labels = (struct wick_plain_label[]){ __VA_ARGS__ },                                      \
	.label_count = ARRAY_LEN(((struct wick_plain_label[]){ __VA_ARGS__ }))

static int add(struct wick_profile *profile, const char *function, struct wick_plain_sample sample)
{
	static const int64_t values[] = { 1, 16, 29 };
	sample.frames = &(struct wick_plain_frame){ function };
	sample.frame_count = 1;
	sample.values = sample.values ?: values;
	sample.value_count = sample.value_count ?: profile->types.count;
	return wick_sample_add_plain(profile, &sample, NULL);
}

#define ADD(profile, function, ...)                                                                \
	add(profile, function, (struct wick_plain_sample){ __VA_ARGS__ })

static void equal_samples_sum_and_timed_ones_stay_apart(void **state)
{
	AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
	ADD(profile, "a", LABELS({ "cpu", .number = 0 }, { "size", .number = 8, "bytes" }));
	ADD(profile, "a", LABELS({ "size", .number = 8, "bytes" }, { "cpu", .number = 0 }));
	ADD(profile, "b", .time_ns = 42);
	ADD(profile, "b", .time_ns = 42);
	wick_profile_trim(profile);
	ADD(profile, "a", LABELS({ "cpu", .number = 0 }, { "size", .number = 8, "bytes" }));
	for (int compression = 0; compression <= WICK_UNCOMPRESSED; compression++) {
		AUTO(wick_profile) struct wick_profile *copy = reencoded(profile, compression);
		assert_samples(copy, "a 3 size=8bytes cpu=0\nb 1 @42\nb 1 @42\n");
		assert_int_equal(copy->locations.count, 3);
	}
}

static void a_reused_name_buffer_is_read_again(void **state)
{
	AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
	char name[] = "a";
	ADD(profile, name);
	name[0] = 'b';
	ADD(profile, name);
	assert_samples(profile, "a 1\nb 1\n");
}

static void bad_samples_are_refused(void **state)
{
	AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
	assert_int_equal(ADD(profile, "a", .value_count = 2), -EINVAL);
	assert_int_equal(ADD(profile, "a", LABELS({ "k", "1" }, { "j", "1" }, { "k", "2" })),
			 -EEXIST);
	assert_int_equal(ADD(profile, "a", LABELS({ WICK_KEY_TIMESTAMP, .number = 1 })), -EPERM);
	assert_int_equal(ADD(profile, "a", LABELS({ WICK_KEY_ROOT_SPAN, "10" })), -EPERM);
	assert_int_equal(ADD(profile, "a", LABELS({ WICK_KEY_ROOT_SPAN, .number = 0 })), -EPERM);
	wick_id key = wick_string(profile, "k");
	wick_id labels = wick_labels_add_text(profile, 0, key, key);
	assert_int_equal(wick_labels_add_number(profile, labels, key, 1, 0), -EEXIST);
	assert_int_equal(wick_sample_add(profile, wick_stack_push(profile, 0, 99), 0, 0, NULL),
			 -EINVAL);
	assert_int_equal(wick_sample_add(profile, -ENOMEM, 0, 0, NULL), -ENOMEM);
	assert_samples(profile, "");
}

static void strings_are_interned_as_utf8(void **state)
{
	AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
	wick_id cut = wick_string(profile, "worker-n\xc3\xa9-\xe2\x82");
	assert_string_equal(wick_text(profile, cut), "worker-n\u00e9-\ufffd\ufffd");
	assert_string_equal(wick_text(profile, wick_string_n(profile, "abcdefg\0h", 9)),
			    "abcdefg\ufffdh");
	wick_profile_trim(profile);
	assert_int_equal(wick_string(profile, "worker-n\xc3\xa9-\xe2\x82"), cut);
	assert_int_equal(wick_string(profile, ""), 0);
}

static void equal_stacks_get_one_id(void **state)
{
	AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
	wick_id by_path[1 << 11] = { 0 };
	wick_id locations[] = { wick_location_add(profile, 0, 0, 0),
				wick_location_add(profile, 0, 1, 0) };
	uint64_t seed = 1;
	for (int round = 0; round < 5000; round++) {
		if (round % 500 == 499)
			wick_profile_trim(profile);
		wick_id stack = 0;
		for (size_t path = 1, depth = 1 + random_next(&seed) % 10; depth--;) {
			path = path * 2 + random_next(&seed) % 2;
			size_t count = profile->stacks.count;
			stack = wick_stack_push(profile, stack, locations[path % 2]);
			assert_int_equal(stack, by_path[path] ?: (wick_id)count);
			by_path[path] = stack;
		}
	}
}

static void endpoints_may_come_late(void **state)
{
	AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
	for (int64_t span = -1; span < 4; span += 2)
		ADD(profile, "a", LABELS({ WICK_KEY_ROOT_SPAN, .number = span }));
	wick_endpoint_set(profile, UINT64_MAX, "/large");
	wick_endpoint_set(profile, 1, "/one");
	AUTO(wick_profile) struct wick_profile *encoded = reencoded(profile, WICK_ZSTD);
	AUTO(wick_profile) struct wick_profile *merged = NULL;
	assert_int_equal(wick_profile_view(profile).endpoint_count, 0);
	for (int i = 0; i < 3; i++)
		wick_endpoint_count(profile, i < 2 ? "/one" : "/other", 1);
	wick_profile_merge(&merged, profile, 0, NULL);
	const char *expected = "a 1 trace endpoint=/large local root span id=-1\n"
			       "a 1 trace endpoint=/one local root span id=1\n"
			       "a 1 local root span id=3\n";
	assert_samples(encoded, expected);
	assert_samples(merged, expected);
	struct wick_view view = wick_profile_view(merged);
	assert_int_equal(view.endpoint_count, 2);
	assert_string_equal(wick_text(merged, view.endpoint_counts[0].key), "/one");
	assert_int_equal(view.endpoint_counts[0].count, 2);
}

#define OFFSETS(...) (size_t[]){ __VA_ARGS__ }, ARRAY_LEN(((size_t[]){ __VA_ARGS__ }))
#define POISSON(sum, count, mean)                                                                  \
	.kind = WICK_UPSCALE_POISSON, .sum_offset = sum, .count_offset = count, .distance = mean

static void upscaling_rules(void **state)
{
	const struct {
		const char *name;
		struct wick_upscaling first, second;
		int second_status;
		const char *labelled, *plain; /* from 1 16 29, and 5 16 0 */
	} rows[] = {
		{ "none", .labelled = "1 16 29", "5 16 0" },
		{ "rounds", { OFFSETS(0, 2), .scale = 2.7 }, .labelled = "3 16 78", "14 16 0" },
		{ "poisson", { OFFSETS(1), POISSON(1, 2, 10) }, .labelled = "1 298 29", "5 16 0" },
		{ "given count",
		  { OFFSETS(1), .kind = WICK_UPSCALE_POISSON_GIVEN_COUNT, .sum_offset = 1,
		    .count = 29, .distance = 10 },
		  .labelled = "1 298 29",
		  "5 298 0" },
		{ "by label",
		  { OFFSETS(0, 1), "k", "v", .scale = 2 },
		  .labelled = "2 32 29",
		  "5 16 0" },
		{ "other labels",
		  { OFFSETS(0), "k", "x", .scale = 2 },
		  { OFFSETS(0), "x", "v", .scale = 2 },
		  0,
		  "1 16 29",
		  "5 16 0" },
		{ "both kinds",
		  { OFFSETS(0), .scale = 2 },
		  { OFFSETS(2), "k", "v", .scale = 5 },
		  0,
		  "2 16 145",
		  "10 16 0" },
		{ "value twice",
		  { OFFSETS(0, 2), .scale = 1 },
		  { OFFSETS(1, 2), .scale = 2 },
		  -EEXIST },
		{ "label twice",
		  { OFFSETS(0, 2), "k", "v", .scale = 1 },
		  { OFFSETS(2, 0), "k", "v", .scale = 2 },
		  -EEXIST },
		{ "value, then label",
		  { OFFSETS(0), .scale = 1 },
		  { OFFSETS(0), "k", "v", .scale = 2 },
		  -EEXIST },
		{ "label, then value",
		  { OFFSETS(0), "k", "v", .scale = 1 },
		  { OFFSETS(0), .scale = 2 },
		  -EEXIST },
		{ "offset", .second = { OFFSETS(0, 3), .scale = 2 }, -EINVAL },
		{ "distance", .second = { OFFSETS(1), POISSON(1, 2, 0) }, -EINVAL },
		{ "sum offset", .second = { OFFSETS(1), POISSON(42, 2, 1) }, -EINVAL },
		{ "count offset", .second = { OFFSETS(1), POISSON(1, 42, 1) }, -EINVAL },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(wick_profile) struct wick_profile *profile = profile_with_types(3);
		ADD(profile, "a", LABELS({ "k", "v" }));
		ADD(profile, "b", .values = (int64_t[]){ 5, 16, 0 });
		assert_int_equal(wick_upscaling_add(profile, &rows[i].first, NULL), 0);
		int status = wick_upscaling_add(profile, &rows[i].second, NULL);
		AUTO(wick_profile)
		struct wick_profile *copy = reencoded(profile, WICK_UNCOMPRESSED);
		AUTO(heap) char *actual = samples_text(copy);
		char expected[64];
		snprintf(expected, sizeof(expected), "a %s k=v\nb %s\n",
			 rows[i].labelled ?: "1 16 29", rows[i].plain ?: "5 16 0");
		if (status != rows[i].second_status || strcmp(actual, expected) != 0)
			fail_msg("%s: status %d, and\n%s", rows[i].name, status, actual);
	}
}

static void rotation_keeps_types_period_and_dictionary(void **state)
{
	AUTO(wick_profile) struct wick_profile *dictionary = wick_profile_new(NULL, 0, NULL, 0);
	AUTO(wick_profile) struct wick_profile *current = profile_with_types(2);
	assert_int_equal(wick_profile_set_dictionary(current, dictionary), 0);
	wick_profile_set_time(current, 100, 0);
	wick_location_named(dictionary, 0, "unused");
	wick_id kept = wick_location_named(dictionary, 0, "kept");
	for (int64_t now = 150; now <= 200; now += 50) {
		wick_id key = wick_string_from_dictionary(current, wick_string(dictionary, "k"));
		wick_id stack =
			wick_stack_push(current, 0, wick_location_from_dictionary(current, kept));
		wick_sample_add(current, stack, wick_labels_add_text(current, 0, key, key), 0,
				(int64_t[]){ 1, 2 });
		AUTO(wick_profile) struct wick_profile *window = wick_profile_rotate(&current, now);
		assert_samples(window, "kept 1 2 k=k\n");
		assert_int_equal(window->locations.count, 2);
		assert_int_equal(window->header.start_ns, now - 50);
		assert_int_equal(window->header.duration_ns, 50);
		assert_int_equal(profile_check_compatible(window, current, NULL), 0);
		assert_int_equal(current->header.period, 10);
		assert_int_equal(current->samples.count + current->locations.count, 1);
	}
}

static void kinds_facts_and_the_main_binary_survive_pprof(void **state)
{
	AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
	wick_id kernel = wick_mapping_kernel(profile);
	wick_id app = wick_mapping_add(
		profile, &(struct wick_mapping){ .file = wick_string(profile, "/app") });
	wick_location_add(profile, app, 0x10, 0);
	wick_location_named(profile, kernel, "schedule");
	wick_location_named(profile, 0, "[truncated: depth]");
	wick_location_named(profile, wick_mapping_runtime(profile, "python"), "f");
	const struct wick_function go = { .name = wick_string(profile, "main.f"),
					  .file = wick_string(profile, "/src/main.go") };
	const struct wick_line line = { .function = wick_function_add(profile, &go) };
	wick_location_add(profile, app, 0x20, wick_line_add(profile, &line));
	wick_profile_set_main_mapping(profile, app);
	wick_fact_set(profile, "host", "old");
	wick_fact_set(profile, "host", "a=b");
	wick_fact_add(profile, "lost.ring_full", 2);
	wick_fact_add(profile, "lost.throttled", 3);
	AUTO(wick_profile) struct wick_profile *copy = reencoded(profile, WICK_GZIP);
	for (int kind = WICK_FRAME_NATIVE; kind <= WICK_FRAME_GO; kind++)
		assert_int_equal(wick_location_kind(copy, kind + 1), kind);
	assert_string_equal(wick_text(copy, copy->mappings.items[1].file), "/app");
	assert_int_equal(wick_profile_merge(&copy, profile, 0, NULL), 0);
	assert_string_equal(wick_fact_text(copy, "host"), "a=b");
	assert_int_equal(wick_fact_count(copy, "lost.ring_full"), 4);
	assert_int_equal(wick_fact_count(copy, "lost."), 10);
	assert_int_equal(copy->facts.count, 3);
}

static void output_stops_at_its_cap(void **state)
{
	AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
	for (uint64_t seed = 1, i = 0; i < 30000; i++)
		wick_sample_add(profile, 0, 0, (int64_t)(random_next(&seed) >> 1),
				(int64_t[]){ 1 });
	for (int compression = 0; compression <= WICK_UNCOMPRESSED; compression++) {
		AUTO(wick_profile) struct wick_profile *copy = reencoded(profile, compression);
		assert_memory_equal(copy->samples.items, profile->samples.items,
				    30000 * sizeof(struct wick_sample));
		FILE *file = tmpfile();
		struct wick_write_options options = { compression, 100000 };
		assert_int_equal(wick_pprof_write(profile, fileno(file), &options, NULL), -EFBIG);
		assert_in_range(lseek(fileno(file), 0, SEEK_END), 1, options.max_bytes);
		fclose(file);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_samples_sum_and_timed_ones_stay_apart),
		cmocka_unit_test(a_reused_name_buffer_is_read_again),
		cmocka_unit_test(bad_samples_are_refused),
		cmocka_unit_test(strings_are_interned_as_utf8),
		cmocka_unit_test(equal_stacks_get_one_id),
		cmocka_unit_test(endpoints_may_come_late),
		cmocka_unit_test(upscaling_rules),
		cmocka_unit_test(rotation_keeps_types_period_and_dictionary),
		cmocka_unit_test(kinds_facts_and_the_main_binary_survive_pprof),
		cmocka_unit_test(output_stops_at_its_cap),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
