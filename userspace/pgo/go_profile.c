/* Go takes calls from a sample's last two locations, by name and by line from a function's start.
 */
#include <wick/pprof.h>

#include "userspace/names/names.h"
#include "userspace/pgo/code_samples.h"

static bool has_start_lines(const struct wick_profile *profile)
{
	vec_each(function, &profile->functions)
		if (function->start_line)
			return true;
	return false;
}

int go_profile_write(struct code_samples *samples, int fd, struct wick_error *err)
{
	const struct program *program = samples->program;
	if (!elf_sections_read(program->fd, &program->elf).is_go)
		return error_set(err, -ENOEXEC,
				 "%s is not a Go program: for clang, use --format llvm-sample",
				 program->path);
	struct symbol_query query = program_query(program);
	const struct mapped_file file = { 1, query.fd, query.root_fd, query.path };
	int rc = names_fill(program->symbolizer, samples->profile, &file, 1, SYMBOLIZER_NO_DEADLINE,
			    err);
	if (rc == 0 && !has_start_lines(samples->profile))
		return error_set(err, -ENODATA,
				 "%s does not say where its functions start: build it with Go 1.21 "
				 "or later, and record again",
				 program->path);
	return rc ?: wick_pprof_write(samples->profile, fd, NULL, err);
}
