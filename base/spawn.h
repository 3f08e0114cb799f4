/** @file Running this program again, as a worker. */
#pragma once
#include <sys/types.h>

/** The one descriptor that the worker starts with. */
#define SPAWNED_FD 3

/**
 * In a session of its own, with default signals, and an environment of only the loader's path, the
 * time zone and `variable` ("NAME=VALUE" or NULL). @return its id, or a negative errno.
 */
pid_t spawn_self(const char *const *arguments, const char *variable, int fd);
