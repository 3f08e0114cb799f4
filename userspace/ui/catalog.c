#include "userspace/ui/catalog.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "symbolizer/cache_dir.h"
#include "userspace/formats/window_name.h"
#include "userspace/query/coverage.h"

#define NS_PER_HOUR (3600 * NS_PER_SECOND)
#define SUFFIX ".summary"
/* Seeds the checksum, so that files of another encoding count as damaged. */
#define ENCODING_VERSION 1

static int add_file(const char *name, void *context)
{
	struct catalog *catalog = context;
	wick_id id = strings_intern(&catalog->names, name, strlen(name));
	if (id < 0)
		return id;
	struct listed_file file = { catalog->names.list.items[id].text,
				    .hour = CATALOG_OTHER_FILES };
	if (window_name_parse(name, &file.span.start_ns))
		file.hour = file.span.start_ns / NS_PER_HOUR;
	else
		catalog->first_window++;
	return vec_push(&catalog->files, file);
}

static int add_visible_file(const char *name, void *context)
{
	return *name == '.' ? 0 : add_file(name, context);
}

static int compare_files(const void *left, const void *right)
{
	const struct listed_file *a = left, *b = right;
	return COMPARE(a->hour, b->hour)
		       ?: COMPARE(a->span.start_ns, b->span.start_ns) ?: strcmp(a->name, b->name);
}

int catalog_open(struct catalog *catalog, const char *path, const char *cache_path,
		 struct wick_error *err)
{
	if (strings_init(&catalog->names) < 0)
		return error_no_memory(err);
	catalog->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int rc = catalog->dir_fd >= 0 ? directory_each(catalog->dir_fd, add_visible_file, catalog)
		 : errno == ENOTDIR   ? add_file(path, catalog)
				      : -errno;
	if (rc < 0)
		return error_sys(err, rc, "%s", path);
	table_unindex(&catalog->names.list.table);
	vec_sort(&catalog->files, compare_files);
	struct listed_file *files = catalog->files.items;
	for (size_t i = catalog->first_window; i < catalog->files.count; i++)
		files[i].span.end_ns =
			i + 1 < catalog->files.count ? files[i + 1].span.start_ns : INT64_MAX;
	struct cache_dir cache;
	cache_dir_open(&cache, cache_path, UINT64_MAX, NULL);
	catalog->cache_fd = cache.fd;
	return 0;
}

void catalog_drop(struct catalog *catalog)
{
	fd_drop(&catalog->dir_fd);
	fd_drop(&catalog->cache_fd);
	strings_drop(&catalog->names);
	vec_free(&catalog->files);
}

static int base_of(const struct catalog *catalog)
{
	return catalog->dir_fd < 0 ? AT_FDCWD : catalog->dir_fd;
}

void catalog_stat(const struct catalog *catalog, struct listed_file *file)
{
	struct stat status;
	if (file->stamp || fstatat(base_of(catalog), file->name, &status, 0) < 0 ||
	    !S_ISREG(status.st_mode))
		return;
	/* ctime also moves when a file that could not be read is opened to its reader. */
	int64_t facts[] = { status.st_size, timespec_ns(status.st_ctim) };
	file->size = status.st_size;
	file->stamp =
		hash_stable(file->name, strlen(file->name), hash_stable(facts, sizeof(facts), 0)) |
		1;
}

int catalog_read(const struct catalog *catalog, const struct listed_file *file,
		 struct wick_profile **out)
{
	*out = NULL;
	AUTO(fd)
	int fd = file->stamp
			 ? openat(base_of(catalog), file->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
			 : -1;
	if (fd >= 0 && wick_profile_read(fd, out, NULL) == -ENOMEM)
		return -ENOMEM;
	/* The duration of a saved merge leaves its gaps out, and would end before its samples. */
	AUTO(vec) span_list parts = { 0 };
	return *out ? coverage_take(*out, &parts) : 0;
}

struct file_run catalog_hour_of(const struct catalog *catalog, struct listed_file *file)
{
	struct listed_file *files = catalog->files.items;
	return (struct file_run){
		files + vec_count_while(&catalog->files, other, other->hour < file->hour),
		files + vec_count_while(&catalog->files, other, other->hour <= file->hour)
	};
}

static int load(const struct catalog *catalog, const char *name, struct summary *summary)
{
	AUTO(fd) int fd = openat(catalog->cache_fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat status;
	if (summary_init(summary) < 0)
		return -ENOMEM;
	if (fd < 0 || fstat(fd, &status) < 0)
		return 0;
	AUTO(heap) void *data = malloc(status.st_size + 1);
	if (!data || file_read_at(fd, data, status.st_size, 0) < 0)
		return 0;
	struct reader input = reader_of(data, status.st_size);
	uint64_t checksum = reader_le64(&input);
	input = reader_slice(&input, reader_left(&input));
	if (checksum != hash_stable(input.data, input.size, ENCODING_VERSION))
		return 0;
	int rc = summary_decode(summary, input);
	if (rc != -EBADMSG)
		return rc;
	summary_drop(summary);
	return summary_init(summary);
}

/* Not synced: the checksum finds a file that a power cut has torn. */
static int keep(const struct catalog *catalog, struct file_run hour, const char *name,
		struct summary *summary)
{
	for (struct listed_file *file = hour.first; file < hour.end; file++) {
		catalog_stat(catalog, file);
		struct summarized_window *window = summary_find(summary, file->stamp);
		if (window)
			window->is_wanted = true;
	}
	AUTO(vec) byte_list bytes = { 0 };
	AUTO(draft) struct draft file = DRAFT_INIT;
	if (catalog->cache_fd < 0 || summary_encode(summary, &bytes) < 0)
		return -ENOMEM;
	uint64_t checksum = htole64(hash_stable(bytes.items, bytes.count, ENCODING_VERSION));
	return draft_open(&file, catalog->cache_fd)
		       ?: file_write_all(file.fd, &checksum, sizeof(checksum))
		       ?: file_write_all(file.fd, bytes.items, bytes.count)
		       ?: draft_commit(&file, name);
}

static int add_missing(struct catalog *catalog, struct file_run wanted, int64_t deadline_ns,
		       struct summary *summary)
{
	size_t count = wanted.end - wanted.first;
	/* Not the same in each hour, or an hourly job could stand for the whole day. */
	size_t phase = hash_word(0, wanted.first->hour) % count;
	/* Every 2^n-th file, with n falling: whenever time runs out, the sample is even. */
	for (size_t step = round_up_pow2(count); step; step /= 2) {
		for (size_t i = 0; i < count; i += step) {
			struct listed_file *file = wanted.first + (i + phase) % count;
			if (!file->stamp || summary_find(summary, file->stamp))
				continue;
			if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
				return 0;
			AUTO(wick_profile) struct wick_profile *window = NULL;
			if (catalog_read(catalog, file, &window) < 0 ||
			    summary_add(summary, file->stamp, window) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

ssize_t catalog_summarize(struct catalog *catalog, struct file_run wanted, int64_t deadline_ns,
			  struct summary *out)
{
	char name[48];
	snprintf(name, sizeof(name), "%" PRId64 SUFFIX, wanted.first->hour);
	for (struct listed_file *file = wanted.first; file < wanted.end; file++)
		catalog_stat(catalog, file);
	if (load(catalog, name, out) < 0)
		return -ENOMEM;
	size_t known = out->windows.count;
	if (add_missing(catalog, wanted, deadline_ns, out) < 0)
		return -ENOMEM;
	if (out->windows.count > known &&
	    keep(catalog, catalog_hour_of(catalog, wanted.first), name, out) < 0)
		catalog->has_failed_to_keep = true;
	ssize_t missing = 0;
	for (struct listed_file *file = wanted.first; file < wanted.end; file++) {
		const struct summarized_window *window = summary_find(out, file->stamp);
		if (window && window->duration_ns >= 0)
			file->span = (struct span){ window->start_ns,
						    window->start_ns + window->duration_ns };
		missing += file->stamp && !window;
	}
	return missing;
}

static int prune_file(const char *name, void *context)
{
	const struct catalog *catalog = context;
	struct listed_file file = { .hour = strtoll(name, NULL, 10) };
	struct file_run hour = catalog_hour_of(catalog, &file);
	if (text_ends_with(name, SUFFIX) && hour.first == hour.end)
		unlinkat(catalog->cache_fd, name, 0);
	return 0;
}

void catalog_prune(const struct catalog *catalog)
{
	if (catalog->cache_fd >= 0 && catalog->files.count)
		directory_each(catalog->cache_fd, prune_file, (void *)catalog);
}
