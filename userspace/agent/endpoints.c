#include "userspace/agent/endpoints.h"

#include <event2/bufferevent.h>
#include <sys/eventfd.h>
#include <wick/pprof.h>

#include "base/clock.h"
#include "base/text.h"

/* The loop turns every second, and a delivery takes a few at most. */
#define LOOP_STUCK_NS (60 * NS_PER_SECOND)
#define DELIVERY_STUCK_NS (120 * NS_PER_SECOND)

enum {
	MAX_PROFILE_SECONDS = 300,
	HTTP_TOO_MANY_REQUESTS = 429,
};

static bool is_overdue(int64_t since_ns, int64_t limit_ns)
{
	return since_ns && clock_ns(CLOCK_MONOTONIC) - since_ns > limit_ns;
}

static void serve_health(struct evhttp_request *request, const struct evkeyvalq *query,
			 void *context)
{
	struct endpoints *endpoints = context;
	if (is_overdue(status_read(&endpoints->board).turned_ns, LOOP_STUCK_NS))
		http_reply_text(request, HTTP_SERVUNAVAIL, "the sampling loop is stuck");
	else
		http_reply_text(request, HTTP_OK, "ok");
}

static void serve_readiness(struct evhttp_request *request, const struct evkeyvalq *query,
			    void *context)
{
	struct endpoints *endpoints = context;
	struct status status = status_read(&endpoints->board);
	if (!status.is_sampling)
		http_reply_text(request, HTTP_SERVUNAVAIL, "not sampling");
	else if (status.failure < 0)
		http_reply_text(request, HTTP_SERVUNAVAIL, "windows cannot be stored: %s",
				strerror(-status.failure));
	else if (is_overdue(status.delivering_since_ns, DELIVERY_STUCK_NS))
		http_reply_text(request, HTTP_SERVUNAVAIL, "storing a window is taking minutes");
	else
		serve_health(request, query, context);
}

static void serve_metrics(struct evhttp_request *request, const struct evkeyvalq *query,
			  void *context)
{
	struct endpoints *endpoints = context;
	struct metrics metrics = { endpoints->started_unix_ns, status_read(&endpoints->board),
				   retention_stats(endpoints->retention) };
	metrics.export_count = exporters_stats(endpoints->exporters, metrics.exports);
	AUTO(heap) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (out)
		metrics_print(&metrics, out);
	if (out && fclose(out) == 0 && text)
		http_reply(request, HTTP_OK, METRICS_CONTENT_TYPE, text, size);
	else
		http_reply_text(request, HTTP_INTERNAL, "out of memory");
}

/* @return what its tap holds. */
static struct wick_profile *dismiss(struct waiter *waiter)
{
	if (waiter->departure)
		event_free(MOVE(waiter->departure));
	return taps_close(&waiter->endpoints->taps, (int)(waiter - waiter->endpoints->waiters));
}

static void send_profile(struct waiter *waiter)
{
	struct wick_profile *profile = dismiss(waiter);
	struct wick_error err;
	AUTO(heap) void *data = NULL;
	size_t size = 0;
	int rc = profile ? wick_pprof_encode(profile, NULL, &data, &size, &err)
			 : error_no_memory(&err);
	wick_profile_free(profile);
	if (rc < 0)
		http_reply_text(MOVE(waiter->request), HTTP_INTERNAL, "%s", err.text);
	else
		http_reply(MOVE(waiter->request), HTTP_OK, "application/octet-stream", data, size);
}

static void send_finished_profiles(evutil_socket_t fd, short what, void *context)
{
	struct endpoints *endpoints = context;
	eventfd_t count;
	eventfd_read(fd, &count);
	for (int i = 0; i < MAX_TAPS; i++)
		if (taps_is_finished(&endpoints->taps, i))
			send_profile(&endpoints->waiters[i]);
}

static void note_departure(evutil_socket_t fd, short what, void *context)
{
	struct waiter *waiter = context;
	wick_profile_free(dismiss(waiter));
	http_reply_text(MOVE(waiter->request), HTTP_BADREQUEST,
			"the client closed its side, or sent more");
}

static void serve_profile(struct evhttp_request *request, const struct evkeyvalq *query,
			  void *context)
{
	struct endpoints *endpoints = context;
	int64_t length_ns;
	if (text_parse_duration(evhttp_find_header(query, "seconds") ?: "30", &length_ns, NULL) <
		    0 ||
	    length_ns < NS_PER_SECOND / 10 || length_ns > MAX_PROFILE_SECONDS * NS_PER_SECOND) {
		http_reply_text(request, HTTP_BADREQUEST, "seconds must be from 0.1 to %d",
				MAX_PROFILE_SECONDS);
		return;
	}
	int index = taps_open(&endpoints->taps, length_ns);
	if (index < 0) {
		http_reply_text(request, HTTP_TOO_MANY_REQUESTS,
				"%d profiles are being taken already", MAX_TAPS);
		return;
	}
	/* libevent leaves the socket alone until there is a reply. */
	int fd = bufferevent_getfd(
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
	struct waiter *waiter = &endpoints->waiters[index];
	*waiter = (struct waiter){ endpoints, request,
				   event_new(http_server_events(endpoints->server), fd, EV_READ,
					     note_departure, waiter) };
	if (waiter->departure)
		event_add(waiter->departure, NULL);
}

static const struct route routes[] = {
	{ "/healthz", serve_health, .is_public = true },
	{ "/readyz", serve_readiness, .is_public = true },
	{ "/metrics", serve_metrics, .is_public = true },
	{ "/debug/pprof/profile", serve_profile },
	{ NULL },
};

/* One query at a time, so that it has the viewer's whole share, and behind the host's own work. */
static int add_viewer(struct endpoints *endpoints)
{
	char *path;
	if (asprintf(&path, "%s/.summaries", endpoints->store_path) < 0)
		return -ENOMEM;
	endpoints->summaries_path = path;
	const struct viewer_config config = { endpoints->store_path, path, .most_workers = 1,
					      .niceness = 5 };
	return (endpoints->viewer = viewer_new(endpoints->server, &config)) ? 0 : -ENOMEM;
}

int endpoints_start(struct endpoints *endpoints, int listen_fd, const struct token *token,
		    struct wick_error *err)
{
	endpoints->started_unix_ns = clock_ns(CLOCK_REALTIME);
	int rc = taps_init(&endpoints->taps, err);
	if (rc < 0)
		return rc;
	if (!(endpoints->server = http_server_new(listen_fd, routes, endpoints)) ||
	    !(endpoints->taps_finished =
		      event_new(http_server_events(endpoints->server), endpoints->taps.finished_fd,
				EV_READ | EV_PERSIST, send_finished_profiles, endpoints)) ||
	    event_add(endpoints->taps_finished, NULL) < 0)
		return error_sys(err, -errno, "start the server");
	if (add_viewer(endpoints) < 0)
		return error_no_memory(err);
	http_server_set_token(endpoints->server, token);
	return http_server_start(endpoints->server, err);
}

void endpoints_drop(struct endpoints *endpoints)
{
	if (endpoints->server)
		http_server_stop(endpoints->server);
	for (int i = 0; i < MAX_TAPS; i++)
		if (endpoints->waiters[i].request)
			wick_profile_free(dismiss(&endpoints->waiters[i]));
	if (endpoints->taps_finished)
		event_free(endpoints->taps_finished);
	viewer_free(endpoints->viewer);
	free(endpoints->summaries_path);
	http_server_free(endpoints->server);
	taps_drop(&endpoints->taps);
}
