#include "userspace/capture/sources/probe_spec.h"

#include <math.h>
#include <sys/syscall.h>

#include "tests/unit/unit.h"
#include "userspace/capture/sources/live_blocks.h"

static void probes_parse(void **state)
{
	static const struct {
		const char *text, *parts; /* "file|provider|name", or NULL if it is refused */
		enum probe_kind kind;
		uint32_t syscall;
	} rows[] = {
		{ "sched_switch", "||sched_switch" },
		{ "sched:sched_switch", "||sched_switch" },
		{ " Tracepoint:Sched:SCHED_SWITCH\r\n", "||sched_switch" },
		{ "t:syscalls:sys_enter_openat", "||sys_enter", PROBE_SYSCALL_ENTER, SYS_openat },
		{ "syscalls:sys_exit_newuname", "||sys_exit", PROBE_SYSCALL_EXIT, SYS_uname },
		{ "raw_syscalls:sys_enter", "||sys_enter" },
		{ "K:vfs_read", "||vfs_read", PROBE_KPROBE },
		{ "u:/a:b/c d:main.(*T).F", "/a:b/c d||main.(*T).F", PROBE_UPROBE },
		{ "usdt:libc:libc:setjmp", "libc|libc|setjmp", PROBE_USDT },
		{ "" },
		{ "sched:" },
		{ "sched:*" },
		{ "uprob:libc:malloc" },
		{ "uprobe:malloc" },
		{ "uprobe::malloc" },
		{ "usdt:libc:setjmp" },
		{ "kretprobe:vfs_read" },
		{ "syscalls:sys_enter_" },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		struct probe_spec spec;
		char parts[4096] = "refused";
		if (probe_spec_parse(rows[i].text, &spec, NULL) == 0)
			snprintf(parts, sizeof(parts), "%s|%s|%s", spec.file ?: "",
				 spec.provider ?: "", spec.name);
		if (strcmp(parts, rows[i].parts ?: "refused") != 0 ||
		    (rows[i].parts &&
		     (spec.kind != rows[i].kind || spec.syscall != rows[i].syscall)))
			fail_msg("'%s': %s, of kind %d", rows[i].text, parts, spec.kind);
	}
}

static void files_are_named_by_their_stems(void **state)
{
	static const struct {
		char *file;
		const char *path;
		bool matches;
	} rows[] = {
		{ "libc", "/lib/libc.so.6", true },
		{ "libc", "/lib/libc-2.31.so", true },
		{ "python3", "/usr/bin/python3.11", true },
		{ "/bin/app", "/bin/app (deleted)", true },
		{ "libc", "/lib/libcrypto.so.3" },
		{ "app", "/bin/app-helper" },
		{ "/bin/app", "/bin/app.1" },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++)
		if (probe_spec_names_file(&(struct probe_spec){ .file = rows[i].file },
					  rows[i].path) != rows[i].matches)
			fail_msg("%s and %s", rows[i].file, rows[i].path);
}

static void blocks_are_scaled_by_the_poisson_rule(void **state)
{
	for (uint32_t interval = 1; interval <= MAX_ALLOC_INTERVAL; interval *= 8) {
		for (uint64_t size = 8; size < 1ULL << 46; size += size / 3) {
			double want = (double)size / -expm1(-(double)size / interval);
			double got = (double)block_estimate(size, interval, 0).bytes;
			if (fabs(got - want) > want / 100 + 0.5)
				fail_msg("%lu at %u: %g, not %g", size, interval, got, want);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(probes_parse),
		cmocka_unit_test(files_are_named_by_their_stems),
		cmocka_unit_test(blocks_are_scaled_by_the_poisson_rule),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
