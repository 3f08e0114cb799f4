#include "userspace/pgo/program.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"

int program_open(struct program *program, const char *path, struct symbolizer *symbolizer,
		 struct wick_error *err)
{
	*program = (struct program){ path, realpath(path, NULL), file_open_regular(AT_FDCWD, path),
				     .symbolizer = symbolizer };
	if (program->fd == -ENODEV)
		return error_set(err, -ENODEV, "%s is not a regular file", path);
	if (program->fd < 0)
		return error_sys(err, program->fd, "open %s", path);
	if (elf_layout_read_any(program->fd, &program->elf) < 0)
		return error_set(err, -ENOEXEC, "%s is not a 64-bit ELF program or library", path);
	if (!program->elf.build_id[0])
		return error_set(err, -ENODATA,
				 "%s has no build id to pick its samples by: link it with "
				 "-Wl,--build-id, or in Go before 1.24 with -ldflags=-B=gobuildid",
				 path);
	return 0;
}

void program_drop(struct program *program)
{
	free(program->real_path);
	fd_drop(&program->fd);
}

struct symbol_query program_query(const struct program *program)
{
	return (struct symbol_query){ program->fd, AT_FDCWD, program->real_path ?: program->path,
				      program->elf.build_id };
}

bool program_has_mapping(const struct program *program, const struct wick_profile *profile,
			 wick_id mapping)
{
	return !strcmp(profile_text(profile, profile->mappings.items[mapping].build_id),
		       program->elf.build_id);
}

bool program_has_other_build(const struct program *program, const struct wick_profile *profile)
{
	for (size_t id = 1; id < profile->mappings.count; id++)
		if (!strcmp(text_base_name(profile_text(profile, profile->mappings.items[id].file)),
			    text_base_name(program->path)) &&
		    !program_has_mapping(program, profile, (wick_id)id))
			return true;
	return false;
}

int program_not_sampled(const struct program *program, bool saw_other_build, struct wick_error *err)
{
	return error_set(err, -ENODATA, "no chosen sample is of %s, whose build id is %s%s",
			 program->path, program->elf.build_id,
			 saw_other_build ? "; another build of it was recorded, so name that file"
					 : "");
}
