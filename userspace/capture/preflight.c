#include "userspace/capture/preflight.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "userspace/capture/cpu_list.h"
#include "userspace/capture/kernel_hazard.h"
#include "userspace/capture/sources/sources.h"

static int check_kernel(const struct capture_config *config, struct wick_error *err)
{
	struct utsname names;
	uname(&names);
	return config->allow_unsafe_kernel
		       ? 0
		       : kernel_hazard_check(&names, config->sources.alloc, err);
}

static int check_btf(const struct capture_config *config, struct wick_error *err)
{
	if (config->btf_path)
		return access(config->btf_path, R_OK) < 0
			       ? error_sys(err, -errno, "read BTF from %s", config->btf_path)
			       : 0;
	if (access(KERNEL_BTF_PATH, R_OK) < 0)
		return error_set(err, -ENOENT,
				 "the kernel's BTF is not at /sys/kernel/btf/vmlinux: mount sysfs, "
				 "boot a kernel "
				 "built with CONFIG_DEBUG_INFO_BTF=y, or name this kernel's BTF "
				 "with --btf FILE");
	return 0;
}

static int check_capabilities(const struct capture_config *config, struct wick_error *err)
{
	static const struct {
		int capability, or_else;
		const char *text;
	} needs[] = {
		{ CAP_BPF, CAP_SYS_ADMIN, "CAP_BPF (to load BPF programs)" },
		{ CAP_PERFMON, CAP_SYS_ADMIN, "CAP_PERFMON (to sample every CPU)" },
		{ CAP_SYS_PTRACE, CAP_SYS_PTRACE,
		  "CAP_SYS_PTRACE (to read other processes' mappings)" },
		{ CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE,
		  "CAP_DAC_READ_SEARCH (to read other users' binaries)" },
		{ CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN,
		  "CAP_CHECKPOINT_RESTORE (to open mapped files)" },
	};
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2] = { 0 };
	syscall(SYS_capget, &header, sets);
	uint64_t held = (uint64_t)sets[1].effective << 32 | sets[0].effective;

	char missing[320] = "";
	size_t length = 0;
	for (size_t i = 0; i < ARRAY_LEN(needs); i++)
		if (!((held >> needs[i].capability | held >> needs[i].or_else) & 1))
			length += snprintf(missing + length, sizeof(missing) - length, "%s%s",
					   length ? ", " : "", needs[i].text);
	if (length)
		return error_set(
			err, -EPERM,
			"missing %s: run wick as root, with sudo, or grant it what is missing",
			missing);
	return 0;
}

static int check_proc(const struct capture_config *config, struct wick_error *err)
{
	char self[16] = "";
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid())
		return error_set(err, -ESRCH,
				 "/proc does not show wick's PID namespace: mount a new one there "
				 "(mount -t proc proc /proc)");
	return 0;
}

static int check_perf(const struct capture_config *config, struct wick_error *err)
{
	struct cpu_list online;
	if (!cpu_list_online(&online))
		return error_set(err, -ENOENT,
				 "cannot read /sys/devices/system/cpu/online: mount sysfs at /sys");
	AUTO(fd) int fd = event_open(&config->event, config->frequency_hz, online.end - 1, err);
	return MIN(fd, 0);
}

const struct preflight_check preflight_checks[] = {
	{ "capabilities", check_capabilities },
	{ "kernel", check_kernel },
	{ "BTF", check_btf },
	{ "/proc", check_proc },
	{ "perf events", check_perf },
	{ "further sources", sources_check },
	{ NULL },
};

int preflight_run(const struct capture_config *config, struct wick_error *err)
{
	int rc = 0;
	for (const struct preflight_check *check = preflight_checks; !rc && check->name; check++)
		rc = check->run(config, err);
	return rc;
}
