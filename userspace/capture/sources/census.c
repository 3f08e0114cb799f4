#include "userspace/capture/sources/census.h"

#include <fcntl.h>

#include "abi/targets.h"
#include "base/file.h"

struct census {
	const uint64_t *pid_bits; /* or NULL */
	pid_list *out;
	int dir_fd, depth;
};

static bool has_bit(const uint64_t *bits, uint64_t pid)
{
	return __atomic_load_n(&bits[pid / 64], __ATOMIC_RELAXED) >> pid % 64 & 1;
}

static int list_members(const struct census *census)
{
	AUTO(fd) int fd = openat(census->dir_fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	if (!file)
		return 0;
	fd = -1;
	int rc = 0;
	for (char line[24]; !rc && fgets(line, sizeof(line), file);) {
		uint64_t pid = strtoull(line, NULL, 10);
		if (pid && pid <= MAX_PID && (!census->pid_bits || has_bit(census->pid_bits, pid)))
			rc = vec_push(census->out, pid);
	}
	fclose(file);
	return rc;
}

static int visit_cgroup(const char *name, void *context)
{
	struct census below = *(const struct census *)context;
	if ((below.depth && (!strcmp(name, ".") || !strcmp(name, ".."))) ||
	    ++below.depth > MAX_CGROUP_DEPTH)
		return 0;
	AUTO(fd) int fd = openat(below.dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if ((below.dir_fd = fd) < 0)
		return 0;
	int rc = list_members(&below) ?: directory_each(fd, visit_cgroup, &below);
	return rc == -ENOMEM ? rc : 0; /* cgroups come and go */
}

int census_take(const struct programs *programs, bool has_pids, pid_list *out)
{
	const uint64_t *bits = has_pids ? programs->target_pids : NULL;
	if (programs->cgroup_fd >= 0)
		return visit_cgroup(".", &(struct census){ bits, out, programs->cgroup_fd });
	for (size_t word = 0; bits && word < programs->pid_words; word++)
		for (uint64_t left = __atomic_load_n(&bits[word], __ATOMIC_RELAXED); left;
		     left &= left - 1)
			if (vec_push(out, word * 64 + __builtin_ctzll(left)) < 0)
				return -ENOMEM;
	return 0;
}
