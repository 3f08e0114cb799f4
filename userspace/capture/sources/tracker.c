#include "userspace/capture/sources/tracker.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/pidfd.h>
#include <sys/resource.h>

#include "abi/probes.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "userspace/capture/sources/census.h"
#include "userspace/capture/sources/probe_spec.h"

enum {
	/* With more probes than this still to remove, new processes wait for a later round. */
	MAX_BACKLOG = 256,
	/* Half of what the ring holds: with this much in one read, some may have been dropped. */
	MUCH_NEWS = 2048,
};

struct tracker {
	const struct source *source;
	struct placer placer;
	struct bpf_link *on_fork, *on_exec;
	struct ring_buffer *news;
	struct map processes; /* by PID */
	bool needs_census, has_warned, is_running;
	int stop_fd;
	pthread_t thread;
};

int tracker_check_targets(const struct capture_config *config, struct wick_error *err)
{
	const char *option = config->sources.alloc ? "--alloc" : NULL;
	vec_each(text, &config->sources.probes) {
		struct probe_spec spec;
		if (probe_spec_parse(*text, &spec, NULL) == 0 && probe_spec_is_in_user(&spec))
			option = "--probe";
	}
	if (!option || config->pids.count || config->cgroup_path)
		return 0;
	return error_set(err, -EINVAL,
			 "%s puts uprobes into processes and slows them, so it needs targets: give "
			 "--pid, --cgroup or a command",
			 option);
}

int tracker_check(const struct capture_config *config, struct wick_error *err)
{
	return tracker_check_targets(config, err) ?: links_check("uprobe", err);
}

void tracker_configure(struct news_programs news, bool is_needed)
{
	bpf_map__set_autocreate(news.ring, is_needed);
	bpf_program__set_autoload(news.on_fork, is_needed);
	bpf_program__set_autoload(news.on_exec, is_needed);
	bpf_program__set_autoload(news.on_library, is_needed);
	links_prepare_uprobe(news.on_library);
}

static bool has_ended(const struct probed_process *process)
{
	return poll(&(struct pollfd){ process->pid_fd, POLLIN }, 1, 0) > 0;
}

static bool release(struct map_slot *slot, void *context)
{
	struct tracker *tracker = context;
	struct probed_process *process = slot->pointer;
	const struct probe_plan *plan = tracker->placer.plan;
	if (plan->forget)
		plan->forget(plan->context, process);
	placer_clear(&tracker->placer, process);
	close(process->pid_fd);
	free(process);
	return true;
}

static bool release_if_gone(struct map_slot *slot, void *tracker)
{
	const struct probed_process *process = slot->pointer;
	return (!process->is_listed || has_ended(process)) && release(slot, tracker);
}

static bool has_room(struct tracker *tracker)
{
	if (tracker->processes.count < MAX_PROBED_PROCESSES &&
	    tracker->placer.closer.backlog < MAX_BACKLOG)
		return true;
	if (!EXCHANGE(tracker->has_warned, true))
		log_warning("%s: there are more than %d processes, or they come and go faster than "
			    "the kernel removes uprobes; some are probed late or not at all",
			    tracker->placer.plan->option, MAX_PROBED_PROCESSES);
	tracker->needs_census = true;
	return false;
}

/* @return NULL if it has ended, or is not to be probed now. */
static struct probed_process *adopt(struct tracker *tracker, uint32_t pid)
{
	struct probed_process *process = map_get_pointer(&tracker->processes, pid);
	if (process && !has_ended(process))
		return process;
	if (process) {
		release(map_probe(&tracker->processes, pid), tracker);
		map_remove(&tracker->processes, pid);
	}
	AUTO(fd) int fd = pid == (uint32_t)getpid() ? -1 : pidfd_open((pid_t)pid, 0);
	if (fd < 0 || !has_room(tracker))
		return NULL;
	process = malloc(sizeof(*process));
	if (!process || map_put_pointer(&tracker->processes, pid, process) < 0) {
		free(process);
		return NULL;
	}
	*process = (struct probed_process){ pid, MOVE_FD(fd), .has_new_code = true,
					    .is_listed = true };
	return process;
}

static int hear(void *context, void *data, size_t size)
{
	struct tracker *tracker = context;
	const struct news *news = data;
	struct probed_process *process = adopt(tracker, news->pid);
	if (!process)
		return 0;
	process->has_new_code = true;
	if (news->kind == NEWS_EXEC) {
		map_drop(&process->seen_files);
		process->has_run_program = true;
	}
	return 0;
}

static void take_census(struct tracker *tracker)
{
	const struct source *source = tracker->source;
	AUTO(vec) pid_list pids = { 0 };
	tracker->needs_census =
		census_take(source->programs, source->config->pids.count, &pids) < 0;
	map_each(slot, &tracker->processes)
		((struct probed_process *)slot->pointer)->is_listed = tracker->needs_census;
	vec_each(pid, &pids) {
		struct probed_process *process = adopt(tracker, *pid);
		if (process)
			process->is_listed = true;
	}
}

static void bring_up_to_date(struct tracker *tracker, struct probed_process *process)
{
	const struct probe_plan *plan = tracker->placer.plan;
	bool is_paused = plan->review && !plan->review(plan->context, process);
	if (EXCHANGE(process->is_paused, is_paused) != is_paused)
		process->has_new_code = true;
	if (!EXCHANGE(process->has_new_code, false))
		return;
	if (is_paused) {
		placer_clear(&tracker->placer, process);
		return;
	}
	bool was_go = process->is_go;
	placer_update(&tracker->placer, process);
	if (plan->review && process->is_go != was_go)
		plan->review(plan->context, process);
}

/* Nothing tells of a process that is moved into a cgroup, or out of it. */
static void take_round(struct tracker *tracker, bool is_full)
{
	bool has_missed_news = ring_buffer__consume(tracker->news) >= MUCH_NEWS;
	tracker->needs_census |= has_missed_news;
	if (is_full && (tracker->needs_census || tracker->source->config->cgroup_path))
		take_census(tracker);
	if (is_full || tracker->processes.count > MAX_PROBED_PROCESSES / 2)
		map_sweep(&tracker->processes, release_if_gone, tracker);
	map_each(slot, &tracker->processes) {
		struct probed_process *process = slot->pointer;
		process->has_new_code |= has_missed_news;
		if (is_full || process->has_new_code)
			bring_up_to_date(tracker, process);
	}
}

static void *track(void *context)
{
	struct tracker *tracker = context;
	/* A new process runs without probes until this thread has had its turn. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, getpid()));
	struct pollfd waits[] = { { tracker->stop_fd, POLLIN },
				  { ring_buffer__epoll_fd(tracker->news), POLLIN } };
	for (int64_t due_ns = 0; !waits[0].revents;) {
		int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		bool is_due = now_ns >= due_ns;
		if (is_due)
			due_ns = now_ns + NS_PER_SECOND;
		take_round(tracker, is_due);
		poll(waits, ARRAY_LEN(waits), (int)howmany(due_ns - now_ns, NS_PER_MS));
	}
	map_sweep(&tracker->processes, release, tracker);
	return NULL;
}

int tracker_start(const struct source *source, struct news_programs news,
		  const struct probe_plan *plan, struct tracker **out, struct wick_error *err)
{
	struct tracker *tracker = *out = malloc(sizeof(*tracker));
	if (!tracker)
		return error_no_memory(err);
	*tracker = (struct tracker){
		.source = source,
		.placer = { plan, &source->config->sources, bpf_program__fd(news.on_library),
			    .closer = CLOSER_INIT },
		.needs_census = true,
		.stop_fd = eventfd(0, EFD_CLOEXEC),
	};
	if (tracker->stop_fd < 0 ||
	    !(tracker->news = ring_buffer__new(bpf_map__fd(news.ring), hear, tracker, NULL)) ||
	    !(tracker->on_fork = bpf_program__attach(news.on_fork)) ||
	    !(tracker->on_exec = bpf_program__attach(news.on_exec)))
		return error_sys(err, -errno, "%s: follow the targets", plan->option);
	take_round(tracker, true);
	int rc = thread_start(&tracker->thread, track, tracker);
	tracker->is_running = rc == 0;
	return rc < 0 ? error_sys(err, rc, "start a thread") : 0;
}

void tracker_stop(struct tracker *tracker)
{
	if (tracker && tracker->is_running)
		eventfd_write(tracker->stop_fd, 1);
}

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;
	tracker_stop(tracker);
	if (tracker->is_running)
		pthread_join(tracker->thread, NULL);
	map_sweep(&tracker->processes, release, tracker);
	map_drop(&tracker->processes);
	bpf_link__destroy(tracker->on_fork);
	bpf_link__destroy(tracker->on_exec);
	ring_buffer__free(tracker->news);
	placer_drop(&tracker->placer);
	fd_drop(&tracker->stop_fd);
	free(tracker);
}
