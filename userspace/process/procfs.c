#include "userspace/process/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/map.h"

struct proc_path proc_path(uint32_t pid, const char *fmt, ...)
{
	struct proc_path path;
	int length = snprintf(path.text, sizeof(path.text), "/proc/%u/", pid);
	va_list args;
	va_start(args, fmt);
	vsnprintf(path.text + length, sizeof(path.text) - length, fmt, args);
	va_end(args);
	return path;
}

bool proc_stat_parse(const char *text, struct proc_stat *out)
{
	enum {
		PARENT = 4,
		FIRST_FAULTS = 10,
		LAST_FAULTS = 13,
		START_TIME = 22,
		START_CODE = 26,
		END_CODE = 27,
		START_STACK = 28
	};
	/* The name may hold anything, brackets and newlines too. */
	const char *name = strchr(text, '('), *at = strrchr(text, ')');
	if (!name || !at || at < name)
		return false;
	*out = (struct proc_stat){ 0 };
	memcpy(out->comm, name + 1, MIN((size_t)(at - name - 1), sizeof(out->comm) - 1));
	uint64_t fields[START_STACK + 1];
	for (int field = 3; field <= START_STACK; field++) {
		if (!(at = strchr(at, ' ')))
			return false;
		fields[field] = strtoull(++at, NULL, 10);
	}
	out->parent = fields[PARENT];
	for (int field = FIRST_FAULTS; field <= LAST_FAULTS; field++)
		out->faults += fields[field];
	out->start_ticks = fields[START_TIME];
	out->start_code = fields[START_CODE];
	out->end_code = fields[END_CODE];
	out->start_stack = fields[START_STACK];
	return true;
}

bool proc_stat_read(uint32_t pid, struct proc_stat *out)
{
	char text[1024];
	/* The process's own file would add up the times of all its threads. */
	return file_read_text(AT_FDCWD, proc_path(pid, "task/%u/stat", pid).text, text,
			      sizeof(text)) > 0 &&
	       proc_stat_parse(text, out);
}

uint64_t proc_fault_count(uint32_t pid)
{
	char text[1024];
	struct proc_stat stat;
	file_read_text(AT_FDCWD, proc_path(pid, "stat").text, text, sizeof(text));
	return proc_stat_parse(text, &stat) ? stat.faults : 0;
}

static bool take_number(const char **at, int base, char separator, uint64_t *out)
{
	char *end;
	*out = strtoull(*at, &end, base);
	if (end == *at || *end != separator)
		return false;
	*at = end + 1;
	return true;
}

bool proc_maps_parse(const char *line, struct kernel_mapping *out)
{
	uint64_t major, minor;
	*out = (struct kernel_mapping){ 0 };
	if (!take_number(&line, 16, '-', &out->start) || !take_number(&line, 16, ' ', &out->end) ||
	    strnlen(line, 5) < 5)
		return false;
	out->is_code = line[2] == 'x';
	out->is_inaccessible = !strncmp(line, "---", 3);
	line += 5;
	if (!take_number(&line, 16, ' ', &out->offset) || !take_number(&line, 16, ':', &major) ||
	    !take_number(&line, 16, ' ', &minor) || !take_number(&line, 10, ' ', &out->key.inode))
		return false;
	out->key.device = makedev(major, minor);
	out->path = line + strspn(line, " ");
	return true;
}

int proc_maps_read(uint32_t pid, int (*visit)(const struct kernel_mapping *mapping, void *context),
		   void *context)
{
	FILE *maps = fopen(proc_path(pid, "maps").text, "re");
	if (!maps)
		return -errno;
	char buffer[4096];
	setvbuf(maps, buffer, _IOFBF, sizeof(buffer));
	AUTO(heap) char *line = NULL;
	size_t capacity = 0;
	int rc = 0;
	for (ssize_t length; !rc && (length = getline(&line, &capacity, maps)) > 0;) {
		struct kernel_mapping mapping;
		line[length - 1] = '\0';
		if (proc_maps_parse(line, &mapping))
			rc = visit(&mapping, context);
	}
	fclose(maps);
	return rc;
}

static int read_parents(struct map *parents)
{
	DIR *proc = opendir("/proc");
	if (!proc)
		return -errno;
	int rc = 0;
	for (struct dirent *entry; !rc && (entry = readdir(proc));) {
		uint32_t pid = strtoul(entry->d_name, NULL, 10);
		struct proc_stat stat;
		if (pid && proc_stat_read(pid, &stat) && stat.parent)
			rc = map_put(parents, pid, stat.parent);
	}
	closedir(proc);
	return rc;
}

int proc_add_descendants(pid_list *pids)
{
	AUTO(map) struct map parents = { 0 };
	int rc = read_parents(&parents);
	size_t root_count = pids->count;
	map_each(slot, &parents) {
		bool descends = false;
		/* Bounded, since PIDs reused during the scan could form a cycle. */
		uint64_t ancestor = slot->value;
		for (size_t depth = 0; ancestor && !descends && depth < parents.count; depth++) {
			for (size_t i = 0; i < root_count; i++)
				descends |= pids->items[i] == ancestor;
			ancestor = map_get(&parents, ancestor);
		}
		if (descends && !rc)
			rc = vec_push(pids, slot->key);
	}
	return rc;
}
