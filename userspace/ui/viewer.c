#include "userspace/ui/viewer.h"

#include <event2/bufferevent.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/text.h"
#include "userspace/ui/page.h"
#include "userspace/ui/worker.h"

#define API_PREFIX "/api/"

enum {
	/* Half the server's connections, which leaves room for health checks. */
	MAX_JOBS = 16,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_GATEWAY_TIMEOUT = 504,
};

struct job {
	struct viewer *viewer;
	struct evhttp_request *request; /* NULL in a free slot */
	uint64_t turn;
	struct event *departure, *exit;
	pid_t pid; /* 0 while it waits */
	bool is_abandoned;
};

struct viewer {
	struct viewer_config config;
	struct event_base *events;
	_Atomic size_t memory_bytes;
	struct job jobs[MAX_JOBS];
	uint64_t turns;
};

static void serve_page(struct evhttp_request *request, const struct evkeyvalq *query, void *context)
{
	/* The page has the rest of its policy inside, as it is also saved as a file. */
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Security-Policy",
			  "frame-ancestors 'none'");
	http_reply(request, HTTP_OK, "text/html; charset=utf-8", page_start,
		   (uintptr_t)page_end - (uintptr_t)page_start);
}

static int client_fd(struct evhttp_request *request)
{
	return bufferevent_getfd(
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
}

/* @return its request. */
static struct evhttp_request *job_release(struct job *job)
{
	if (job->departure)
		event_free(job->departure);
	if (job->exit) {
		int fd = event_get_fd(job->exit);
		event_free(job->exit);
		close(fd);
	}
	return EXCHANGE(*job, (struct job){ NULL }).request;
}

static void hang_up(struct evhttp_request *request)
{
	evhttp_connection_free(evhttp_request_get_connection(request));
}

static void start_jobs(struct viewer *viewer);

static void note_exit(evutil_socket_t fd, short what, void *context)
{
	struct job *job = context;
	struct viewer *viewer = job->viewer;
	int status = 0;
	TEMP_FAILURE_RETRY(waitpid(job->pid, &status, 0));
	if (!status || job->is_abandoned)
		hang_up(job_release(job));
	else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		http_reply_text(job_release(job), HTTP_GATEWAY_TIMEOUT,
				"the query took more than %d s: choose a shorter range",
				VIEW_WORKER_SECONDS);
	else
		http_reply_text(job_release(job), HTTP_INTERNAL, "the query's process ended: %s",
				WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
						    : "it could not confine itself");
	start_jobs(viewer);
}

static void note_departure(evutil_socket_t fd, short what, void *context)
{
	struct job *job = context;
	job->is_abandoned = true;
	if (job->pid)
		kill(job->pid, SIGKILL);
	else
		hang_up(job_release(job));
}

static int job_start(struct job *job)
{
	struct viewer *viewer = job->viewer;
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(job->request);
	const char *encodings = evhttp_find_header(evhttp_request_get_input_headers(job->request),
						   "Accept-Encoding");
	const struct worker_order order = {
		{ evhttp_uri_get_path(uri) + strlen(API_PREFIX), evhttp_uri_get_query(uri) ?: "",
		  viewer->config.path, viewer->config.cache_path, viewer->memory_bytes },
		viewer->config.niceness,
		encodings && strstr(encodings, "gzip"),
		evhttp_request_get_command(job->request) == EVHTTP_REQ_HEAD,
	};
	pid_t pid = view_worker_start(&order, client_fd(job->request));
	if (pid < 0)
		return pid;
	job->pid = pid;
	AUTO(fd) int fd = pidfd_open(pid, 0);
	if (fd >= 0 && (job->exit = event_new(viewer->events, fd, EV_READ, note_exit, job))) {
		fd = -1;
		if (event_add(job->exit, NULL) == 0)
			return 0;
	}
	int rc = errno ? -errno : -ENOMEM;
	kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return rc;
}

static void start_jobs(struct viewer *viewer)
{
	for (;;) {
		struct job *next = NULL;
		size_t running = 0;
		for (struct job *job = viewer->jobs; job < viewer->jobs + MAX_JOBS; job++) {
			running += !!job->pid;
			if (job->request && !job->pid && (!next || job->turn < next->turn))
				next = job;
		}
		if (!next || running >= viewer->config.most_workers)
			return;
		int rc = job_start(next);
		if (rc < 0)
			http_reply_text(job_release(next), HTTP_SERVUNAVAIL, "start the query: %s",
					strerror(-rc));
	}
}

static void serve_question(struct evhttp_request *request, const struct evkeyvalq *query,
			   void *context)
{
	struct viewer *viewer = context;
	struct job *job = viewer->jobs;
	while (job < viewer->jobs + MAX_JOBS && job->request)
		job++;
	if (!viewer->memory_bytes) {
		http_reply_text(
			request, HTTP_SERVUNAVAIL,
			"wick is still starting, or --memory-limit leaves nothing for queries: "
			"raise it, or use 'wick serve' on the store");
	} else if (job == viewer->jobs + MAX_JOBS) {
		http_reply_text(request, HTTP_TOO_MANY_REQUESTS, "%d queries are waiting already",
				MAX_JOBS);
	} else {
		/* libevent leaves the socket alone until there is a reply. */
		*job = (struct job){ viewer, request, ++viewer->turns,
				     event_new(viewer->events, client_fd(request), EV_READ,
					       note_departure, job) };
		if (job->departure)
			event_add(job->departure, NULL);
		start_jobs(viewer);
	}
}

static const struct route routes[] = {
	{ "/", serve_page, .is_public = true },
	{ API_PREFIX "timeline", serve_question },
	{ API_PREFIX "graph", serve_question },
	{ API_PREFIX "download", serve_question },
	{ NULL },
};

struct viewer *viewer_new(struct http_server *server, const struct viewer_config *config)
{
	struct viewer *viewer = calloc(1, sizeof(*viewer));
	if (!viewer)
		return NULL;
	viewer->config = *config;
	viewer->events = http_server_events(server);
	http_server_add_routes(server, routes, viewer);
	return viewer;
}

void viewer_set_memory(struct viewer *viewer, size_t bytes)
{
	viewer->memory_bytes = bytes;
}

void viewer_free(struct viewer *viewer)
{
	for (size_t i = 0; viewer && i < MAX_JOBS; i++) {
		if (viewer->jobs[i].pid)
			kill(viewer->jobs[i].pid, SIGKILL);
		job_release(&viewer->jobs[i]);
	}
	free(viewer);
}
