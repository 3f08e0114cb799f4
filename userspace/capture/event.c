#include "userspace/capture/event.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/file.h"
#include "base/text.h"
#include "userspace/capture/cpu_list.h"

static const struct event named_events[] = {
	{ "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
	{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	{ "cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
	{ "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
	{ "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
};

int event_parse(const char *text, struct event *out, struct wick_error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(named_events); i++) {
		if (!strcasecmp(text, named_events[i].name)) {
			*out = named_events[i];
			return 0;
		}
	}
	char *end = NULL;
	errno = 0;
	*out = (struct event){ .type = PERF_TYPE_RAW };
	if (tolower((unsigned char)text[0]) == 'r' && isxdigit((unsigned char)text[1]))
		out->config = strtoull(text + 1, &end, 16);
	if (!end || *end || errno)
		return error_set(err, -EINVAL, "'%s' is not an event: choose " EVENT_NAMES, text);
	snprintf(out->name, sizeof(out->name), "r%" PRIx64, out->config);
	return 0;
}

static int perf_open(struct perf_event_attr attr, unsigned cpu)
{
	attr.size = sizeof(attr);
	int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static long read_number(int dir_fd, const char *path)
{
	char text[32];
	file_read_text(dir_fd, path, text, sizeof(text));
	return strtol(text, NULL, 10);
}

/* On a machine with several kinds of core, each kind has a PMU. @return its type, or 0. */
static uint32_t pmu_of_cpu(unsigned cpu)
{
	DIR *pmus = opendir("/sys/bus/event_source/devices");
	uint32_t type = 0;
	for (struct dirent *entry; pmus && !type && (entry = readdir(pmus));) {
		AUTO(fd) int pmu = openat(dirfd(pmus), entry->d_name, O_PATH | O_CLOEXEC);
		struct cpu_list cpus;
		if (cpu_list_read(pmu, "cpus", &cpus) && cpu_list_has(&cpus, cpu))
			type = read_number(pmu, "type");
	}
	if (pmus)
		closedir(pmus);
	return type;
}

static int explain_refusal(int code, unsigned cpu, struct wick_error *err)
{
	if (code == -EPERM || code == -ENOSYS)
		return error_set(
			err, code,
			"perf events are refused (%s), probably by a seccomp filter or a security "
			"module: allow the perf_event_open system call, or in a container use an "
			"unconfined seccomp profile",
			strerror(-code));
	if (code == -EACCES)
		return error_set(
			err, code,
			"perf events are not permitted: kernel.perf_event_paranoid is %ld, and "
			"above 2 "
			"only CAP_SYS_ADMIN will do. Lower it, add that capability, or check the "
			"SELinux or AppArmor policy",
			read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid"));
	return error_sys(err, code, "open a perf event on CPU %u", cpu);
}

static void ask_for_addresses(const struct event *event, struct perf_event_attr *attr)
{
	attr->sample_type = PERF_SAMPLE_ADDR;
	attr->precise_ip = event->precision;
	attr->exclude_kernel = event->precision > 0;
	/* Without this, a precise event refuses a program that may ask for a stack. */
	if (event->precision)
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (event->takes_all) {
		attr->freq = false;
		attr->sample_period = 1;
	}
}

int event_open(const struct event *event, int64_t frequency_hz, unsigned cpu,
	       struct wick_error *err)
{
	struct perf_event_attr attr = {
		.type = event->type,
		.config = event->config,
		.freq = !event_is_clock(event),
		.sample_period =
			event_is_clock(event) ? event_clock_period_ns(frequency_hz) : frequency_hz,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.disabled = true,
	};
	if (event->data_source)
		ask_for_addresses(event, &attr);
	long max_hz = read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate");
	if (max_hz && frequency_hz > max_hz && !event->takes_all)
		return error_set(err, -ERANGE,
				 "%" PRId64
				 " Hz is above this kernel's limit of %ld: lower -F, or raise "
				 "kernel.perf_event_max_sample_rate",
				 frequency_hz, max_hz);

	int fd = perf_open(attr, cpu);
	bool is_hardware = event->type != PERF_TYPE_SOFTWARE;
	uint64_t pmu = fd < 0 && is_hardware ? pmu_of_cpu(cpu) : 0;
	if (pmu) {
		if (event->type == PERF_TYPE_RAW)
			attr.type = pmu;
		else
			attr.config |= pmu << PERF_PMU_TYPE_SHIFT;
		fd = perf_open(attr, cpu);
	}
	if (is_hardware && (fd == -ENOENT || fd == -EOPNOTSUPP || fd == -EINVAL))
		return error_set(err, fd,
				 "CPU %u cannot sample %s: it has no such hardware event, or this "
				 "is a virtual "
				 "machine without a PMU. Use --event cpu-clock",
				 cpu, event->name);
	return fd < 0 ? explain_refusal(fd, cpu, err) : fd;
}

int event_open_side_band(unsigned cpu, bool with_data, size_t wake_bytes, struct wick_error *err)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.mmap = true,
		.mmap2 = true,
		.mmap_data = with_data,
		.comm = true,
		.comm_exec = true,
		.task = true,
		.ksymbol = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC, /* BPF's clock */
		.watermark = true,
		.wakeup_watermark = wake_bytes,
	};
	int fd = perf_open(attr, cpu);
	return fd < 0 ? explain_refusal(fd, cpu, err) : fd;
}
