#include "userspace/capture/side_band.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "userspace/capture/event.h"

/* As perf_event_open(2) lays them out. Each ends with its time. */
union record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent_pid, tid, parent_tid;
	} task;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		char name[THREAD_NAME_SIZE];
	} comm;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, size, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[PATH_MAX + sizeof(uint64_t)];
	} map;
	struct {
		struct perf_event_header header;
		uint64_t start;
		uint32_t size;
		uint16_t type, flags;
		char name[KERNEL_NAME_SIZE];
	} symbol;
};

int side_band_open(struct side_band *band, unsigned cpu, bool with_data, size_t size,
		   struct wick_error *err)
{
	AUTO(fd) int fd = event_open_side_band(cpu, with_data, size / 4, err);
	if (fd < 0)
		return fd;
	uint8_t *memory =
		mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	/* Without CAP_IPC_LOCK, all of a user's perf buffers share one small allowance. */
	if (memory == MAP_FAILED && errno == EPERM && size > MAX(16 * KIB, (size_t)getpagesize()))
		return side_band_open(band, cpu, with_data, size / 2, err);
	if (memory == MAP_FAILED)
		return error_sys(
			err, -errno,
			"map a perf buffer (CAP_IPC_LOCK or a higher memlock limit may help)");
	*band = (struct side_band){ MOVE_FD(fd), size, (void *)memory, memory + getpagesize() };
	return 0;
}

void side_band_close(struct side_band *band)
{
	if (!band->size)
		return;
	munmap(band->control, getpagesize() + band->size);
	close(band->fd);
	*band = (struct side_band){ 0 };
}

void side_band_begin(struct side_band *band)
{
	if (!band->size)
		return;
	band->head = __atomic_load_n(&band->control->data_head, __ATOMIC_ACQUIRE);
	/* The kernel reports a loss only in front of a later record, which may never come. */
	if (band->head - band->control->data_tail > band->size - sizeof(union record) &&
	    band->overflow_at <= band->tail)
		band->overflow_at = band->head;
}

static const void *word_at(const struct side_band *band, uint64_t position)
{
	return band->data + (position & (band->size - 1));
}

int64_t side_band_peek(const struct side_band *band)
{
	if (band->tail == band->head)
		return INT64_MAX;
	const struct perf_event_header *header = word_at(band, band->tail);
	return *(const int64_t *)word_at(band, band->tail + header->size - sizeof(int64_t));
}

static void apply_map(const union record *record, struct processes *processes, int64_t time_ns)
{
	const struct kernel_mapping mapping = {
		.start = record->map.start,
		.end = record->map.start + record->map.size,
		.offset = record->map.offset,
		.key = { makedev(record->map.major, record->map.minor), record->map.inode,
			 record->map.generation },
		.is_code = !(record->header.misc & PERF_RECORD_MISC_MMAP_DATA),
		.is_inaccessible = record->map.protection == PROT_NONE,
		.path = record->map.path,
	};
	processes_map(processes, record->map.pid, &mapping, time_ns);
}

/* Tasks outside the agent's PID namespace have the id 0. */
static void apply(const union record *record, struct processes *processes,
		  struct kernel_names *kernel_names, int64_t time_ns)
{
	bool is_process = record->task.pid && record->task.pid == record->task.tid;
	switch (record->header.type) {
	case PERF_RECORD_MMAP2:
		apply_map(record, processes, time_ns);
		break;
	case PERF_RECORD_COMM:
		if (record->comm.pid && record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
			processes_exec(processes, record->comm.pid, record->comm.name, time_ns);
		else if (record->comm.pid == record->comm.tid)
			processes_rename(processes, record->comm.pid, record->comm.name);
		break;
	case PERF_RECORD_FORK:
		if (is_process)
			processes_fork(processes, record->task.parent_pid, record->task.pid,
				       time_ns);
		break;
	case PERF_RECORD_EXIT:
		if (is_process)
			processes_exit(processes, record->task.pid, time_ns);
		break;
	case PERF_RECORD_KSYMBOL:
		kernel_names_change(kernel_names, record->symbol.start, record->symbol.size,
				    record->symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER
					    ? NULL
					    : record->symbol.name);
		break;
	default:
		break;
	}
}

bool side_band_apply(struct side_band *band, struct processes *processes,
		     struct kernel_names *kernel_names)
{
	int64_t time_ns = side_band_peek(band);
	const struct perf_event_header *header = word_at(band, band->tail);
	union record record;
	size_t size = MIN(header->size, sizeof(record));
	size_t before_wrap = MIN(size, band->size - (band->tail & (band->size - 1)));
	memcpy(&record, header, before_wrap);
	memcpy((char *)&record + before_wrap, band->data, size - before_wrap);
	/* A report of the overflow that has been seen already would cost every process again. */
	bool is_new_loss = header->type == PERF_RECORD_LOST && band->tail != band->overflow_at;
	band->tail += header->size;

	apply(&record, processes, kernel_names, time_ns);
	return !is_new_loss && band->tail != band->overflow_at;
}

void side_band_end(struct side_band *band)
{
	if (!band->size || band->control->data_tail == band->tail)
		return;
	side_band_begin(band); /* it may have filled during the drain */
	__atomic_store_n(&band->control->data_tail, band->tail, __ATOMIC_RELEASE);
}
