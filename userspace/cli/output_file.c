#include "userspace/cli/output_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "userspace/query/print.h"

static int give_to_sudo_caller(int fd)
{
	const char *user = getenv("SUDO_UID"), *group = getenv("SUDO_GID");
	if (geteuid() != 0 || !user || !group)
		return 0;
	/* Some file systems have no owners. */
	return fchown(fd, strtoul(user, NULL, 10), strtoul(group, NULL, 10)) < 0 && errno != EPERM
		       ? -errno
		       : 0;
}

static int open_draft(struct output_file *file, const char *target)
{
	AUTO(heap) char *copy = strdup(target);
	file->name = strdup(text_base_name(target));
	if (!copy || !file->name ||
	    (file->dir_fd = open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
		return -errno;
	if (!*file->name)
		return -EISDIR;
	return draft_open(&file->draft, file->dir_fd) ?: give_to_sudo_caller(file->draft.fd);
}

static int open_path(struct output_file *file)
{
	/* The kernel follows the links, as it refuses those that others plant in /tmp. */
	AUTO(fd) int existing = open(file->path, O_PATH | O_CLOEXEC);
	struct stat status;
	if (existing < 0 || fstat(existing, &status) < 0)
		return errno == ENOENT ? open_draft(file, file->path) : -errno;
	if (!S_ISREG(status.st_mode) || !status.st_nlink) {
		file->draft.fd = open(file->path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
		return file->draft.fd < 0 ? -errno : 0;
	}
	char link[32], target[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", existing);
	return readlink(link, target, sizeof(target) - 1) < 0 ? -errno : open_draft(file, target);
}

bool output_file_is_stdout(const char *path)
{
	return !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
}

int output_file_open(struct output_file *file, const char *path, struct wick_error *err)
{
	*file = OUTPUT_FILE_INIT;
	file->path = path;
	int rc;
	if (output_file_is_stdout(path)) {
		file->draft.fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
		rc = file->draft.fd < 0 ? -errno : 0;
	} else {
		rc = open_path(file);
	}
	return rc < 0 ? error_sys(err, rc, "create %s", path) : 0;
}

int output_file_stream(const struct output_file *file, FILE **out, struct wick_error *err)
{
	int copy = fcntl(file->draft.fd, F_DUPFD_CLOEXEC, 0);
	if ((*out = copy < 0 ? NULL : fdopen(copy, "w")))
		return 0;
	int rc = error_sys(err, -errno, "open the output");
	fd_drop(&copy);
	return rc;
}

int output_file_commit(struct output_file *file, struct wick_error *err)
{
	int rc = file->dir_fd < 0 ? 0 : draft_commit(&file->draft, file->name);
	return rc < 0 ? error_sys(err, rc, "write %s", file->path) : 0;
}

int output_file_save_report(struct output_file *file, const struct query_result *result,
			    const struct print_options *options, struct wick_error *err)
{
	FILE *out;
	if (output_file_stream(file, &out, err) < 0)
		return err->code;
	int rc = report_print(result, options, out, err);
	fclose(out);
	return rc ?: output_file_commit(file, err);
}

void output_file_drop(struct output_file *file)
{
	draft_drop(&file->draft);
	fd_drop(&file->dir_fd);
	free(file->name);
}
