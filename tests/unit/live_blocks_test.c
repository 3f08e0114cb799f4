#include "userspace/capture/sources/live_blocks.h"

#include "tests/unit/unit.h"

/* Large blocks crowd the table until the small ones have been thinned out five times or more. */
static void repeated_thinning_keeps_the_estimate(void **state)
{
	enum {
		SMALL = 100,
		LARGE = 4000,
		SMALL_SAMPLES = 20000
	};
	uint32_t interval = SMALL;
	struct live_blocks live = { .map_fd = -1, .interval = &interval };
	for (int64_t i = 0; interval < 32 * SMALL; i++) {
		struct block block = { .key = hash_stable(&i, sizeof(i), 0),
				       .size = i < SMALL_SAMPLES ? SMALL : LARGE,
				       .time_ns = 1000 * i,
				       .interval = interval };
		assert_true(live_blocks_add(&live, block));
	}
	int64_t bytes = 0, wanted = SMALL_SAMPLES * block_estimate(SMALL, SMALL, 0).bytes;
	vec_each(block, &live.blocks)
		if (block->size == SMALL)
			bytes += block_estimate(SMALL, block->interval, 0).bytes;
	vec_free(&live.blocks);
	/* Some 500 or more are left, so this is over five standard deviations. */
	assert_in_range(bytes, wanted * 3 / 4, wanted * 5 / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(repeated_thinning_keeps_the_estimate),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
