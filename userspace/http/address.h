/** @file Where a server listens: "7117" (loopback), "HOST:7117", "[::1]:7117" or ":7117" (all). */
#pragma once
#include "base/error.h"

struct address {
	char host[256]; /* "" for every address */
	char port[6];
};

int address_parse(const char *text, struct address *out, struct wick_error *err);
/** @return a listening, non-blocking socket, whose address has been logged; or a negative errno. */
int address_listen(const char *text, struct wick_error *err);

struct address_url {
	char text[96];
};

/** Of a listening socket. With `is_to_visit`, "every address" reads "localhost". */
struct address_url address_url(int fd, bool is_to_visit);
/** Whether only this machine can reach the socket. */
bool address_is_loopback(int fd);
/** Whether a Host header, with or without its port, can mean nothing but this machine. */
bool address_names_loopback(const char *host);
