#include "userspace/process/target_memory.h"

#include <fcntl.h>

#include "abi/records.h"
#include "userspace/process/procfs.h"

/*
 * The descriptor holds on to one address space. process_vm_readv() would follow the PID into a
 * set-uid program, and read that at addresses which the old one chose.
 */
static int open_memory(uint32_t id, uint32_t layout)
{
	AUTO(fd) int fd = open(proc_path(id, "mem").text, O_RDONLY | O_CLOEXEC);
	struct proc_stat stat;
	if (fd < 0)
		return -errno;
	return proc_stat_read(id, &stat) && image_layout(stat.start_stack, stat.end_code) == layout
		       ? MOVE_FD(fd)
		       : -ESRCH;
}

size_t target_read_some(struct target_memory *target, uint64_t address, void *data, size_t size)
{
	if (target->fd < 0 && !target->is_gone) {
		int fd = open_memory(target->pid, target->layout);
		if (fd < 0 && target->tid != target->pid) /* the first thread may have ended */
			fd = open_memory(target->tid, target->layout);
		target->fd = MAX(fd, -1);
		target->is_gone = fd < 0 && fd != -EMFILE && fd != -ENFILE && fd != -ENOMEM;
	}
	if (target->fd < 0 || !size || address > INT64_MAX)
		return 0;
	ssize_t got = pread(target->fd, data, size, (off_t)address);
	if (!got) {
		target->is_gone = true;
		target_close(target);
	}
	return MAX(got, 0);
}

bool target_read(struct target_memory *target, uint64_t address, void *data, size_t size)
{
	return target_read_some(target, address, data, size) == size;
}

bool target_read_text(struct target_memory *target, uint64_t address, char *text, size_t size)
{
	if (memchr(text, '\0', target_read_some(target, address, text, size)))
		return true;
	*text = '\0';
	return false;
}

void target_close(struct target_memory *target)
{
	fd_drop(&target->fd);
}
