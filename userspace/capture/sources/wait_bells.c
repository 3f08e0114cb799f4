#include "userspace/capture/sources/wait_bells.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static size_t buffer_size(void)
{
	return 2 * (size_t)getpagesize();
}

static void unmap(void *buffer)
{
	if (buffer)
		munmap(buffer, buffer_size());
}

int wait_bells_hang(struct wait_bells *bells, uint32_t cpu, struct wick_error *err)
{
	while (bells->buffers.count <= cpu)
		if (vec_push(&bells->buffers, NULL) < 0)
			return error_no_memory(err);
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attributes),
					      .config = PERF_COUNT_SW_BPF_OUTPUT,
					      .sample_period = 1,
					      .sample_type = PERF_SAMPLE_RAW,
					      .wakeup_events = 1 };
	AUTO(fd)
	int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return errno == ENODEV ? 0 : error_sys(err, -errno, "open a perf event for waits");
	/* Mapped for reading only, it is overwritten and never fills. */
	void *buffer = mmap(NULL, buffer_size(), PROT_READ, MAP_SHARED, fd, 0);
	if (buffer == MAP_FAILED)
		return error_sys(err, -errno, "map a perf buffer for waits");
	int rc = bpf_map_update_elem(bells->map_fd, &cpu, &fd, BPF_ANY);
	unmap(EXCHANGE(bells->buffers.items[cpu], buffer));
	return rc < 0 ? error_sys(err, rc, "hand a perf event to BPF") : 0;
}

void wait_bells_drop(struct wait_bells *bells)
{
	vec_each(buffer, &bells->buffers)
		unmap(*buffer);
	vec_free(&bells->buffers);
}
