#include "userspace/capture/sources/probe_spec.h"

#include <ctype.h>
#include <sys/syscall.h>

#include "base/text.h"

static bool find_syscall(const char *name, uint32_t *out)
{
	static const struct {
		char name[32]; /* no pointer, which would need a relocation at every start */
		uint32_t number;
	} syscalls[] = {
#include "syscall_names.h"
	};
	for (size_t i = 0; i < ARRAY_LEN(syscalls); i++) {
		if (!strcmp(name, syscalls[i].name)) {
			*out = syscalls[i].number;
			return true;
		}
	}
	/* The kernel's own names for stat, uname and a few more. */
	return text_starts_with(name, "new") && find_syscall(name + strlen("new"), out);
}

/* Cut `*rest` at its first colon. @return what came before, or NULL if there is none. */
static char *take_first(char **rest)
{
	return strchr(*rest, ':') ? strsep(rest, ":") : NULL;
}

/* The same from the end, since a path may hold colons. */
static char *take_last(char *rest)
{
	char *colon = strrchr(rest, ':');
	if (!colon)
		return NULL;
	*colon = '\0';
	return colon + 1;
}

static bool is_word(const char *text)
{
	return text && *text && !strpbrk(text, ": \t*/");
}

static bool is_prefix(const char *text, const char *full, const char *brief)
{
	return !strcasecmp(text, full) || !strcasecmp(text, brief);
}

static int parse_tracepoint(struct probe_spec *spec, char *rest, struct wick_error *err)
{
	take_first(&rest); /* names are unique without their category */
	spec->name = rest;
	for (char *at = rest; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	bool enters = text_starts_with(rest, "sys_enter_");
	if (!enters && !text_starts_with(rest, "sys_exit_"))
		return 0;
	const char *syscall = strchr(rest + strlen("sys_"), '_') + 1;
	if (!find_syscall(syscall, &spec->syscall))
		return error_set(err, -EINVAL, "--probe %s: this machine has no system call '%s'",
				 spec->label, syscall);
	spec->kind = enters ? PROBE_SYSCALL_ENTER : PROBE_SYSCALL_EXIT;
	spec->name = enters ? "sys_enter" : "sys_exit";
	return 0;
}

int probe_spec_parse(const char *text, struct probe_spec *out, struct wick_error *err)
{
	*out = (struct probe_spec){ PROBE_TRACEPOINT };
	if (strlen(text) >= sizeof(out->parts))
		return error_set(err, -E2BIG, "--probe: longer than %zu bytes: %.40s...",
				 sizeof(out->parts) - 1, text);
	snprintf(out->parts, sizeof(out->parts), "%s", text);
	char *rest = text_trim(out->parts);
	snprintf(out->label, sizeof(out->label), "%s", rest);
	const char *prefix = take_first(&rest) ?: "";
	int rc = 0;
	bool is_whole = true;
	if (is_prefix(prefix, "kretprobe", "uretprobe"))
		return error_set(err, -EINVAL,
				 "--probe %s: wick has no return probes; one on the function's "
				 "entry counts the same calls",
				 out->label);
	if (is_prefix(prefix, "kprobe", "k")) {
		out->kind = PROBE_KPROBE;
		out->name = rest;
	} else if (is_prefix(prefix, "uprobe", "u")) {
		out->kind = PROBE_UPROBE;
		if (strstr(rest, "::"))
			return error_set(err, -EINVAL,
					 "--probe %s: give the symbol as nm shows it, mangled",
					 out->label);
		out->name = take_last(out->file = rest);
		is_whole = *rest;
	} else if (is_prefix(prefix, "usdt", "sdt")) {
		out->kind = PROBE_USDT;
		out->name = take_last(out->file = rest);
		out->provider = take_last(rest);
		is_whole = *rest && is_word(out->provider);
	} else {
		is_whole = is_prefix(prefix, "tracepoint", "t") || !strchr(rest, ':');
		rc = parse_tracepoint(out, rest, err);
	}
	/* Go's names hold slashes and stars. */
	is_whole &= out->kind == PROBE_UPROBE ? out->name && *out->name : is_word(out->name);
	return rc < 0 || is_whole
		       ? rc
		       : error_set(err, -EINVAL, "--probe: '%s' is not " PROBE_FORMS, out->label);
}

bool probe_spec_names_file(const struct probe_spec *spec, const char *path)
{
	if (!strchr(spec->file, '/'))
		path = text_base_name(path);
	if (!text_starts_with(path, spec->file))
		return false;
	const char *rest = path + strlen(spec->file);
	if (!*rest || !strcmp(rest, " (deleted)"))
		return true;
	bool is_version = strchr(".-", *rest) && isdigit((unsigned char)rest[1]);
	return !strchr(spec->file, '/') && (is_version || text_starts_with(rest, ".so"));
}
