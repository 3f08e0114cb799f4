#include "userspace/agent/recorder.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "userspace/agent/stalls.h"

#define PROGRESS_EVERY_NS (250 * NS_PER_MS)
/* File names tell windows apart to the millisecond. */
#define SHORTEST_WINDOW_NS (2 * NS_PER_MS)

enum {
	WOKEN_BY_SIGNAL = 1,
	WOKEN_BY_FINISHER = 2,
	WOKEN_BY_EXIT = 4,
	WOKEN_BY_RELOADER = 8,
	WOKEN_BY_TAP = 16,
};

struct recorder {
	const struct recorder_plan *plan;
	struct finisher finisher;
	int signal_fd;
	struct signalfd_siginfo stop_signal;
	VEC(struct pollfd) targets;
	int64_t start_ns, boundary_ns;
	/* The last window of the plan before a reload, until the finisher is free for it. */
	const struct recorder_plan *old_plan;
	struct window *old_window;
	struct status status; /* without the open window */
	struct stalls stalls;
	uint64_t undelivered; /* samples to report as lost in the next window that is closed */
	struct wick_error *err;
};

static sigset_t stop_signals(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	/* Left alone under nohup. */
	struct sigaction hangup;
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	return set;
}

/*
 * The drain takes little time but must not wait for it, or the ring fills on a busy host. Threads
 * and workers that it starts do not inherit this. It is left alone if the user has chosen a
 * priority.
 */
static void raise_drain_priority(void)
{
	enum {
		DRAIN_NICENESS = -10
	};
	if (getpriority(PRIO_PROCESS, 0) == 0 && sched_getscheduler(0) == SCHED_OTHER &&
	    sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){ 0 }) ==
		    0)
		setpriority(PRIO_PROCESS, 0, DRAIN_NICENESS);
}

void recorder_prepare_process(void)
{
	sigset_t blocked = stop_signals();
	sigaddset(&blocked, SIGPIPE); /* a log reader that has gone must not cost the profile */
	sigaddset(&blocked, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	/* One heap, so that what one thread frees the other can use. */
	mallopt(M_ARENA_MAX, 1);
	raise_drain_priority();
}

static void forget_targets(struct recorder *recorder)
{
	vec_each(target, &recorder->targets)
		close(target->fd);
	vec_free(&recorder->targets);
}

static void recorder_drop(struct recorder *recorder)
{
	forget_targets(recorder);
	fd_drop(&recorder->signal_fd);
	fd_drop(&recorder->finisher.done_fd);
	if (recorder->plan->reloader)
		fd_drop(&recorder->plan->reloader->done_fd);
}

static int open_targets(struct recorder *recorder, const pid_list *pids)
{
	forget_targets(recorder);
	if (vec_reserve(&recorder->targets, pids->count) < 0)
		return error_no_memory(recorder->err);
	int rc = 0;
	vec_each(pid, pids) {
		int fd = pidfd_open((pid_t)*pid, 0);
		if (fd < 0)
			rc = error_sys(recorder->err, -errno, "watch process %u", *pid);
		else
			recorder->targets.items[recorder->targets.count++] =
				(struct pollfd){ fd, POLLIN };
	}
	return rc;
}

static int watch_everything(struct recorder *recorder)
{
	const struct recorder_plan *plan = recorder->plan;
	struct capture *capture = plan->capture;
	int rc = capture_watch(capture, recorder->signal_fd, WOKEN_BY_SIGNAL)
			 ?: capture_watch(capture, recorder->finisher.done_fd, WOKEN_BY_FINISHER);
	if (plan->reloader)
		rc = rc ?: capture_watch(capture, plan->reloader->done_fd, WOKEN_BY_RELOADER);
	if (plan->taps)
		rc = rc ?: capture_watch(capture, plan->taps->opened_fd, WOKEN_BY_TAP);
	vec_each(target, &recorder->targets)
		capture_watch(capture, target->fd, WOKEN_BY_EXIT);
	return rc < 0 ? error_sys(recorder->err, rc, "wait for signals") : 0;
}

static int open_descriptors(struct recorder *recorder)
{
	sigset_t signals = stop_signals();
	if (recorder->plan->reloader) {
		sigaddset(&signals, SIGHUP);
		recorder->plan->reloader->done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	}
	recorder->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	recorder->finisher.done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	return open_targets(recorder, &recorder->plan->config->pids) ?: watch_everything(recorder);
}

static bool targets_have_ended(struct recorder *recorder)
{
	return poll(recorder->targets.items, recorder->targets.count, 0) ==
	       (int)recorder->targets.count;
}

/* Read up to the first signal that asks to stop. @return whether one has come. */
static bool take_signals(struct recorder *recorder)
{
	struct reloader *reloader = recorder->plan->reloader;
	struct signalfd_siginfo signal;
	while (!recorder->stop_signal.ssi_signo &&
	       read(recorder->signal_fd, &signal, sizeof(signal)) > 0) {
		if (reloader && signal.ssi_signo == SIGHUP)
			reloader->is_wanted = true;
		else
			recorder->stop_signal = signal;
	}
	return recorder->stop_signal.ssi_signo;
}

static void post_status(const struct recorder *recorder, bool is_sampling)
{
	const struct recorder_plan *plan = recorder->plan;
	if (!plan->board)
		return;
	struct status status = recorder->status;
	status.turned_ns = clock_ns(CLOCK_MONOTONIC);
	status.is_sampling = is_sampling;
	status.frequency_hz = plan->config->frequency_hz;
	status.cpu_count = capture_cpu_count(plan->capture);
	status.kernel_bytes = capture_budget(plan->capture)->in_kernel;
	status_add_window(&status, capture_window(plan->capture));
	status_post(plan->board, &status);
}

static void finish_window(struct recorder *recorder, const struct recorder_plan *plan,
			  struct window *window)
{
	struct finisher *finisher = &recorder->finisher;
	finisher->symbolizer = plan->symbolizer;
	finisher->naming_wait_ns = plan->naming_wait_ns;
	finisher->destination = plan->destination;
	recorder->status.delivering_since_ns = clock_ns(CLOCK_MONOTONIC);
	finisher_start(finisher, window);
}

static void count_undelivered(struct recorder *recorder, const struct window *window)
{
	recorder->status.windows_failed++;
	recorder->status.losses[LOSS_WRITE_FAILED] += window->samples;
	recorder->undelivered += window->samples;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		recorder->undelivered += window->losses[loss];
}

static void collect_window(struct recorder *recorder)
{
	struct finisher *finisher = &recorder->finisher;
	struct window *window = finisher_collect(finisher);
	recorder->status.delivering_since_ns = 0;
	recorder->status.failure = finisher->result;
	if (finisher->result < 0) {
		*recorder->err = finisher->err;
		count_undelivered(recorder, window);
	} else {
		recorder->status.windows_delivered++;
	}
	window_free(window);
}

/* Once for each cause, since the log may be on the disk that is full. */
static void collect_and_report(struct recorder *recorder)
{
	int before = recorder->status.failure;
	collect_window(recorder);
	if (recorder->plan->is_thorough || recorder->status.failure == before)
		return;
	if (recorder->status.failure < 0)
		log_error("%s; samples are counted as lost until this is cured",
			  recorder->err->text);
	else
		log_info("windows are being stored again");
}

/* @return NULL if the window could not be closed, and so goes on. */
static struct window *close_window(struct recorder *recorder)
{
	struct capture *capture = recorder->plan->capture;
	capture_window(capture)->losses[LOSS_WRITE_FAILED] += EXCHANGE(recorder->undelivered, 0);
	struct window *window = capture_rotate(capture);
	if (window) {
		stalls_record(&recorder->stalls, window->profile);
		status_add_window(&recorder->status, window);
	}
	return window;
}

static void announce(const struct recorder_plan *plan, const char *news)
{
	const struct event *event = &plan->config->event;
	if (event->data_source)
		log_info("data addresses come from %s", event->data_source);
	if (event->takes_all)
		log_info("sampling %s on %zu CPUs", event->name, capture_cpu_count(plan->capture));
	else
		log_info("%ssampling %s at %" PRId64 " Hz on %zu CPUs", news, event->name,
			 plan->config->frequency_hz, capture_cpu_count(plan->capture));
}

/* Both captures are sampling. What came before now is the old one's, and the rest the new one's. */
static void hand_over(struct recorder *recorder, struct reloader *reloader)
{
	const struct recorder_plan *old = recorder->plan, *new = reloader->next;
	struct window *last = capture_window(old->capture);
	int64_t now_ns = capture_now_ns(old->capture);
	if (now_ns - last->start_ns < SHORTEST_WINDOW_NS)
		return;
	now_ns = capture_drain(new->capture, now_ns, false);
	capture_window(new->capture)->unix_offset_ns = last->unix_offset_ns;
	struct window *overlap = capture_rotate(new->capture);
	if (!overlap)
		return;
	window_free(overlap);

	capture_stop(old->capture);
	capture_drain(old->capture, now_ns, false);
	if (!(recorder->old_window = close_window(recorder)))
		count_undelivered(recorder, last);
	recorder->old_plan = old;
	recorder->plan = MOVE(reloader->next);
	recorder->boundary_ns = now_ns + new->interval_ns;
	reloader->stage = RELOAD_FINISHING;
	if (!new->config->inherited_pids && open_targets(recorder, &new->config->pids) < 0)
		log_warning("%s", recorder->err->text);
	if (watch_everything(recorder) < 0)
		log_error("%s", recorder->err->text);
	recorder->status.reloads_done++;
	recorder->status.has_last_reload_failed = false;
	post_status(recorder, true);
	announce(new, "reloaded; ");
}

/* Take every step of a reload that can be taken now. */
static void advance_reload(struct recorder *recorder, struct reloader *reloader,
			   bool step_has_ended)
{
	if (step_has_ended) {
		bool was_preparing = reloader->stage == RELOAD_PREPARING;
		reloader_collect(reloader);
		if (was_preparing && !reloader->next) {
			recorder->status.reloads_failed++;
			recorder->status.has_last_reload_failed = true;
		}
	}
	if (reloader->stage == RELOAD_PREPARED)
		hand_over(recorder, reloader);
	if (reloader->stage == RELOAD_FINISHING && !recorder->finisher.window) {
		if (recorder->old_window)
			finish_window(recorder, recorder->old_plan, MOVE(recorder->old_window));
		else
			reloader_begin(reloader, RELOAD_RETIRING);
	}
	if (reloader->stage == RELOAD_IDLE && EXCHANGE(reloader->is_wanted, false))
		reloader_begin(reloader, RELOAD_PREPARING);
}

static void show_progress(const struct recorder *recorder, int64_t now_ns)
{
	const struct recorder_plan *plan = recorder->plan;
	fprintf(stderr, "\r%.1f s", (double)(now_ns - recorder->start_ns) / NS_PER_SECOND);
	if (plan->duration_ns)
		fprintf(stderr, " of %g", (double)plan->duration_ns / NS_PER_SECOND);
	fprintf(stderr, ", %" PRIu64 " samples\033[K",
		recorder->status.samples + capture_window(plan->capture)->samples);
	fflush(stderr);
}

/* When the open window should end. */
static int64_t next_cut(const struct recorder *recorder, int64_t now_ns)
{
	const struct recorder_plan *plan = recorder->plan;
	int64_t start_ns = capture_window(plan->capture)->start_ns;
	int64_t tap_ns = plan->taps ? taps_next_cut(plan->taps, start_ns, now_ns) : INT64_MAX;
	return MIN(recorder->boundary_ns, MAX(tap_ns, start_ns + SHORTEST_WINDOW_NS));
}

/* Drain, and close the window if it is due. @return when to come back at the latest. */
static int64_t drain_and_cut(struct recorder *recorder, int64_t now_ns)
{
	const struct recorder_plan *plan = recorder->plan;
	struct window *window = capture_window(plan->capture);
	int64_t cut_ns = next_cut(recorder, now_ns);
	/* While the last window is still being finished, this one just grows longer. */
	bool can_close =
		!recorder->finisher.window && now_ns - window->start_ns >= SHORTEST_WINDOW_NS;
	int64_t reached_ns = capture_drain(plan->capture, can_close ? cut_ns : now_ns, can_close);
	bool is_due = reached_ns >= cut_ns || window_is_full(window);
	if (can_close && is_due && reached_ns - window->start_ns >= SHORTEST_WINDOW_NS &&
	    close_window(recorder)) {
		finish_window(recorder, plan, window);
		while (recorder->boundary_ns < reached_ns + SHORTEST_WINDOW_NS)
			recorder->boundary_ns += plan->interval_ns;
	}
	return reached_ns < now_ns ? 0 : recorder->finisher.window ? INT64_MAX : cut_ns;
}

/* Sample until it is time to stop. @return when the last window ends. */
static int64_t sample(struct recorder *recorder)
{
	const struct recorder_plan plan = *recorder->plan; /* for what a reload keeps */
	int64_t end_ns = plan.duration_ns ? recorder->start_ns + plan.duration_ns : INT64_MAX;
	for (int64_t deadline_ns = 0;;) {
		uint32_t woken = capture_wait(recorder->plan->capture, deadline_ns);
		if (woken & WOKEN_BY_FINISHER)
			collect_and_report(recorder);
		int64_t now_ns = capture_now_ns(recorder->plan->capture);
		if (now_ns >= end_ns || (woken & WOKEN_BY_SIGNAL && take_signals(recorder)) ||
		    (recorder->status.failure < 0 && plan.is_thorough) ||
		    (woken & WOKEN_BY_EXIT && targets_have_ended(recorder)))
			return MIN(now_ns, end_ns);
		if (plan.reloader)
			advance_reload(recorder, plan.reloader, woken & WOKEN_BY_RELOADER);

		deadline_ns = drain_and_cut(recorder, now_ns);
		deadline_ns = MIN(deadline_ns, end_ns);
		post_status(recorder, true);
		if (plan.shows_progress) {
			show_progress(recorder, now_ns);
			deadline_ns = MIN(deadline_ns, now_ns + PROGRESS_EVERY_NS);
		}
	}
}

static void await_window(struct recorder *recorder)
{
	struct finisher *finisher = &recorder->finisher;
	if (!finisher->window)
		return;
	struct pollfd waits[] = { { finisher->done_fd, POLLIN }, { recorder->signal_fd, POLLIN } };
	if (recorder->plan->is_thorough)
		TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), -1));
	if (!recorder->plan->is_thorough || waits[1].revents)
		symbolizer_interrupt(finisher->symbolizer);
	collect_window(recorder);
}

static void flush(struct recorder *recorder, int64_t end_ns)
{
	const struct recorder_plan *plan = recorder->plan;
	/* At once, while the processes in the ring may still be alive. */
	capture_drain(plan->capture, end_ns, false);
	await_window(recorder);
	if (recorder->old_window) {
		finish_window(recorder, recorder->old_plan, MOVE(recorder->old_window));
		await_window(recorder);
	}
	if (recorder->status.failure < 0 && plan->is_thorough)
		return;
	struct window *window = close_window(recorder);
	if (window)
		finish_window(recorder, plan, window);
	else
		recorder->status.failure = error_no_memory(recorder->err);
	await_window(recorder);
}

int recorder_run(const struct recorder_plan *plan, struct wick_error *err)
{
	AUTO(recorder)
	struct recorder recorder = {
		.plan = plan,
		.finisher = { .taps = plan->taps, .done_fd = -1 },
		.signal_fd = -1,
		.stalls = stalls_read(),
		.err = err,
	};
	int rc = open_descriptors(&recorder);
	if (rc < 0)
		return rc;
	if (capture_start(plan->capture) < 0)
		return error_no_memory(err);
	recorder.start_ns = capture_window(plan->capture)->start_ns;
	recorder.boundary_ns =
		plan->interval_ns ? recorder.start_ns + plan->interval_ns : INT64_MAX;
	post_status(&recorder, true);
	announce(plan, "");
	if (plan->on_start && (rc = plan->on_start(plan->destination.context, err)) < 0)
		return rc;

	int64_t end_ns = sample(&recorder);
	plan = recorder.plan;
	capture_stop(plan->capture);
	post_status(&recorder, false);
	if (plan->shows_progress)
		fputs("\r\033[K", stderr);
	fflush(stderr);
	take_signals(&recorder);
	flush(&recorder, end_ns);
	if (plan->reloader)
		reloader_collect(plan->reloader);
	/* A terminal tells its whole group, so its signals need no passing on. */
	bool was_sent = recorder.stop_signal.ssi_code != SI_KERNEL;
	return recorder.status.failure ?: was_sent ? (int)recorder.stop_signal.ssi_signo : 0;
}
