/**
 * @file The kernel faults that wick recognises by version, as trying them out would do the harm.
 *
 * Since Linux 5.19 (commit 0aef499f3172) hardened usercopy takes vmap_area_lock to check a buffer
 * in vmalloc space, where BPF's maps and the interrupt stack lie. bpf_probe_read_user() in a sample
 * that interrupted the lock's holder then spins for ever, on any architecture. Commit d319f344561d
 * cures it in 6.4, 6.3.10 and 6.1.36.
 *
 * Since 6.11 a return probe on x86_64 makes its target call uretprobe(2), which the target's
 * seccomp filter may refuse. Commit cf6cb56ef244 exempts that call in 6.14, 6.13.3 and 6.12.14.
 */
#pragma once
#include <sys/utsname.h>

#include "base/error.h"

/** @return 0 if it is safe to sample the running kernel, which `names` describes; or -ENOTSUP. */
int kernel_hazard_check(const struct utsname *names, bool has_return_probes,
			struct wick_error *err);

/** Its two parts, given the text of /proc/cmdline and of Ubuntu's /proc/version_signature, or "".
 */
int kernel_hazard_assess(const struct utsname *names, const char *command_line,
			 const char *signature, struct wick_error *err);
int kernel_hazard_assess_returns(const struct utsname *names, const char *signature,
				 struct wick_error *err);
