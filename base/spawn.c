#include "base/spawn.h"

#include <signal.h>
#include <spawn.h>

#include "base/text.h"

static int prepare(posix_spawn_file_actions_t *actions, posix_spawnattr_t *attributes, int kept_fd)
{
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	short flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
	int rc = posix_spawnattr_setflags(attributes, flags)
			 ?: posix_spawnattr_setsigmask(attributes, &none)
			 ?: posix_spawnattr_setsigdefault(attributes, &all)
			 ?: posix_spawn_file_actions_adddup2(actions, kept_fd, SPAWNED_FD)
			 ?: posix_spawn_file_actions_addclosefrom_np(actions, SPAWNED_FD + 1);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		rc = rc ?: posix_spawn_file_actions_addclose(actions, fd);
	return rc;
}

pid_t spawn_self(const char *const *arguments, const char *variable, int fd)
{
	/* The rest of the environment may hold secrets. */
	const char *variables[4] = { variable };
	size_t count = !!variable;
	for (char **each = environ; each && *each && count + 1 < ARRAY_LEN(variables); each++)
		if (text_starts_with(*each, "LD_LIBRARY_PATH=") || text_starts_with(*each, "TZ="))
			variables[count++] = *each;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	pid_t pid = 0;
	int rc = prepare(&actions, &attributes, fd)
			 ?: posix_spawn(&pid, "/proc/self/exe", &actions, &attributes,
					(char *const *)arguments, (char *const *)variables);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return rc ? -rc : pid;
}
