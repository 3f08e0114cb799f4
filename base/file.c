#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/vec.h"

struct fd_path {
	char text[32];
};

static struct fd_path fd_path(int fd)
{
	struct fd_path path;
	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static int open_regular(int root_fd, const char *path, int flags)
{
	/* O_PATH first: merely opening a device can act on it. */
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	AUTO(fd)
	int handle = root_fd == AT_FDCWD
			     ? open(path, (int)how.flags)
			     : (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	struct stat status;
	if (handle < 0 || fstat(handle, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -ENODEV;
	/* O_NONBLOCK: a lease on the file would otherwise hold the open up. */
	int fd = open(fd_path(handle).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int file_open_regular(int root_fd, const char *path)
{
	return open_regular(root_fd, path, 0);
}

int file_open_regular_itself(int root_fd, const char *path)
{
	return open_regular(root_fd, path, O_NOFOLLOW);
}

int file_read_at(int fd, void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)data + done, size - done, offset + done));
		if (got <= 0)
			return got ? -errno : -ENODATA;
		done += got;
	}
	return 0;
}

ssize_t file_read_all(int fd, size_t most, void **out)
{
	struct stat status;
	size_t expected = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
	AUTO(vec) VEC(uint8_t) bytes = { 0 };
	for (size_t extra = expected + 1; MAX(expected, bytes.count) <= most; extra = 1) {
		if (vec_reserve(&bytes, extra) < 0)
			return -ENOMEM;
		ssize_t got = TEMP_FAILURE_RETRY(
			read(fd, bytes.items + bytes.count, bytes.capacity - bytes.count));
		if (got < 0)
			return -errno;
		if (!got) {
			*out = MOVE(bytes.items);
			return (ssize_t)bytes.count;
		}
		bytes.count += got;
	}
	return -EFBIG;
}

int file_write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
		if (put < 0)
			return -errno;
		done += put;
	}
	return 0;
}

int file_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = TEMP_FAILURE_RETRY(
			pwrite(fd, (const char *)data + done, size - done, offset + done));
		if (put < 0)
			return -errno;
		done += put;
	}
	return 0;
}

ssize_t file_read_text(int dir_fd, const char *path, char *text, size_t size)
{
	text[0] = '\0';
	AUTO(fd) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	size_t length = 0;
	for (ssize_t got = 1; got && length < size - 1; text[length += got] = '\0')
		if ((got = TEMP_FAILURE_RETRY(read(fd, text + length, size - 1 - length))) < 0)
			return -errno;
	return (ssize_t)length;
}

int directory_each(int dir_fd, int (*visit)(const char *name, void *context), void *context)
{
	AUTO(fd) int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	if (!dir)
		return -errno;
	fd = -1;
	int rc = 0;
	for (struct dirent *entry; !rc && (errno = 0, entry = readdir(dir));)
		rc = visit(entry->d_name, context);
	rc = rc ?: -errno;
	closedir(dir);
	return rc;
}

int file_make_dir(const char *path, struct wick_error *err)
{
	char parent[PATH_MAX];
	for (size_t end = 1; end <= strlen(path) && end < sizeof(parent); end++) {
		if (path[end] && path[end] != '/')
			continue;
		snprintf(parent, end + 1, "%s", path);
		if (mkdir(parent, 0700) < 0 && errno != EEXIST)
			return error_sys(err, -errno, "create directory %s", parent);
	}
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? error_sys(err, -errno, "open directory %s", path) : fd;
}

static void draft_pick_name(struct draft *draft)
{
	uint64_t random = hash_word(gettid(), clock_ns(CLOCK_MONOTONIC));
	snprintf(draft->name, sizeof(draft->name), ".wick-%016lx.tmp", random);
}

int draft_open(struct draft *draft, int dir_fd)
{
	/* An unnamed file leaves nothing behind if wick is killed. */
	*draft = (struct draft){ .dir_fd = dir_fd };
	draft->fd = openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (draft->fd < 0 && errno == EOPNOTSUPP) {
		draft_pick_name(draft);
		draft->fd =
			openat(dir_fd, draft->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	}
	return draft->fd < 0 ? -errno : 0;
}

static int draft_link(const struct draft *draft, const char *name)
{
	struct fd_path self = fd_path(draft->fd);
	return linkat(AT_FDCWD, self.text, draft->dir_fd, name, AT_SYMLINK_FOLLOW) < 0 ? -errno : 0;
}

int draft_commit(struct draft *draft, const char *name)
{
	if (!draft->name[0]) {
		int rc = draft_link(draft, name);
		if (rc != -EEXIST)
			return rc;
		draft_pick_name(draft); /* only rename replaces a file */
		if ((rc = draft_link(draft, draft->name)) < 0)
			return rc;
	}
	if (renameat(draft->dir_fd, draft->name, draft->dir_fd, name) < 0)
		return -errno;
	draft->name[0] = '\0';
	return 0;
}

void draft_drop(struct draft *draft)
{
	if (draft->fd >= 0 && draft->name[0])
		unlinkat(draft->dir_fd, draft->name, 0);
	fd_drop(&draft->fd);
}
