#include "userspace/capture/sources/placement.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

enum {
	LIBRARY_HOOK = MAX_HOOKS,
	MAX_KNOWN_FILES = 4096,
};

struct known_file {
	bool is_go;
	site_list sites; /* by hook */
};

/* A file that a process has, and that has sites. */
struct candidate {
	int fd;
	uint64_t identity;
	const struct known_file *known;
};

struct scan {
	struct placer *placer;
	struct probed_process *process;
	VEC(struct candidate) found;
};

static int compare_sites(const void *left, const void *right)
{
	const struct site *a = left, *b = right;
	return COMPARE(a->hook, b->hook) ?: COMPARE(a->offset, b->offset);
}

static void complain(struct placer *placer, uint32_t pid, int code)
{
	if (code < 0 && code != -ESRCH && EXCHANGE(placer->last_failure, code) != code)
		log_warning("%s: cannot place every uprobe in process %u: %s", placer->plan->option,
			    pid, strerror(-code));
}

static int inspect(const struct placer *placer, int fd, const char *path, struct known_file *known)
{
	static const char *const loader_hook[] = { "_dl_debug_state" };
	struct elf_layout elf;
	if (elf_layout_read(fd, &elf) < 0)
		return 0;
	known->is_go = elf_sections_read(fd, &elf).is_go;
	AUTO(vec) elf_site_list sites = { 0 };
	int rc = elf_find_functions(fd, &elf, loader_hook, ARRAY_LEN(loader_hook), &sites);
	vec_each(site, &sites)
		rc = rc ?: vec_push(&known->sites, (struct site){ site->offset, 0, LIBRARY_HOOK });
	const struct probe_plan *plan = placer->plan;
	rc = rc
		     ?: plan->list_sites(plan->context, &(struct probed_file){ fd, &elf, path },
					 &known->sites);
	vec_sort(&known->sites, compare_sites);
	return rc;
}

static void forget_files(struct placer *placer)
{
	map_each(slot, &placer->files) {
		vec_free(&((struct known_file *)slot->pointer)->sites);
		free(slot->pointer);
	}
	map_drop(&placer->files);
}

/* Takes `file_fd` over. */
static int consider(struct scan *scan, int file_fd, const char *path)
{
	AUTO(fd) int fd = file_fd;
	struct placer *placer = scan->placer;
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return 0;
	uint64_t identity = hash_word(hash_word(0, status.st_dev), status.st_ino);
	uint64_t key = hash_word(hash_word(identity, timespec_ns(status.st_ctim)),
				 hash_bytes(path, strlen(path)));
	struct known_file *known = map_get_pointer(&placer->files, key);
	if (!known) {
		known = calloc(1, sizeof(*known));
		if (!known || map_put_pointer(&placer->files, key, known) < 0) {
			free(known);
			return -ENOMEM;
		}
		complain(placer, scan->process->pid, inspect(placer, fd, path, known));
	}
	scan->process->is_go |= known->is_go;
	if (!known->sites.count)
		return 0;
	int rc = vec_push(&scan->found, (struct candidate){ fd, identity, known });
	if (rc == 0)
		fd = -1;
	return rc;
}

static int consider_mapping(const struct kernel_mapping *mapping, void *context)
{
	struct scan *scan = context;
	struct probed_process *process = scan->process;
	uint64_t key = hash_word(hash_word(0, mapping->key.device), mapping->key.inode);
	if (!mapping->is_code || !mapping->key.inode || map_get(&process->seen_files, key))
		return 0;
	struct proc_path link =
		proc_path(process->pid, "map_files/%lx-%lx", mapping->start, mapping->end);
	int fd = file_open_regular(AT_FDCWD, link.text);
	if (fd < 0)
		return 0;
	return consider(scan, fd, mapping->path) ?: map_put(&process->seen_files, key, 1);
}

int placer_open_path(uint32_t pid, const char *path)
{
	if (*path != '/')
		return file_open_regular(AT_FDCWD, path);
	AUTO(fd) int root_fd = open(proc_path(pid, "root").text, O_PATH | O_CLOEXEC);
	return root_fd < 0 ? -errno : file_open_regular(root_fd, path);
}

static int find_new_files(struct scan *scan)
{
	struct probed_process *process = scan->process;
	const struct source_config *config = scan->placer->config;
	int rc = 0;
	if (!process->seen_files.count) {
		process->is_go = false;
		for (const char *const *path = scan->placer->plan->paths; !rc && *path; path++)
			rc = consider(scan, placer_open_path(process->pid, *path), *path);
		if (!rc && process->pid == config->command_pid && !process->has_run_program)
			rc = consider(scan, file_open_regular(AT_FDCWD, config->command_path),
				      config->command_path);
	}
	rc = rc ?: proc_maps_read(process->pid, consider_mapping, scan);
	return rc == -ENOENT ? -ESRCH : rc;
}

/* Attach one hook at those of its sites that the process lacks. */
static int place_hook(struct scan *scan, const struct candidate *file, const struct site *sites,
		      size_t count)
{
	struct probed_process *process = scan->process;
	struct hook hook = sites->hook == LIBRARY_HOOK
				   ? (struct hook){ scan->placer->on_library_fd }
				   : scan->placer->plan->hooks[sites->hook];
	if (hook.is_return && process->is_go) /* Go moves stacks, and would die of it */
		return 0;
	AUTO(heap) uint64_t *offsets = calloc(2 * count, sizeof(*offsets));
	if (!offsets)
		return -ENOMEM;
	struct uprobe_request request = { hook.program_fd, file->fd, process->pid,
					  hook.is_return,  0,	     offsets,
					  offsets + count };
	for (const struct site *site = sites; site < sites + count; site++) {
		uint64_t key = hash_word(hash_word(file->identity, site->hook), site->offset);
		if (map_get(&process->placed_sites, key))
			continue;
		if (map_put(&process->placed_sites, key, 1) < 0)
			return -ENOMEM;
		offsets[request.count] = site->offset;
		offsets[count + request.count++] = site->semaphore;
	}
	process->has_returns |= hook.is_return;
	return request.count ? links_attach_uprobes(&request, &process->links) : 0;
}

/* A file may come up again, after exec or by another path, when a failed site counts as placed. */
static int place_file(struct scan *scan, const struct candidate *file)
{
	const site_list *sites = &file->known->sites;
	struct map *given_up = &scan->process->given_up_files;
	int failure = 0;
	for (size_t from = 0, to = 0; from < sites->count && !map_get(given_up, file->identity);
	     from = to) {
		while (to < sites->count && sites->items[to].hook == sites->items[from].hook)
			to++;
		int rc = place_hook(scan, file, &sites->items[from], to - from);
		failure = failure ?: rc;
		if (rc < 0 && scan->placer->plan->needs_earlier_hooks &&
		    map_put(given_up, file->identity, 1) < 0)
			break;
	}
	return failure;
}

/* @return whether to look again, for what came before the loader's hook was there. */
static bool scan_once(struct placer *placer, struct probed_process *process)
{
	struct scan scan = { placer, process };
	size_t links = process->links.count;
	complain(placer, process->pid, find_new_files(&scan));
	bool must_start_again = process->is_go && process->has_returns;
	if (must_start_again)
		placer_clear(placer, process);
	vec_each(file, &scan.found) {
		if (!must_start_again)
			complain(placer, process->pid, place_file(&scan, file));
		close(file->fd);
	}
	vec_free(&scan.found);
	return must_start_again || process->links.count > links;
}

void placer_update(struct placer *placer, struct probed_process *process)
{
	if (placer->files.count > MAX_KNOWN_FILES)
		forget_files(placer);
	for (int i = 0; i < 4 && scan_once(placer, process);)
		i++;
}

void placer_clear(struct placer *placer, struct probed_process *process)
{
	closer_take(&placer->closer, &process->links);
	map_drop(&process->seen_files);
	map_drop(&process->placed_sites);
	map_drop(&process->given_up_files);
	process->has_returns = false;
}

void placer_drop(struct placer *placer)
{
	forget_files(placer);
	closer_drop(&placer->closer);
}
