#include "symbolizer/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/spawn.h"
#include "base/thread.h"
#include "symbolizer/symbolizer.h"

enum {
	EXIT_PATIENCE_MS = 500
};

int worker_process_start(struct worker_process *worker)
{
	if (worker->pid)
		return 0;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	pid_t pid = spawn_self((const char *[]){ "wick", SYMBOLIZER_WORKER_COMMAND, NULL }, NULL,
			       ends[1]);
	close(ends[1]);
	worker->channel.fd = ends[0];
	worker->pid = MAX(pid, 0);
	if (pid < 0)
		fd_drop(&worker->channel.fd);
	return MIN(pid, 0);
}

int64_t worker_process_cpu_ns(const struct worker_process *worker)
{
	clockid_t clock;
	return worker->pid && clock_getcpuclockid(worker->pid, &clock) == 0 ? clock_ns(clock) : 0;
}

static void *reap(void *pid)
{
	TEMP_FAILURE_RETRY(waitpid((pid_t)(intptr_t)pid, NULL, 0));
	return NULL;
}

void worker_process_drop(struct worker_process *worker)
{
	if (!worker->pid)
		return;
	void *pid = (void *)(intptr_t)worker->pid;
	kill(EXCHANGE(worker->pid, 0), SIGKILL);
	/* Even that does not end a read from a stalled file system, which must not stall us too. */
	pthread_t reaper;
	if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ worker->channel.fd }, 1, EXIT_PATIENCE_MS)) >
	    0)
		reap(pid);
	else if (thread_start(&reaper, reap, pid) == 0)
		pthread_detach(reaper);
	fd_drop(&worker->channel.fd);
}
