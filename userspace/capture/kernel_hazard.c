#include "userspace/capture/kernel_hazard.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>

#include "base/file.h"
#include "base/text.h"

#define NEVER_FIXED ULONG_MAX

struct hazardous_series {
	const char *prefix;
	unsigned long first_fixed_patch;
};

static const struct hazardous_series locking_series[] = {
	{ "5.19.", NEVER_FIXED }, { "6.0.", NEVER_FIXED }, { "6.1.", 36 },
	{ "6.2.", NEVER_FIXED },  { "6.3.", 10 },
};

static const struct hazardous_series filtering_series[] = {
	{ "6.11.", NEVER_FIXED },
	{ "6.12.", 14 },
	{ "6.13.", 3 },
};

/* The highest N among the words of `text` that start with "<prefix>N" or "<epoch>:<prefix>N". */
static unsigned long highest_patch(const char *text, const char *prefix)
{
	unsigned long highest = 0;
	for (const char *at = text; (at = strstr(at, prefix)); at++) {
		if (at == text || at[-1] == ' ' || at[-1] == ':')
			highest = MAX(highest, strtoul(at + strlen(prefix), NULL, 10));
	}
	return highest;
}

/* As the kernel reads it: the last valid setting counts, and what follows "--" is for init. */
static bool hardening_is_off(const char *command_line)
{
	AUTO(heap) char *words = strdup(command_line);
	bool off = false;
	for (char *rest = words, *word;
	     (word = strsep(&rest, " \t\n")) && strcmp(word, "--") != 0;) {
		if (fnmatch("hardened[-_]usercopy=@([0nNfF]|[oO][fF])*", word, FNM_EXTMATCH) == 0)
			off = true;
		if (fnmatch("hardened[-_]usercopy=@([1yYtT]|[oO][nN])*", word, FNM_EXTMATCH) == 0)
			off = false;
	}
	return off;
}

/* Whether the kernel is of this series, and lacks its cure. If so, `*patch` is its release. */
static bool is_unfixed(const struct hazardous_series *series, const struct utsname *names,
		       const char *signature, unsigned long *patch)
{
	if (!text_starts_with(names->release, series->prefix))
		return false;
	/* Debian and Ubuntu call every release of a series X.Y.0, and tell elsewhere. */
	*patch = highest_patch(names->release, series->prefix)
			 ?: MAX(highest_patch(names->version, series->prefix),
				highest_patch(signature, series->prefix));
	return *patch < series->first_fixed_patch;
}

int kernel_hazard_assess(const struct utsname *names, const char *command_line,
			 const char *signature, struct wick_error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(locking_series); i++) {
		unsigned long patch;
		if (!is_unfixed(&locking_series[i], names, signature, &patch) ||
		    hardening_is_off(command_line))
			continue;
		return error_set(
			err, -ENOTSUP,
			"Linux %s%lu (%s) can lock up the whole machine when a profiler reads user "
			"memory, through a deadlock in hardened usercopy. Upgrade to 6.1.36 or a "
			"later 6.1, or to 6.3.10 or later; or boot with hardened_usercopy=off; or "
			"pass --unsafe-kernel if your vendor has backported commit d319f344561d",
			locking_series[i].prefix, patch, names->release);
	}
	return 0;
}

int kernel_hazard_assess_returns(const struct utsname *names, const char *signature,
				 struct wick_error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(filtering_series); i++) {
		unsigned long patch;
		if (strcmp(names->machine, "x86_64") != 0 ||
		    !is_unfixed(&filtering_series[i], names, signature, &patch))
			continue;
		return error_set(
			err, -ENOTSUP,
			"on Linux %s%lu (%s) the return probes of --alloc can crash a process that "
			"has a seccomp filter, as most containers do. Upgrade to 6.12.14 or a "
			"later "
			"6.12, or to 6.13.3 or later; or pass --unsafe-kernel if no target has a "
			"filter, or your vendor has backported commit cf6cb56ef244",
			filtering_series[i].prefix, patch, names->release);
	}
	return 0;
}

static void read_or_empty(const char *path, char *text, size_t size)
{
	if (file_read_text(AT_FDCWD, path, text, size) < 0)
		*text = '\0';
}

int kernel_hazard_check(const struct utsname *names, bool has_return_probes, struct wick_error *err)
{
	char command_line[8 * KIB], signature[256];
	read_or_empty("/proc/cmdline", command_line, sizeof(command_line));
	read_or_empty("/proc/version_signature", signature, sizeof(signature));
	int rc = kernel_hazard_assess(names, command_line, signature, err);
	return rc < 0 || !has_return_probes ? rc
					    : kernel_hazard_assess_returns(names, signature, err);
}
