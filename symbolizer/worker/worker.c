/* The worker: it enters the sandbox, and then runs jobs until its socket closes. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/spawn.h"
#include "symbolizer/channel.h"
#include "symbolizer/worker/job.h"
#include "symbolizer/worker/sandbox.h"

static const struct channel channel = { .fd = SPAWNED_FD };

static int fetch(struct file_host *host, const struct want *want, uint64_t *stamp)
{
	AUTO(message) struct message reply = MESSAGE_INIT;
	int rc = channel_send(&channel, MESSAGE_WANT, want, sizeof(*want), -1)
			 ?: channel_receive(&channel, &reply);
	if (rc < 0)
		return rc;
	if (reply.body.count != sizeof(*stamp))
		return want->kind == WANT_SCRATCH ? -ENOSPC : -ENOENT;
	memcpy(stamp, reply.body.items, sizeof(*stamp));
	return reply.fd < 0 ? -EMFILE : MOVE_FD(reply.fd);
}

static void refuse(struct file_host *host)
{
	channel_send(&channel, MESSAGE_REFUSED, NULL, 0, -1);
}

static int send_chunk(struct job *job, const void *chunk, size_t size)
{
	return channel_send(&channel, MESSAGE_CHUNK, chunk, size, -1);
}

static int prepare(size_t memory_bytes)
{
	prctl(PR_SET_NAME, "wick-symbols");
	/* If the parent has gone already, the first message fails instead. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* Under memory pressure, this is what the kernel should end first. */
	AUTO(fd) int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	file_write_all(score, "1000", 4);
	fd_drop(&score);
	/* Each unit's buffers are freed for the next to take: keep them, and spare the faults. */
	mallopt(M_MMAP_THRESHOLD, 1 * MIB);
	mallopt(M_TRIM_THRESHOLD, 2 * MIB);
	return sandbox_enter(memory_bytes);
}

int symbolizer_worker_main(void)
{
	AUTO(message) struct message message = MESSAGE_INIT;
	for (bool first = true; channel_receive(&channel, &message) == 0; first = false) {
		struct job job = { .host = { fetch, refuse, .scratch_fd = -1 },
				   .send_chunk = send_chunk };
		if (message.body.count < sizeof(job.request))
			break;
		memcpy(&job.request, message.body.items, sizeof(job.request));
		job.addresses = (struct addresses){
			(const uint64_t *)(message.body.items + sizeof(job.request)),
			(message.body.count - sizeof(job.request)) / sizeof(uint64_t)
		};
		bool is_confined = !first || prepare(job.request.memory_bytes) == 0;
		int32_t rc = is_confined ? job_run(&job, MOVE_FD(message.fd)) : -ENOTSUP;
		if (channel_send(&channel, MESSAGE_DONE, &rc, sizeof(rc), -1) < 0 || !is_confined)
			break;
	}
	return EXIT_FAILURE; /* a worker that is no longer needed is killed */
}
