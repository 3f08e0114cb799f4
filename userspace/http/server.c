#include "userspace/http/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <stdarg.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "userspace/http/address.h"

enum {
	MAX_CONNECTIONS = 32,
	MAX_HEADER_BYTES = 16 << 10,
	SILENCE_SECONDS = 10,
	HTTP_UNAUTHORIZED = 401,
	HTTP_MISDIRECTED = 421,
};

struct connection {
	struct evhttp_connection *http; /* NULL in a free slot */
	uint64_t used_at;
	bool is_trusted; /* it has shown the token */
};

struct http_server {
	struct route_table {
		const struct route *routes;
		void *context;
	} tables[2];
	bool is_on_loopback;
	struct event_base *events;
	struct evhttp *http;
	struct event *stop;
	int stop_fd;
	pthread_t thread;
	bool has_thread;
	struct connection connections[MAX_CONNECTIONS];
	uint64_t uses;

	pthread_mutex_t lock;
	struct token token;
};

void http_reply(struct evhttp_request *request, int status, const char *content_type,
		const void *body, size_t size)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	evhttp_add_header(headers, "Content-Type", content_type);
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	evhttp_add_header(headers, "Cache-Control", "no-store");
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD &&
	    evbuffer_add(evhttp_request_get_output_buffer(request), body, size) < 0)
		status = HTTP_INTERNAL;
	evhttp_send_reply(request, status, NULL, NULL);
}

void http_reply_text(struct evhttp_request *request, int status, const char *fmt, ...)
{
	char line[640];
	va_list args;
	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	size_t length = strlen(line);
	line[length++] = '\n';
	/* With this, `go tool pprof` shows the line. */
	if (status != HTTP_OK)
		evhttp_add_header(evhttp_request_get_output_headers(request), "X-Go-Pprof", "1");
	http_reply(request, status, HTTP_PLAIN_TEXT, line, length);
}

static void forget_connection(struct evhttp_connection *http, void *slot)
{
	*(struct connection *)slot = (struct connection){ NULL };
}

/* The longest unused stranger makes room, so that idle clients cannot lock a probe out. */
static struct connection *take_slot(struct http_server *server)
{
	struct connection *oldest = NULL;
	for (struct connection *slot = server->connections;
	     slot < server->connections + MAX_CONNECTIONS; slot++)
		if (!slot->is_trusted && (!oldest || slot->used_at < oldest->used_at))
			oldest = slot;
	if (oldest && oldest->http)
		evhttp_connection_free(oldest->http);
	return oldest;
}

struct newcomer {
	struct http_server *server;
	struct bufferevent *stream;
};

/* libevent 2.1 announces no connection, but soon makes it the argument of its stream's callbacks.
 */
static void admit(evutil_socket_t fd, short what, void *context)
{
	AUTO(heap) struct newcomer *newcomer = context;
	void *http;
	bufferevent_getcb(newcomer->stream, NULL, NULL, NULL, &http);
	bufferevent_decref(newcomer->stream);
	struct connection *slot = http ? take_slot(newcomer->server) : NULL;
	if (slot) {
		*slot = (struct connection){ http, ++newcomer->server->uses };
		evhttp_connection_set_closecb(http, forget_connection, slot);
	} else if (http) {
		evhttp_connection_free(http);
	}
}

static struct bufferevent *make_stream(struct event_base *events, void *server)
{
	struct bufferevent *stream = bufferevent_socket_new(events, -1, 0);
	AUTO(heap) struct newcomer *newcomer = malloc(sizeof(*newcomer));
	if (!stream || !newcomer)
		return stream;
	bufferevent_setwatermark(stream, EV_READ, 0, 2 * MAX_HEADER_BYTES);
	*newcomer = (struct newcomer){ server, stream };
	if (event_base_once(events, -1, EV_TIMEOUT, admit, newcomer, NULL) == 0)
		bufferevent_incref(MOVE(newcomer)->stream);
	return stream;
}

static bool shows_token(struct http_server *server, struct evhttp_request *request,
			const struct evkeyvalq *query)
{
	static const char scheme[] = "Bearer ";
	const char *offered =
		evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
	if (offered && !strncasecmp(offered, scheme, strlen(scheme)))
		offered += strlen(scheme) + strspn(offered + strlen(scheme), " ");
	else
		offered = evhttp_find_header(query, "token");
	HOLD(&server->lock);
	return token_matches(&server->token, offered);
}

static void note_use(struct http_server *server, struct evhttp_request *request, bool has_token)
{
	for (struct connection *slot = server->connections;
	     slot < server->connections + MAX_CONNECTIONS; slot++) {
		if (slot->http == evhttp_request_get_connection(request)) {
			slot->used_at = ++server->uses;
			slot->is_trusted = has_token;
		}
	}
}

static const struct route *find_route(const struct http_server *server, const char *path,
				      void **context)
{
	for (size_t i = 0; i < ARRAY_LEN(server->tables); i++) {
		*context = server->tables[i].context;
		for (const struct route *route = server->tables[i].routes; route && route->path;
		     route++)
			if (!strcmp(route->path, path))
				return route;
	}
	return NULL;
}

static void dispatch(struct evhttp_request *request, void *context)
{
	struct http_server *server = context;
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
	void *route_context;
	const struct route *route =
		find_route(server, evhttp_uri_get_path(uri) ?: "", &route_context);
	const char *host = evhttp_find_header(evhttp_request_get_input_headers(request), "Host");
	struct evkeyvalq query;
	bool is_readable = evhttp_parse_query_str(evhttp_uri_get_query(uri) ?: "", &query) == 0;
	bool has_token = shows_token(server, request, &query);
	note_use(server, request, has_token);
	if (server->is_on_loopback && host && !address_names_loopback(host)) {
		http_reply_text(request, HTTP_MISDIRECTED,
				"this server is on loopback: its Host must be localhost, 127.0.0.1 "
				"or [::1]");
	} else if (!is_readable) {
		http_reply_text(request, HTTP_BADREQUEST, "write the query as KEY=VALUE&KEY=VALUE");
	} else if (!(route && route->is_public) && !has_token) {
		evhttp_add_header(evhttp_request_get_output_headers(request), "WWW-Authenticate",
				  "Bearer");
		http_reply_text(request, HTTP_UNAUTHORIZED,
				"send the token as 'Authorization: Bearer TOKEN' or ?token=TOKEN");
	} else if (!route) {
		http_reply_text(request, HTTP_NOTFOUND, "no such page");
	} else {
		route->handle(request, &query, route_context);
	}
	evhttp_clear_headers(&query);
}

static void resume_accepting(evutil_socket_t fd, short what, void *listener)
{
	evconnlistener_enable(listener);
}

/* Without descriptors the socket stays readable, and the loop would spin. */
static void pause_accepting(struct evconnlistener *listener, void *context)
{
	log_warning("accept a connection: %s", strerror(errno));
	if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting,
			    listener, &(struct timeval){ .tv_sec = 1 }) == 0)
		evconnlistener_disable(listener);
}

static void leave_loop(evutil_socket_t fd, short what, void *events)
{
	event_base_loopexit(events, NULL);
}

static void log_libevent(int severity, const char *message)
{
	log_at(severity == EVENT_LOG_ERR ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG, "libevent: %s",
	       message);
}

static bool set_up(struct http_server *server, int listen_fd)
{
	if (server->stop_fd < 0 || !(server->events = event_base_new()) ||
	    !(server->http = evhttp_new(server->events)) ||
	    !(server->stop = event_new(server->events, server->stop_fd, EV_READ, leave_loop,
				       server->events)) ||
	    event_add(server->stop, NULL) < 0)
		return false;
	evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_max_headers_size(server->http, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(server->http, 0);
	evhttp_set_timeout(server->http, SILENCE_SECONDS);
	evhttp_set_bevcb(server->http, make_stream, server);
	evhttp_set_gencb(server->http, dispatch, server);
	struct evconnlistener *listener =
		evconnlistener_new(server->events, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, listen_fd);
	if (!listener)
		return false;
	evconnlistener_set_error_cb(listener, pause_accepting);
	if (evhttp_bind_listener(server->http, listener))
		return true;
	evconnlistener_free(listener);
	return false;
}

struct http_server *http_server_new(int listen_fd, const struct route *routes, void *context)
{
	event_set_log_callback(log_libevent);
	struct http_server *server = malloc(sizeof(*server));
	if (!server)
		return NULL;
	*server = (struct http_server){ { { routes, context } },
					address_is_loopback(listen_fd),
					.stop_fd = eventfd(0, EFD_CLOEXEC),
					.lock = PTHREAD_MUTEX_INITIALIZER };
	if (!set_up(server, listen_fd))
		http_server_free(MOVE(server));
	return server;
}

void http_server_add_routes(struct http_server *server, const struct route *routes, void *context)
{
	server->tables[1] = (struct route_table){ routes, context };
}

struct event_base *http_server_events(struct http_server *server)
{
	return server->events;
}

void http_server_set_token(struct http_server *server, const struct token *token)
{
	HOLD(&server->lock);
	server->token = *token;
}

static void *serve(void *events)
{
	event_base_dispatch(events);
	return NULL;
}

int http_server_start(struct http_server *server, struct wick_error *err)
{
	int rc = thread_start(&server->thread, serve, server->events);
	server->has_thread = rc == 0;
	return rc < 0 ? error_sys(err, rc, "start the server") : 0;
}

void http_server_stop(struct http_server *server)
{
	if (!EXCHANGE(server->has_thread, false))
		return;
	eventfd_write(server->stop_fd, 1);
	pthread_join(server->thread, NULL);
}

void http_server_free(struct http_server *server)
{
	if (!server)
		return;
	http_server_stop(server);
	if (server->stop)
		event_free(server->stop);
	if (server->http)
		evhttp_free(server->http);
	if (server->events)
		event_base_free(server->events);
	fd_drop(&server->stop_fd);
	free(server);
}
