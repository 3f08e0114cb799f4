#include <math.h>

#include "tests/unit/profile_fixture.h"
#include "userspace/query/rare.h"
#include "userspace/ui/chart.h"

static void folding_keeps_totals_and_heavy_stacks(void **state)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		AUTO(wick_profile) struct wick_profile *profile = profile_with_types(1);
		uint64_t random = seed;
		wick_id cut = wick_stack_push(profile, 0,
					      wick_location_named(profile, 0, "[truncated: x]"));
		assert_int_equal(wick_sample_add(profile, cut, 0, 0, &(int64_t){ 1 }), 0);
		wick_id heavy = 0;
		for (int i = 0; i < 3000; i++) {
			wick_id stack = 0;
			for (uint64_t depth = 1 + random_next(&random) % 12; depth; depth--) {
				char name[] = { (char)('a' + random_next(&random) % 6), 0 };
				stack = wick_stack_push(profile, stack,
							wick_location_named(profile, 0, name));
			}
			heavy = heavy ?: stack;
			assert_int_equal(
				wick_sample_add(profile, stack, 0, 0, &(int64_t){ i ? 1 : 5000 }),
				0);
		}
		size_t most = 20 + 100 * seed, used = 0;
		assert_int_equal(rare_stacks_fold(profile, 0, most), 0);
		AUTO(heap) int64_t *totals = stack_totals(profile, 0);
		for (size_t id = 1; id < profile->stacks.count; id++)
			used += !!totals[id];
		assert_int_equal(totals[0], 8000);
		assert_int_equal(totals[cut], 1);
		assert_true(totals[heavy] >= 5000);
		assert_in_range(used, 2, most * 3 / 2);
	}
}

static void buckets_share_values_out_by_time(void **state)
{
	static const struct {
		const char *name;
		struct span span;
		double cells[3];
	} rows[] = {
		{ "an instant", { 140, 140 }, { 0, 60, 0 } },
		{ "the range's end", { 200, 200 }, { 0 } },
		{ "over an edge", { 130, 160 }, { 20, 40, 0 } },
		{ "from before", { 50, 110 }, { 10, 0, 0 } },
		{ "past the short last bucket", { 170, 230 }, { 0, 10, 20 } },
	};
	struct buckets buckets = buckets_of((struct span){ 100, 200 }, 4, 20);
	assert_int_equal(buckets.width_ns, 40);
	assert_int_equal(buckets.count, 3);
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		double cells[3] = { 0 };
		buckets_add(&buckets, cells, rows[i].span, 60);
		for (size_t at = 0; at < ARRAY_LEN(cells); at++)
			if (fabs(cells[at] - rows[i].cells[at]) > 1e-9)
				fail_msg("%s: bucket %zu has %g", rows[i].name, at, cells[at]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(folding_keeps_totals_and_heavy_stacks),
		cmocka_unit_test(buckets_share_values_out_by_time),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
