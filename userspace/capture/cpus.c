#include "userspace/capture/cpus.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "userspace/capture/cpu_list.h"

struct event_reading {
	uint64_t count, enabled_ns;
};

static struct event_reading read_event(const struct cpu *cpu)
{
	struct event_reading reading;
	return read(cpu->event_fd, &reading, sizeof(reading)) == sizeof(reading)
		       ? reading
		       : (struct event_reading){ 0 };
}

/* Edge-triggered: a ring counts as readable whenever it is not empty, which is nearly always. */
static int watch(struct cpus *cpus, int fd, struct wick_error *err)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	return epoll_ctl(cpus->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0
		       ? error_sys(err, -errno, "watch a buffer")
		       : 0;
}

static int open_ring(struct cpus *cpus, uint32_t index, struct wick_error *err)
{
	struct sample_ring *ring = &cpus->rings[index];
	if (ring->size)
		return 0;
	int fd = programs_open_ring(cpus->programs, index, err);
	int rc = fd < 0 ? fd : sample_ring_open(ring, fd, cpus->programs->ring_size, err);
	return rc < 0 ? rc : watch(cpus, ring->fd, err);
}

static void cpu_close(struct cpu *cpu)
{
	fd_drop(&cpu->event_fd);
	side_band_close(&cpu->side_band);
}

static int cpu_open(struct cpus *cpus, unsigned number, struct wick_error *err)
{
	struct cpu *cpu = &cpus->each[number];
	cpu_close(cpu);
	int rc;
	if ((rc = open_ring(cpus, number / CPUS_PER_RING, err)) < 0 ||
	    (rc = side_band_open(&cpu->side_band, number, cpus->config->event.data_source,
				 cpus->side_band_size, err)) < 0 ||
	    (rc = watch(cpus, cpu->side_band.fd, err)) < 0)
		return rc;
	AUTO(fd) int fd = event_open(&cpus->config->event, cpus->config->frequency_hz, number, err);
	if (fd < 0)
		return fd;
	cpu->period_sum_at_open = cpus->programs->counters[number].period_sum;
	cpu->skipped_reported = cpus->programs->counters[number].next_tick_ns = 0;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, programs_sampler_fd(cpus->programs)) < 0 ||
	    (cpus->is_sampling && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0))
		return error_sys(err, -errno, "attach the sampler to CPU %u", number);
	cpu->event_fd = MOVE_FD(fd);
	return 0;
}

int cpus_open(struct cpus *cpus, struct programs *programs, const struct capture_config *config,
	      size_t side_band_size, int epoll_fd, struct wick_error *err)
{
	*cpus = (struct cpus){
		.each = calloc(programs->cpu_count, sizeof(*cpus->each)),
		.rings = calloc(programs->ring_count, sizeof(*cpus->rings)),
		.programs = programs,
		.config = config,
		.side_band_size = side_band_size,
		.epoll_fd = epoll_fd,
	};
	if (!cpus->each || !cpus->rings)
		return error_no_memory(err);
	struct cpu_list online;
	cpu_list_online(&online);
	cpus->online_count = online.count;
	while (cpus->count < programs->cpu_count) {
		unsigned number = cpus->count++;
		cpus->each[number].event_fd = -1;
		int rc = cpu_list_has(&online, number) ? cpu_open(cpus, number, err) : 0;
		if (rc < 0 && rc != -ENODEV)
			return rc;
	}
	return 0;
}

void cpus_close(struct cpus *cpus)
{
	for (size_t i = 0; i < cpus->count; i++) {
		cpu_close(&cpus->each[i]);
		sample_ring_close(&cpus->rings[i / CPUS_PER_RING]);
	}
	free(cpus->each);
	free(cpus->rings);
}

void cpus_set_sampling(struct cpus *cpus, bool on)
{
	cpus->is_sampling = on;
	for (size_t i = 0; i < cpus->count; i++)
		if (cpus->each[i].event_fd >= 0)
			ioctl(cpus->each[i].event_fd,
			      on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* An event dies for good when its CPU goes off line, however briefly; its clock then stands still.
 */
static bool is_alive(struct cpus *cpus, unsigned number)
{
	struct cpu *cpu = &cpus->each[number];
	uint64_t period_sum = cpus->programs->counters[number].period_sum;
	if (cpu->event_fd < 0)
		return false;
	if (EXCHANGE(cpu->period_sum_seen, period_sum) != period_sum)
		return true;
	uint64_t enabled_ns = read_event(cpu).enabled_ns;
	return read_event(cpu).enabled_ns != enabled_ns;
}

bool cpus_refresh(struct cpus *cpus)
{
	struct cpu_list online = { .count = 0 };
	bool has_missed = false;
	for (unsigned number = 0; cpus->is_sampling && number < cpus->count; number++) {
		if (is_alive(cpus, number))
			continue;
		if (!online.count && cpu_list_online(&online))
			cpus->online_count = online.count;
		struct cpu *cpu = &cpus->each[number];
		struct wick_error err;
		int rc = 0;
		if (!cpu_list_has(&online, number))
			fd_drop(&cpu->event_fd); /* its side band may hold records still */
		else if ((rc = cpu_open(cpus, number, &err)) == 0)
			has_missed = true;
		if (EXCHANGE(cpu->failure, rc) != rc && rc < 0)
			log_warning("%s; trying again every second", err.text);
	}
	return has_missed;
}

/* The kernel skips a BPF program while another runs, and timer ticks while it throttles or stalls.
 */
static uint64_t take_skipped(struct cpus *cpus, unsigned number)
{
	struct cpu *cpu = &cpus->each[number];
	if (cpu->event_fd < 0 || !event_is_clock(&cpus->config->event))
		return 0;
	uint64_t period_ns = event_clock_period_ns(cpus->config->frequency_hz);
	uint64_t due = read_event(cpu).count / period_ns;
	uint64_t taken =
		(cpus->programs->counters[number].period_sum - cpu->period_sum_at_open) / period_ns;
	uint64_t explained = taken + cpu->skipped_reported + 1; /* one may be on its way */
	uint64_t skipped = due > explained ? due - explained : 0;
	cpu->skipped_reported += skipped;
	return skipped;
}

struct cpu_losses cpus_take_losses(struct cpus *cpus)
{
	struct cpu_losses losses = { 0 };
	for (unsigned number = 0; number < cpus->count; number++) {
		uint64_t ring_full = cpus->programs->counters[number].ring_full;
		losses.ring_full +=
			ring_full - EXCHANGE(cpus->each[number].ring_full_reported, ring_full);
		losses.skipped += take_skipped(cpus, number);
	}
	return losses;
}
