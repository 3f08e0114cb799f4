#include "userspace/runtimes/jit/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

/* The numbers of a line of /proc/PID/status. @return how many there are. */
static size_t read_status(const struct runtime_sample *sample, const char *field, uint32_t out[32])
{
	char text[8192];
	size_t count = 0;
	if (file_read_text(AT_FDCWD, proc_path(sample->record->pid, "status").text, text,
			   sizeof(text)) <= 0)
		return 0;
	char *at = strstr(text, field);
	for (at = at ? at + strlen(field) : NULL; at && *at == '\t' && count < 32;)
		out[count++] = strtoul(at, &at, 10);
	return count;
}

uint32_t jit_own_pid(const struct runtime_sample *sample)
{
	uint32_t pids[32];
	size_t count = read_status(sample, "\nNStgid:", pids);
	return count ? pids[count - 1] : 0;
}

/* Anyone can make a file in /tmp, and one may be left from another process with the same PID. */
static bool belongs_to_target(int fd, const struct runtime_sample *sample)
{
	const int64_t slack_ns = 30 * NS_PER_MS; /* both times are kept in ticks */
	uint32_t users[32];
	size_t count = read_status(sample, "\nUid:", users);
	struct stat status;
	struct proc_stat stat;
	if (fstat(fd, &status) < 0 ||
	    (!proc_stat_read(sample->record->tid, &stat) &&
	     !proc_stat_read(sample->record->pid, &stat)) ||
	    image_layout(stat.start_stack, stat.end_code) != sample->record->layout)
		return false;
	int64_t started_ns = sample->process->started_ns + sample->processes->files.unix_offset_ns;
	if (!sample->process->started_ns && proc_stat_read(sample->record->pid, &stat))
		started_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
			     (int64_t)stat.start_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
	bool is_owner = false;
	while (count--)
		is_owner |= users[count] == status.st_uid;
	return is_owner && status.st_mtim.tv_sec >= 0 &&
	       status.st_mtim.tv_sec < INT64_MAX / NS_PER_SECOND &&
	       timespec_ns(status.st_mtim) >= started_ns - slack_ns;
}

int jit_open_map(const struct runtime_sample *sample, uint32_t own_pid)
{
	AUTO(fd) int root = open(proc_path(sample->record->tid, "root").text, O_PATH | O_CLOEXEC);
	if (root < 0)
		return -errno;
	char path[32];
	snprintf(path, sizeof(path), "/tmp/perf-%u.map", own_pid);
	AUTO(fd) int fd = file_open_regular_itself(root, path);
	return fd < 0 || belongs_to_target(fd, sample) ? MOVE_FD(fd) : -EPERM;
}

int jit_open_dump(const struct runtime_sample *sample, uint32_t own_pid)
{
	struct files *files = &sample->processes->files;
	const struct witness *witness = &sample->process->witness;
	char name[32];
	snprintf(name, sizeof(name), "jit-%u.dump", own_pid);
	vec_each(mapping, &process_space(sample->process)->mappings) {
		if (!mapping->file || !text_starts_with(text_base_name(mapping->file->path), name))
			continue;
		struct root *root = roots_find(&files->roots, witness, files->now_ns);
		AUTO(fd) int fd = file_search(mapping, witness, &root);
		if (fd >= 0 && belongs_to_target(fd, sample))
			return MOVE_FD(fd);
	}
	return -ENOENT;
}
