/**
 * @file An HTTP server in a thread of its own, which sleeps while no one is connected. It answers
 * GET and HEAD, and limits the size of requests, their time and the number of connections.
 * On loopback it refuses other Host headers, which is how a web page would reach it by DNS
 * rebinding.
 */
#pragma once
#include <event2/event.h>
#include <event2/http.h>

#include "userspace/http/token.h"

#define HTTP_PLAIN_TEXT "text/plain; charset=utf-8"

struct route {
	const char *path; /**< NULL ends the table. */
	/** In the server's thread. It replies once: at once or, unless it is public, later. */
	void (*handle)(struct evhttp_request *request, const struct evkeyvalq *query,
		       void *context);
	bool is_public; /**< It needs no token. */
};

struct http_server;

/** Borrows `listen_fd` and `routes`, which may be NULL. NULL on failure. */
struct http_server *http_server_new(int listen_fd, const struct route *routes, void *context);
/** A second table, with a context of its own. Before the server starts. */
void http_server_add_routes(struct http_server *server, const struct route *routes, void *context);
/** For events of the routes' own. Once the server runs, only its thread may use it. */
struct event_base *http_server_events(struct http_server *server);
/** From any thread. Until it is called, only public routes answer. */
void http_server_set_token(struct http_server *server, const struct token *token);
int http_server_start(struct http_server *server, struct wick_error *err);
/** End the thread, after which the routes' events may be freed. */
void http_server_stop(struct http_server *server);
/** Unanswered requests go with it. NULL is fine. */
void http_server_free(struct http_server *server);

void http_reply(struct evhttp_request *request, int status, const char *content_type,
		const void *body, size_t size);
/** Reply with one line. */
void http_reply_text(struct evhttp_request *request, int status, const char *fmt, ...)
	PRINTF_LIKE(3, 4);
