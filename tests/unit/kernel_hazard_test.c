#include "userspace/capture/kernel_hazard.h"

#include "base/text.h"
#include "tests/unit/unit.h"

static int assess(const char *release, const char *version, const char *command_line,
		  const char *signature, struct wick_error *err)
{
	struct utsname names = {};
	snprintf(names.release, sizeof(names.release), "%s", release);
	snprintf(names.version, sizeof(names.version), "%s", version);
	return kernel_hazard_assess(&names, command_line, signature, err);
}

static void only_unfixed_releases_are_refused(void **state)
{
	static const struct {
		const char *release;
		bool refused;
		const char *version, *signature;
	} rows[] = {
		{ "", false },
		{ "4.18.0-553.el8_10.x86_64", false },
		{ "5.10.0-32-amd64", false, "#1 SMP Debian 5.10.223-1 (2024-08-10)" },
		{ "5.18.19", false },
		{ "5.19.0-rc1", true },
		{ "5.19.17", true },
		{ "6.0.19", true },
		{ "6.1.35", true },
		{ "6.1.36", false },
		{ "6.1.100", false },
		{ "6.2.16-3-pve", true },
		{ "6.3.9", true },
		{ "6.3.10", false },
		{ "6.4.0-rc1", false },
		{ "6.10.1", false },
		{ "6.12.9+bpo-arm64", false },
		{ "16.1.2", false },
		{ "6.1.25-37.47.amzn2023.x86_64", true },
		{ "6.1.41-63.114.amzn2023.aarch64", false },
		{ "6.1.0-9-amd64", true, "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)" },
		{ "6.1.0-10-arm64", false, "#1 SMP Debian 6.1.37-1 (2023-07-03)" },
		{ "6.1.0-0.deb11.7-amd64", true, "#1 SMP Debian 6.1.20-2~bpo11+1 (2023-04-23)" },
		{ "6.1.0-rpi4-rpi-v8", false,
		  "#1 SMP PREEMPT Debian 1:6.1.54-1+rpt2 (2023-10-05)" },
		{ "6.1.0-custom", true, "#1 SMP build 16.1.99" },
		{ "6.1.20", true, "#1 SMP firmware 6.1.99" },
		{ "6.2.0-39-generic", true, "#40-Ubuntu SMP",
		  "Ubuntu 6.2.0-39.40-generic 6.2.16\n" },
		{ "6.1.0-1010-oem", true, "#10-Ubuntu SMP", "Ubuntu 6.1.0-1010.10-oem 6.1.14\n" },
		{ "6.1.0-1020-oem", false, "#20-Ubuntu SMP", "Ubuntu 6.1.0-1020.20-oem 6.1.38\n" },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		int rc = assess(rows[i].release, rows[i].version ?: "#1 SMP", "quiet\n",
				rows[i].signature ?: "", NULL);
		if (rc != (rows[i].refused ? -ENOTSUP : 0))
			fail_msg("%s: got %d", rows[i].release, rc);
	}
}

static void hardening_switched_off_is_safe(void **state)
{
	static const struct {
		const char *command_line;
		bool refused;
	} rows[] = {
		{ "", true },
		{ "ro hardened_usercopy=off\n", false },
		{ "hardened-usercopy=0 ro", false },
		{ "hardened_usercopy=N", false },
		{ "hardened_usercopy=on", true },
		{ "hardened_usercopy=", true },
		{ "hardened_usercopy=off hardened_usercopy=1", true },
		{ "hardened_usercopy=off hardened_usercopy=what", false },
		{ "not_hardened_usercopy=off", true },
		{ "ro -- hardened_usercopy=off", true },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		int rc = assess("6.0.1", "", rows[i].command_line, "", NULL);
		if (rc != (rows[i].refused ? -ENOTSUP : 0))
			fail_msg("'%s': got %d", rows[i].command_line, rc);
	}
}

static void error_names_release_cause_and_cures(void **state)
{
	static const char *const wanted[] = { "Linux 6.1.27", "deadlock", "6.1.36",
					      "hardened_usercopy=off", "--unsafe-kernel" };
	struct wick_error err;
	assert_int_equal(assess("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1", "", "", &err), -ENOTSUP);
	for (size_t i = 0; i < ARRAY_LEN(wanted); i++) {
		if (!strstr(err.text, wanted[i]))
			fail_msg("no '%s' in: %s", wanted[i], err.text);
	}
}

static void return_probes_are_refused_where_seccomp_sees_them(void **state)
{
	static const struct {
		struct utsname names;
		bool refused;
	} rows[] = {
		{ { .release = "6.10.14", .machine = "x86_64" }, false },
		{ { .release = "6.11.0-19-generic", .machine = "x86_64" }, true },
		{ { .release = "6.11.0-19-generic", .machine = "aarch64" }, false },
		{ { .release = "6.12.13-amd64", .machine = "x86_64" }, true },
		{ { .release = "6.12.14", .machine = "x86_64" }, false },
		{ { .release = "6.13.2", .machine = "x86_64" }, true },
		{ { .release = "6.13.3", .machine = "x86_64" }, false },
		{ { .release = "6.14.0", .machine = "x86_64" }, false },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		int rc = kernel_hazard_assess_returns(&rows[i].names, "", NULL);
		if (rc != (rows[i].refused ? -ENOTSUP : 0))
			fail_msg("%s on %s: got %d", rows[i].names.release, rows[i].names.machine,
				 rc);
	}
	assert_int_equal(kernel_hazard_check(&rows[1].names, true, NULL), -ENOTSUP);
	assert_int_equal(kernel_hazard_check(&rows[1].names, false, NULL), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_unfixed_releases_are_refused),
		cmocka_unit_test(hardening_switched_off_is_safe),
		cmocka_unit_test(error_names_release_cause_and_cures),
		cmocka_unit_test(return_probes_are_refused_where_seccomp_sees_them),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
