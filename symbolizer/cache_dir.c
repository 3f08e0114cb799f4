#include "symbolizer/cache_dir.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/vec.h"

#define MAX_SCRATCH_BYTES (8ULL << 30)

int cache_dir_open(struct cache_dir *cache, const char *path, uint64_t limit,
		   struct wick_error *err)
{
	*cache = (struct cache_dir){ .fd = -1, .limit = limit };
	if (!path || !limit)
		return 0;
	AUTO(fd) int fd = file_make_dir(path, err);
	if (fd < 0)
		return fd;
	struct stat status;
	if (fstat(fd, &status) < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return error_sys(err, -errno, "write to %s", path);
	if (status.st_uid != geteuid() || status.st_mode & S_IWOTH ||
	    (status.st_mode & S_IWGRP && status.st_gid != getegid()))
		return error_set(err, -EPERM, "other users can write to %s", path);
	cache->fd = MOVE_FD(fd);
	return 0;
}

struct cached_file {
	int64_t used_ns;
	uint64_t size;
	char *name;
};

static int compare_newest_first(const void *left, const void *right)
{
	const struct cached_file *a = left, *b = right;
	return COMPARE(b->used_ns, a->used_ns);
}

static bool is_cached_file(const char *name)
{
	return text_ends_with(name, CACHE_ANSWERS_SUFFIX) ||
	       text_ends_with(name, CACHE_DOWNLOAD_SUFFIX) ||
	       text_ends_with(name, CACHE_MISS_SUFFIX);
}

struct listing {
	int dir_fd;
	VEC(struct cached_file) files;
};

static int list_file(const char *name, void *context)
{
	struct listing *listing = context;
	struct stat status;
	if (!is_cached_file(name) ||
	    fstatat(listing->dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	return vec_push(&listing->files,
			(struct cached_file){ timespec_ns(status.st_mtim),
					      roundup(status.st_size + 1, 4096), strdup(name) });
}

void cache_dir_trim(struct cache_dir *cache)
{
	/* Trimming leaves room for what may be written before the next. */
	uint64_t slack = cache->limit / 16;
	if (cache->fd < 0 || cache->written <= (cache->was_trimmed ? slack : 0))
		return;
	cache->written = 0;
	cache->was_trimmed = true;
	struct listing listing = { cache->fd };
	directory_each(cache->fd, list_file, &listing);
	vec_sort(&listing.files, compare_newest_first);
	uint64_t kept = 0;
	vec_each(file, &listing.files) {
		if (kept + file->size <= cache->limit - slack)
			kept += file->size;
		else if (file->name)
			unlinkat(cache->fd, file->name, 0);
		free(file->name);
	}
	vec_free(&listing.files);
}

int cache_dir_scratch(const struct cache_dir *cache, uint64_t memory_room, uint64_t *room)
{
	const int flags = O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC;
	int fd = openat(cache->fd, ".", flags, 0600);
	if (fd < 0)
		fd = open("/var/tmp", flags, 0600);
	if (fd < 0 && (fd = memfd_create("wick-scratch", MFD_CLOEXEC)) < 0)
		return -errno;
	struct statfs system;
	bool on_disk = fstatfs(fd, &system) == 0 && system.f_type != TMPFS_MAGIC &&
		       system.f_type != RAMFS_MAGIC;
	*room = on_disk ? MIN(MAX_SCRATCH_BYTES, system.f_bavail * system.f_bsize / 4)
			: memory_room;
	return fd;
}
