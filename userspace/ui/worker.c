#include "userspace/ui/worker.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"
#include "userspace/formats/output.h"

/* Not an argument, which every user could read: it may hold the token. */
#define QUERY_VARIABLE "WICK_VIEW_QUERY"
/* Its stack, and the pages of the program that it touches. */
#define UNCOUNTED_BYTES (2 * MIB)

enum {
	ARGUMENT_ROUTE = 1,
	ARGUMENT_PATH,
	ARGUMENT_CACHE_PATH,
	ARGUMENT_MEMORY,
	ARGUMENT_NICENESS,
	ARGUMENT_GZIP,
	ARGUMENT_ONLY_HEAD,
	ARGUMENT_COUNT,
};

enum {
	CLIENT_SILENCE_MS = 30000,
};

pid_t view_worker_start(const struct worker_order *order, int client_fd)
{
	const struct question *question = &order->question;
	char memory[24], niceness[12];
	snprintf(memory, sizeof(memory), "%zu", question->memory_bytes);
	snprintf(niceness, sizeof(niceness), "%d", order->niceness);
	const char *arguments[] = { "wick",
				    VIEW_WORKER_COMMAND,
				    question->route,
				    question->path,
				    question->cache_path ?: "",
				    memory,
				    niceness,
				    order->takes_gzip ? "gzip" : "",
				    order->wants_only_head ? "head" : "",
				    NULL };
	char *variable;
	if (asprintf(&variable, QUERY_VARIABLE "=%s", question->query) < 0)
		return -ENOMEM;
	pid_t pid = spawn_self(arguments, variable, client_fd);
	free(variable);
	return pid;
}

/* All but those that reach the store. */
static int drop_capabilities(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	if (syscall(SYS_capget, &header, sets) < 0)
		return -1;
	uint32_t kept = sets[0].effective & (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH);
	memset(sets, 0, sizeof(sets));
	sets[0].effective = sets[0].permitted = kept;
	return (int)syscall(SYS_capset, &header, sets);
}

static bool confine(size_t memory_bytes, int niceness)
{
	AUTO(fd) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (fd >= 0)
		file_write_all(fd, "1000", 4);
	if (niceness > getpriority(PRIO_PROCESS, 0))
		setpriority(PRIO_PROCESS, 0, niceness);
	struct rlimit data = { 0, RLIM_INFINITY };
	getrlimit(RLIMIT_DATA, &data);
	data.rlim_cur = MIN(memory_bytes, data.rlim_max);
	alarm(VIEW_WORKER_SECONDS);
	return setrlimit(RLIMIT_DATA, &data) == 0 && drop_capabilities() == 0 &&
	       prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

static bool send_all(const void *data, size_t size, int64_t deadline_ns)
{
	for (size_t sent = 0; sent < size;) {
		ssize_t more = send(SPAWNED_FD, (const char *)data + sent, size - sent,
				    MSG_NOSIGNAL | MSG_DONTWAIT);
		if (more >= 0)
			sent += more;
		else if (errno != EAGAIN || clock_ns(CLOCK_MONOTONIC) > deadline_ns ||
			 poll(&(struct pollfd){ SPAWNED_FD, POLLOUT }, 1, CLIENT_SILENCE_MS) <= 0)
			return false;
	}
	return true;
}

struct reply {
	const char *status;
	struct answer_head head;
	bool is_gzip;
	const void *body;
	size_t size;
};

static void send_reply(const struct reply *reply, bool only_head)
{
	char disposition[128] = "", head[512];
	if (reply->head.file_name)
		snprintf(disposition, sizeof(disposition),
			 "Content-Disposition: attachment; filename=\"%s\"\r\n",
			 reply->head.file_name);
	int length = snprintf(head, sizeof(head),
			      "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s%s"
			      "X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\n"
			      "Connection: close\r\n\r\n",
			      reply->status, reply->head.content_type, reply->size, disposition,
			      reply->is_gzip ? "Content-Encoding: gzip\r\n" : "");
	/* The alarm must not cut a reply short, or the server would add its own. */
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + VIEW_WORKER_SECONDS * NS_PER_SECOND;
	alarm(0);
	if (send_all(head, length, deadline_ns) && !only_head)
		send_all(reply->body, reply->size, deadline_ns);
}

static void send_failure(const struct wick_error *err, size_t memory_bytes, bool only_head)
{
	char line[sizeof(err->text) + 1];
	if (err->code == -ENOMEM)
		snprintf(line, sizeof(line),
			 "this takes more than the %zu MiB that --memory-limit leaves for a query: "
			 "choose a shorter range, or use 'wick serve' or 'wick report' on the "
			 "store\n",
			 memory_bytes / MIB);
	else
		snprintf(line, sizeof(line), "%s\n", err->text);
	const char *status = err->code == -EINVAL || err->code == -ERANGE ? "400 Bad Request"
			     : err->code == -ENODATA			  ? "404 Not Found"
			     : err->code == -ENOMEM ? "503 Service Unavailable"
						    : "500 Internal Server Error";
	send_reply(
		&(struct reply){
			status, { "text/plain; charset=utf-8" }, false, line, strlen(line) },
		only_head);
}

static ssize_t write_output(void *context, const char *data, size_t size)
{
	uint8_t *room = output_reserve(context, size);
	if (!room)
		return 0;
	output_commit(context, mempcpy(room, data, size));
	return (ssize_t)size;
}

int view_worker_main(int argc, char **argv)
{
	if (argc != ARGUMENT_COUNT)
		return EXIT_FAILURE;
	size_t limit = strtoull(argv[ARGUMENT_MEMORY], NULL, 10);
	const struct question question = { argv[ARGUMENT_ROUTE], getenv(QUERY_VARIABLE) ?: "",
					   argv[ARGUMENT_PATH],
					   *argv[ARGUMENT_CACHE_PATH] ? argv[ARGUMENT_CACHE_PATH]
								      : NULL,
					   limit - MIN(limit / 2, UNCOUNTED_BYTES) };
	if (!confine(question.memory_bytes, (int)strtol(argv[ARGUMENT_NICENESS], NULL, 10)))
		return EXIT_FAILURE;
	/* A download is saved as it comes, and pprof is compressed already. */
	struct reply reply = { "200 OK", .is_gzip = *argv[ARGUMENT_GZIP] &&
						    strcmp(question.route, "download") != 0 };
	AUTO(output)
	struct output body = output_open(
		-1, &(struct wick_write_options){ reply.is_gzip ? WICK_GZIP : WICK_UNCOMPRESSED });
	struct wick_error err;
	FILE *out = fopencookie(&body, "w", (cookie_io_functions_t){ .write = write_output });
	int rc = out ? answer_print(&question, &reply.head, out, &err) : error_no_memory(&err);
	if (out)
		fclose(out);
	if (rc == 0 || body.status < 0)
		rc = output_finish(&body, &err);
	reply.body = body.memory.items;
	reply.size = body.memory.count;
	if (rc < 0)
		send_failure(&err, limit, *argv[ARGUMENT_ONLY_HEAD]);
	else
		send_reply(&reply, *argv[ARGUMENT_ONLY_HEAD]);
	return EXIT_SUCCESS;
}
