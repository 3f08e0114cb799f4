#include "userspace/capture/capture.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "userspace/capture/cpu_list.h"
#include "userspace/capture/drain.h"
#include "userspace/capture/preflight.h"

#define DRAIN_EVERY_NS NS_PER_SECOND
/* Less than this between the two clocks is noise in reading them, not a step. */
#define CLOCK_STEP_NS (50 * NS_PER_MS)

struct capture {
	const struct capture_config *config;
	struct programs programs;
	struct cpus cpus;
	struct intake intake;
	int epoll_fd;
	struct window *window;
	struct drain drain;
	int64_t drained_ns, refreshed_ns;
};

int capture_open(const struct capture_config *config, struct capture **out, struct wick_error *err)
{
	int rc = preflight_run(config, err);
	if (rc < 0)
		return rc;
	struct cpu_list possible, online;
	if (!cpu_list_read(AT_FDCWD, "/sys/devices/system/cpu/possible", &possible) ||
	    !cpu_list_online(&online))
		return error_set(err, -ENOENT, "cannot list the CPUs in /sys/devices/system/cpu");
	struct budget budget = budget_plan(config, online.count);
	if (budget.symbolizer < LEAST_FOR_SYMBOLIZER)
		return error_set(
			err, -ENOMEM,
			"--memory-limit is too low for %u CPUs: the default for them is %zuMiB",
			online.count, budget_default_limit(online.count) / MIB);

	AUTO(capture) struct capture *capture = calloc(1, sizeof(*capture));
	if (!capture)
		return error_no_memory(err);
	capture->config = config;
	capture->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if ((rc = programs_load(&capture->programs, config, &budget, possible.end, err)) < 0 ||
	    (rc = intake_init(&capture->intake, &capture->programs, &budget, config, err)) < 0 ||
	    (rc = cpus_open(&capture->cpus, &capture->programs, config, budget.side_band,
			    capture->epoll_fd, err)) < 0)
		return rc;
	if (drain_init(&capture->drain, &capture->cpus, &capture->intake) < 0)
		return error_no_memory(err);
	capture->intake.further.drain = &capture->drain;
	if ((rc = sources_open(&capture->intake.further, &capture->programs,
			       &capture->intake.sources, config, err)) < 0)
		return rc;
	/* A process that called exec while the side bands were being opened is only half recorded.
	 */
	processes_doubt(&capture->intake.sources.processes, capture_now_ns(capture));
	*out = MOVE(capture);
	return 0;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	cpus_close(&capture->cpus);
	window_free(capture->window);
	intake_drop(&capture->intake);
	programs_drop(&capture->programs);
	fd_drop(&capture->epoll_fd);
	drain_drop(&capture->drain);
	free(capture);
}

const struct budget *capture_budget(const struct capture *capture)
{
	return &capture->intake.budget;
}

size_t capture_cpu_count(const struct capture *capture)
{
	return capture->cpus.online_count;
}

const uint64_t *capture_target_pids(const struct capture *capture)
{
	return capture->programs.target_pids;
}

int64_t capture_now_ns(const struct capture *capture)
{
	return programs_now_ns(&capture->programs);
}

struct window *capture_window(struct capture *capture)
{
	return capture->window;
}

/* The closest of a few readings, since the thread may be preempted between the two clocks. */
static int64_t unix_offset_ns(const struct capture *capture)
{
	int64_t offset_ns = INT64_MIN;
	for (int i = 0; i < 3; i++) {
		int64_t unix_ns = clock_ns(CLOCK_REALTIME);
		unix_ns -= capture_now_ns(capture);
		offset_ns = MAX(offset_ns, unix_ns);
	}
	return offset_ns;
}

static struct window *next_window(struct capture *capture)
{
	int64_t offset_ns = unix_offset_ns(capture);
	if (capture->window && llabs(offset_ns - capture->window->unix_offset_ns) < CLOCK_STEP_NS)
		offset_ns = capture->window->unix_offset_ns;
	return window_new(&capture->intake.sources, &capture->config->event,
			  capture->config->frequency_hz, capture->drain.reached_ns, offset_ns);
}

int capture_start(struct capture *capture)
{
	capture->drain.reached_ns = capture->drained_ns = capture->refreshed_ns =
		capture_now_ns(capture);
	if (!(capture->window = next_window(capture)))
		return -ENOMEM;
	cpus_set_sampling(&capture->cpus, true);
	sources_switch(&capture->intake.further, true);
	return 0;
}

void capture_stop(struct capture *capture)
{
	cpus_set_sampling(&capture->cpus, false);
	sources_switch(&capture->intake.further, false);
}

struct window *capture_rotate(struct capture *capture)
{
	struct window *next = next_window(capture), *closed = capture->window;
	if (!next)
		return NULL;
	struct cpu_losses losses = cpus_take_losses(&capture->cpus);
	closed->losses[LOSS_RING_FULL] += losses.ring_full;
	closed->losses[LOSS_SKIPPED_BY_KERNEL] += losses.skipped;
	sources_rotate(&capture->intake.further, closed, next);
	window_close(closed, capture->drain.reached_ns, capture->cpus.online_count);
	capture->window = next;
	return closed;
}

int capture_watch(struct capture *capture, int fd, uint32_t tag)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.u32 = tag };
	return epoll_ctl(capture->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

uint32_t capture_wait(struct capture *capture, int64_t deadline_ns)
{
	/* A deadline that is nearly due saves a wake-up of its own. */
	int64_t due_ns = capture->drained_ns + DRAIN_EVERY_NS;
	int64_t wait_ns = (deadline_ns < due_ns + DRAIN_EVERY_NS / 4 ? deadline_ns : due_ns) -
			  capture_now_ns(capture);
	struct epoll_event events[64];
	int count = epoll_wait(capture->epoll_fd, events, ARRAY_LEN(events),
			       wait_ns > 0 ? (int)howmany(wait_ns, NS_PER_MS) : 0);
	uint32_t tags = 0;
	for (int i = 0; i < count; i++)
		tags |= events[i].data.u32;
	return tags;
}

int64_t capture_drain(struct capture *capture, int64_t until_ns, bool stop_when_full)
{
	struct intake *intake = &capture->intake;
	int64_t now_ns = capture->drained_ns = capture_now_ns(capture);
	intake_begin(intake, now_ns, clock_ns(CLOCK_REALTIME) - now_ns);
	if (now_ns - capture->refreshed_ns >= DRAIN_EVERY_NS) {
		capture->refreshed_ns = now_ns;
		if (cpus_refresh(&capture->cpus))
			processes_doubt(&intake->sources.processes, capture_now_ns(capture));
	}

	drain_run(&capture->drain, capture->window, MIN(until_ns, now_ns), stop_when_full);
	sources_tend(&intake->further, capture->window, now_ns);
	intake_end(intake);
	return capture->drain.reached_ns;
}
