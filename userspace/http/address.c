#include "userspace/http/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>

#include "base/log.h"
#include "base/text.h"

enum {
	BACKLOG = 64
};

int address_parse(const char *text, struct address *out, struct wick_error *err)
{
	const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
	const char *host = colon ? text : "127.0.0.1";
	size_t length = colon ? (size_t)(colon - text) : strlen(host);
	bool has_brackets = length > 2 && host[0] == '[' && host[length - 1] == ']';
	if (has_brackets) {
		host++;
		length -= 2;
	}
	if (!*port || port[strspn(port, "0123456789")] || strlen(port) >= sizeof(out->port) ||
	    strtol(port, NULL, 10) > UINT16_MAX || length >= sizeof(out->host) ||
	    strcspn(host, has_brackets ? "[]/ " : "[]/ :") < length)
		return error_set(
			err, -EINVAL,
			"'%s' is not an address such as 7117, 10.0.0.1:7117, [::1]:7117 or :7117",
			text);
	snprintf(out->host, sizeof(out->host), "%.*s", (int)length, host);
	snprintf(out->port, sizeof(out->port), "%s", port);
	return 0;
}

static int listen_at(const struct addrinfo *place)
{
	AUTO(fd) int fd = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ true }, sizeof(int));
	setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ false }, sizeof(int));
	if (bind(fd, place->ai_addr, place->ai_addrlen) < 0 || listen(fd, BACKLOG) < 0)
		return -errno;
	return MOVE_FD(fd);
}

static int listen_on(const char *host, const char *port, struct wick_error *err)
{
	struct addrinfo *places;
	int rc = getaddrinfo(host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &places);
	if (rc)
		return error_set(err, -EINVAL, "%s", gai_strerror(rc));
	int fd = -EADDRNOTAVAIL;
	for (const struct addrinfo *place = places; place && fd < 0 && fd != -EADDRINUSE;
	     place = place->ai_next)
		fd = listen_at(place);
	freeaddrinfo(places);
	return fd < 0 ? error_set(err, fd, "%s", strerror(-fd)) : fd;
}

static struct address own_address(int fd)
{
	struct address address = { "", "" };
	struct sockaddr_storage own;
	socklen_t size = sizeof(own);
	if (getsockname(fd, (struct sockaddr *)&own, &size) == 0)
		getnameinfo((struct sockaddr *)&own, size, address.host, sizeof(address.host),
			    address.port, sizeof(address.port), NI_NUMERICHOST | NI_NUMERICSERV);
	return address;
}

struct address_url address_url(int fd, bool is_to_visit)
{
	struct address own = own_address(fd);
	bool is_every = !strcmp(own.host, "::") || !strcmp(own.host, "0.0.0.0");
	const char *host = is_every && is_to_visit ? "localhost" : own.host;
	struct address_url url;
	snprintf(url.text, sizeof(url.text),
		 strchr(host, ':') ? "http://[%.64s]:%s" : "http://%.64s:%s", host, own.port);
	return url;
}

static bool is_loopback_number(const char *host)
{
	struct in_addr four;
	struct in6_addr six;
	if (inet_pton(AF_INET, host, &four) == 1)
		return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return inet_pton(AF_INET6, host, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

bool address_is_loopback(int fd)
{
	return is_loopback_number(own_address(fd).host);
}

bool address_names_loopback(const char *host)
{
	char with_port[sizeof(struct address) + 8];
	struct address address;
	bool has_port = strchr(host, ':') && !text_ends_with(host, "]");
	snprintf(with_port, sizeof(with_port), has_port ? "%s" : "%s:80", host);
	return address_parse(with_port, &address, NULL) == 0 &&
	       (!strcasecmp(address.host, "localhost") || is_loopback_number(address.host));
}

int address_listen(const char *text, struct wick_error *err)
{
	struct address address;
	int fd = address_parse(text, &address, err);
	if (fd < 0)
		return fd;
	fd = listen_on(*address.host ? address.host : "::", address.port, err);
	if (fd == -EAFNOSUPPORT && !*address.host)
		fd = listen_on("0.0.0.0", address.port, err);
	if (fd < 0)
		return error_wrap(err, "listen on %s", text);
	log_info("listening on %s", address_url(fd, false).text);
	return fd;
}
