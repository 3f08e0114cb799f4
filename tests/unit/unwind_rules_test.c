/** @file Rules for the whole of the C library, against binutils' reading of the same file. */
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "tests/unit/unit.h"
#include "userspace/unwind/rules.h"

static const char *libc_path;
static struct elf_layout elf;
static struct binary_view view = { .binary_id = 1, .elf = &elf };
static struct binary_rules rules;

static int open_libc(void **state)
{
	Dl_info library;
	dladdr(gnu_get_libc_version(), &library);
	libc_path = library.dli_fname;
	view.fd = open(libc_path, O_RDONLY | O_CLOEXEC);
	return elf_layout_read(view.fd, &elf);
}

static FILE *run_on_libc(const char *tool)
{
	char command[512];
	snprintf(command, sizeof(command), "%s '%s'", tool, libc_path);
	return popen(command, "r");
}

static struct rule rule_from_page(uint64_t vaddr)
{
	static cell_list rows;
	static uint64_t page;
	if (EXCHANGE(page, vaddr >> CODE_PAGE_SHIFT) != vaddr >> CODE_PAGE_SHIFT)
		assert_int_equal(rules_of_page(&rules, &view, page, &rows), 0);
	struct rule rule =
		rows.items[vec_count_while(&rows, row, row->order <= rule_needle(vaddr)) - 1].rule;
	rule.start = 0;
	return rule;
}

/* A row reads "LOC CFA ... ra", such as "0000000000027260 rsp+16 c-16 c-8". */
static void rows_agree_with_readelf(void **state)
{
	FILE *rows = run_on_libc("readelf --debug-dump=frames-interp,no-follow-links");
	size_t compared = 0;
	uint64_t fde_end = 0;
	for (char line[512], base[8]; fgets(line, sizeof(line), rows);) {
		uint64_t vaddr;
		int offset;
		if (strstr(line, " FDE ") || strstr(line, " CIE "))
			fde_end =
				strstr(line, "..") ? strtoull(strstr(line, "..") + 2, NULL, 16) : 0;
		if (sscanf(line, "%" SCNx64 " %7[a-z0-9]+%d", &vaddr, base, &offset) != 3 ||
		    vaddr >= fde_end)
			continue;
		struct rule rule = rules_at(&rules, &view, vaddr, true),
			    from_page = rule_from_page(vaddr);
		assert_memory_equal(&rule, &from_page, sizeof(rule));
		if (rule.kind != RULE_OFFSET)
			continue;
		const char *last_slot = strrchr(line, 'c');
		bool has_slot = last_slot && (last_slot[1] == '-' || last_slot[1] == '+');
		if (rule.cfa_offset != offset ||
		    (rule.reg == REG_SP) != (strstr(base, "sp") != NULL) ||
		    (rule.ra_slot &&
		     (!has_slot || rule.ra_slot * 8 != strtol(last_slot + 1, NULL, 10))))
			fail_msg("%d from register %d for %s", rule.cfa_offset, rule.reg, line);
		compared++;
	}
	assert_int_equal(pclose(rows), 0);
	assert_true(compared > 10000);
}

/* Compilers' CFI is the truth here; padding has none that means anything. */
static void instructions_tell_what_cfi_does(void **state)
{
	FILE *listing = run_on_libc("objdump -d --no-show-raw-insn -j .text");
	size_t seen = 0, asked = 0, answered = 0, wrong = 0;
	for (char line[512], *end; fgets(line, sizeof(line), listing);) {
		uint64_t pc = strtoull(line, &end, 16);
		struct cfi_cursor cursor;
		if (*end != ':' || seen++ % 23 || strstr(line, "nop") ||
		    strstr(line, "xchg   %ax") || !rules_seek_row(&rules, &view, pc, &cursor))
			continue;
		struct rule truth = rules_at(&rules, &view, pc, true),
			    guess = rule_infer(&view, pc, true);
		asked += truth.kind == RULE_OFFSET;
		if (truth.kind != RULE_OFFSET || guess.kind != RULE_OFFSET ||
		    truth.reg != guess.reg)
			continue;
		answered++;
		if (guess.cfa_offset != truth.cfa_offset && wrong++ < 5)
			print_message("%d for %d at %s", guess.cfa_offset, truth.cfa_offset, line);
	}
	assert_int_equal(pclose(listing), 0);
	print_message("%zu asked, %zu answered, %zu wrong\n", asked, answered, wrong);
	assert_true(answered > asked * 9 / 10);
	assert_true(wrong <= answered / 500);
}

/* The index sends each byte of the page to an entry of nearly a megabyte. */
static void a_costly_page_is_left_to_the_cold_path(void **state)
{
	enum {
		INDEX = CODE_PAGE_SIZE,
		ENTRY = 64 << 10,
		FILE_SIZE = 1 << 20
	};
	static int32_t index[3 + 2 * CODE_PAGE_SIZE] = { 0x3b030301, ENTRY, CODE_PAGE_SIZE };
	for (int32_t i = 0; i < CODE_PAGE_SIZE; i++) {
		index[3 + 2 * i] = i - INDEX;
		index[4 + 2 * i] = ENTRY - INDEX;
	}
	const uint32_t length = FILE_SIZE - ENTRY - sizeof(length);
	AUTO(fd) int fd = memfd_create("costly", MFD_CLOEXEC);
	assert_int_equal(ftruncate(fd, FILE_SIZE), 0);
	assert_int_equal(file_write_at(fd, index, sizeof(index), INDEX), 0);
	assert_int_equal(file_write_at(fd, &length, sizeof(length), ENTRY), 0);

	const struct elf_layout layout = { .segments = { { .extent = { 0, 0, FILE_SIZE } } },
					   .segment_count = 1,
					   .eh_frame_hdr = { INDEX, INDEX, sizeof(index) } };
	AUTO(binary_view) struct binary_view costly = { fd, 1, &layout };
	AUTO(binary_rules) struct binary_rules found = { 0 };
	AUTO(vec) cell_list rows = { 0 };
	assert_int_equal(rules_of_page(&found, &costly, 0, &rows), 0);
	assert_in_range(costly.work, MIB, 32 * MIB);
	assert_int_equal(rows.items[rows.count - 1].rule.kind, RULE_FULL_CFI);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_agree_with_readelf),
		cmocka_unit_test(instructions_tell_what_cfi_does),
		cmocka_unit_test(a_costly_page_is_left_to_the_cold_path),
	};
	return cmocka_run_group_tests(tests, open_libc, NULL);
}
