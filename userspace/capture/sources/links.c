#include "userspace/capture/sources/links.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/thread.h"
#include "userspace/process/procfs.h"

enum {
	ATTACH_UPROBE_MULTI = 48, /* newer than the libbpf that wick builds with */
	/* The bits of perf_event_attr.config, which the PMUs' format files have always shown. */
	CONFIG_IS_RETURN = 1,
	CONFIG_SEMAPHORE_SHIFT = 32,
};

static int link_many(const struct uprobe_request *request, const char *path)
{
	struct {
		uint32_t program_fd, target_fd, attach_type, link_flags;
		const void *path, *offsets, *semaphores, *cookies;
		uint32_t count, is_return, pid, unused;
	} attr = {
		.program_fd = request->program_fd,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = path,
		.offsets = request->offsets,
		.semaphores = request->semaphores,
		.count = request->count,
		.is_return = request->is_return,
		.pid = request->pid,
	};
	int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));
	return fd < 0 ? -errno : fd;
}

/*
 * From 6.6 one link holds many uprobes, and needs no CAP_SYS_ADMIN. At first it followed one thread
 * only; the cure for that also made a negative pid an error.
 */
static bool can_link_many(void)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
	AUTO(fd)
	int fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing,
			       ARRAY_LEN(nothing), &options);
	struct uprobe_request request = { fd, .count = 1, .offsets = &(uint64_t){ 0 } };
	if (fd < 0 || link_many(&request, "/") != -EBADF)
		return false;
	request.pid = UINT32_MAX;
	return link_many(&request, "/") == -EINVAL;
}

static _Atomic bool links_many;

static int open_probe_event(const char *kind, const char *where, struct perf_event_attr attr,
			    pid_t pid)
{
	char path[64], type[16];
	snprintf(path, sizeof(path), "/sys/bus/event_source/devices/%s/type", kind);
	if (file_read_text(AT_FDCWD, path, type, sizeof(type)) <= 0)
		return -ENODEV;
	attr.size = sizeof(attr);
	attr.type = strtoul(type, NULL, 10);
	attr.config1 = (uintptr_t)where;
	/* The program runs on every CPU, whichever one the event is on. */
	int fd = (int)syscall(SYS_perf_event_open, &attr, pid, pid < 0 ? sched_getcpu() : -1, -1,
			      PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int attach_to_event(int program_fd, int event_fd)
{
	AUTO(fd) int fd = event_fd;
	if (fd < 0)
		return fd;
	return ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0 ? -errno : MOVE_FD(fd);
}

int links_check(const char *kind, struct wick_error *err)
{
	bool is_kprobe = !strcmp(kind, "kprobe");
	if (!is_kprobe && can_link_many()) {
		links_many = true;
		return 0;
	}
	/* Permission is checked before the place is looked for. */
	AUTO(fd) int fd = open_probe_event(kind, "/", (struct perf_event_attr){ 0 }, 0);
	if (fd == -ENODEV)
		return error_set(err, fd, "this kernel has no %ss: it needs CONFIG_%s_EVENTS", kind,
				 is_kprobe ? "KPROBE" : "UPROBE");
	if (fd == -EACCES || fd == -EPERM)
		return error_set(err, fd,
				 "%ss are not permitted: this kernel wants CAP_SYS_ADMIN for them, "
				 "which an agent keeps only if it starts with such a probe",
				 kind);
	return 0;
}

int links_attach_kprobe(int program_fd, const char *function)
{
	return attach_to_event(program_fd, open_probe_event("kprobe", function,
							    (struct perf_event_attr){ 0 }, -1));
}

void links_prepare_uprobe(struct bpf_program *program)
{
	bpf_program__set_type(program, BPF_PROG_TYPE_KPROBE);
	if (links_many)
		bpf_program__set_expected_attach_type(program,
						      (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
}

int links_attach_uprobes(const struct uprobe_request *request, fd_list *out)
{
	struct proc_path path = proc_path(getpid(), "fd/%d", request->file_fd);
	size_t count = links_many ? 1 : request->count;
	if (vec_reserve(out, count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		struct perf_event_attr attr = {
			.config = request->semaphores[i] << CONFIG_SEMAPHORE_SHIFT |
				  (request->is_return ? CONFIG_IS_RETURN : 0),
			.config2 = request->offsets[i],
		};
		int fd = links_many ? link_many(request, path.text)
				    : attach_to_event(request->program_fd,
						      open_probe_event("uprobe", path.text, attr,
								       (pid_t)request->pid));
		if (fd < 0)
			return fd;
		out->items[out->count++] = fd;
	}
	return 0;
}

static void *close_all(void *context)
{
	struct closer *closer = context;
	for (int fd; read(closer->pipe_fds[0], &fd, sizeof(fd)) == sizeof(fd); closer->backlog--)
		close(fd);
	return NULL;
}

static bool close_later(struct closer *closer, int fd)
{
	if (closer->pipe_fds[0] < 0 && pipe2(closer->pipe_fds, O_CLOEXEC) < 0)
		return false;
	if (closer->backlog >= closer->thread_count && closer->thread_count < CLOSER_THREADS)
		closer->thread_count += thread_start(&closer->threads[closer->thread_count],
						     close_all, closer) == 0;
	closer->backlog++;
	if (closer->thread_count && file_write_all(closer->pipe_fds[1], &fd, sizeof(fd)) == 0)
		return true;
	closer->backlog--;
	return false;
}

void closer_take(struct closer *closer, fd_list *fds)
{
	while (fds->count)
		if (!close_later(closer, fds->items[--fds->count]))
			close(fds->items[fds->count]);
	vec_free(fds);
}

void closer_drop(struct closer *closer)
{
	fd_drop(&closer->pipe_fds[1]);
	while (closer->thread_count)
		pthread_join(closer->threads[--closer->thread_count], NULL);
	fd_drop(&closer->pipe_fds[0]);
}
