#include "tests/unit/unit.h"
#include "userspace/process/address_space.h"

enum {
	PAGES = 64,
	PAGE = 4096
};

/* Which mapping shows at each page, and at what offset. */
struct model {
	uint64_t serial[PAGES], offset[PAGES];
};

static void expect(const struct address_space *space, const struct model *model)
{
	for (uint64_t page = 0; page < PAGES; page++) {
		const struct mapping *mapping = address_space_find(space, page * PAGE + 5);
		assert_int_equal(mapping ? mapping->serial : 0, model->serial[page]);
		if (mapping)
			assert_int_equal(mapping->offset + page * PAGE - mapping->start,
					 model->offset[page]);
	}
}

static void overlaps_and_forks_agree_with_a_page_table(void **state)
{
	static struct mapped_inode file;
	struct address_space *parent = address_space_new(), *child = NULL;
	struct model model = { 0 }, at_fork = { 0 };
	uint64_t seed = 7;
	for (uint64_t serial = 1; serial < 3000; serial++) {
		uint64_t first = random_next(&seed) % PAGES, length = 1 + random_next(&seed) % 12;
		uint64_t end = MIN(first + length, PAGES), offset = random_next(&seed) % 100 * PAGE;
		const struct mapping added = { first * PAGE, end * PAGE, offset, .file = &file,
					       .serial = serial };
		assert_int_equal(address_space_map(&parent, &added), 0);
		for (uint64_t page = first; page < end; page++) {
			model.serial[page] = serial;
			model.offset[page] = offset + (page - first) * PAGE;
		}
		expect(parent, &model);
		expect(child, &at_fork);
		if (serial % 10 == 0) {
			address_space_free(child);
			child = parent;
			child->references++;
			at_fork = model;
		}
	}
	address_space_free(child);
	address_space_free(parent);
	assert_int_equal(file.references, 0);
}

static void only_replacing_sampled_code_is_volatile(void **state)
{
	static struct mapped_inode file;
	AUTO(address_space) struct address_space *space = address_space_new();
	const struct mapping library = { PAGE, 2 * PAGE, 0, .file = &file };
	for (int sampled = -1; sampled <= 1; sampled++) {
		if (sampled > 0)
			address_space_find(space, PAGE)->is_sampled = true;
		assert_int_equal(address_space_map(&space, &library), 0);
		assert_int_equal(address_space_find(space, PAGE)->is_volatile, sampled > 0);
	}
}

static void anonymous_code_outdates_only_files(void **state)
{
	static struct mapped_inode file;
	AUTO(address_space) struct address_space *space = address_space_new();
	const struct mapping library = { 20 * PAGE, 22 * PAGE, .serial = 1, .file = &file };
	const struct mapping heap[] = { { 4 * PAGE, 6 * PAGE, .serial = 2 },
					{ 8 * PAGE, 9 * PAGE, .serial = 3 },
					{ 5 * PAGE, 12 * PAGE, .serial = 4 } };
	assert_int_equal(address_space_map(&space, &library), 0);
	address_space_find(space, library.start)->is_sampled = true;
	for (size_t i = 0; i < ARRAY_LEN(heap); i++) {
		assert_int_equal(address_space_map(&space, &heap[i]), 0);
		address_space_find(space, heap[0].start)->is_sampled = true;
	}
	const struct mapping *joined = address_space_find(space, 11 * PAGE);
	assert_int_equal(joined->start, heap[0].start);
	assert_true(joined->is_sampled && !joined->is_volatile && !joined->serial);
	assert_int_equal(space->serial, library.serial);

	const struct mapping over_file = { 21 * PAGE, 23 * PAGE, .serial = 5 },
			     grown = { 22 * PAGE, 24 * PAGE, .serial = 6 };
	assert_int_equal(address_space_map(&space, &over_file), 0);
	assert_int_equal(address_space_map(&space, &grown), 0);
	joined = address_space_find(space, over_file.start);
	assert_true(joined->is_volatile && joined->serial == over_file.serial);
	assert_int_equal(space->serial, over_file.serial);
}

/* It tells whether BPF's spans are current, and neither of these mappings has one of its own. */
static void a_copy_keeps_its_serial(void **state)
{
	static struct mapped_inode file;
	AUTO(address_space) struct address_space *parent = address_space_new();
	const struct mapping library = { PAGE, 2 * PAGE, .serial = 1, .file = &file };
	const struct mapping later[] = { { 4 * PAGE, 6 * PAGE, .serial = 2 },
					 { 4 * PAGE, 6 * PAGE, .data_use = DATA_ANONYMOUS } };
	assert_int_equal(address_space_map(&parent, &library), 0);
	for (size_t i = 0; i < ARRAY_LEN(later); i++) {
		AUTO(address_space) struct address_space *child = parent;
		child->references++;
		assert_int_equal(address_space_map(&child, &later[i]), 0);
		assert_ptr_not_equal(child, parent);
		assert_int_equal(child->serial, library.serial);
	}
}

static void long_lists_grow_at_both_ends_and_refuse_the_worst_order(void **state)
{
	enum {
		COUNT = 20000
	};
	static struct mapped_inode file;
	AUTO(address_space) struct address_space *outwards = address_space_new();
	AUTO(address_space) struct address_space *inwards = address_space_new();
	int refused = 0;
	for (uint64_t i = 0; i < 2 * COUNT; i++) {
		uint64_t page = i % 2 ? COUNT + i / 2 : COUNT - 1 - i / 2;
		struct mapping added = { page * PAGE, (page + 1) * PAGE, page, .file = &file };
		assert_int_equal(address_space_map(&outwards, &added), 0);
		page = i % 2 ? 2 * COUNT - i : i;
		added = (struct mapping){ (page + i % 2 * 2 * COUNT) * PAGE, .file = &file };
		added.end = added.start + PAGE;
		refused = refused ?: address_space_map(&inwards, &added);
	}
	for (uint64_t page = 0; page < 2 * COUNT; page++)
		assert_int_equal(address_space_find(outwards, page * PAGE)->offset, page);
	assert_int_equal(refused, -E2BIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(long_lists_grow_at_both_ends_and_refuse_the_worst_order),
		cmocka_unit_test(overlaps_and_forks_agree_with_a_page_table),
		cmocka_unit_test(only_replacing_sampled_code_is_volatile),
		cmocka_unit_test(anonymous_code_outdates_only_files),
		cmocka_unit_test(a_copy_keeps_its_serial),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
