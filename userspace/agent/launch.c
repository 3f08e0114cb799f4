#include "userspace/agent/launch.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_BY_SIGNAL = 128
};

static _Noreturn void run_when_told(int fd, char **argv)
{
	char go;
	if (TEMP_FAILURE_RETRY(read(fd, &go, 1)) != 1)
		_exit(EXIT_FAILURE);
	execvp(argv[0], argv);
	int cause = errno;
	send(fd, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int launch_prepare(struct launch *launch, char **argv, struct wick_error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_sys(err, -errno, "start %s", argv[0]);
	signal(SIGCHLD, SIG_DFL); /* if it were ignored, the exit status would be thrown away */
	pid_t pid = fork();
	int cause = errno;
	close(ends[pid != 0]);
	if (pid == 0)
		run_when_told(ends[1], argv);
	*launch = (struct launch){ argv[0], MAX(pid, 0), ends[0] };
	return pid < 0 ? error_sys(err, -cause, "start %s", argv[0]) : 0;
}

char *launch_find_program(const struct launch *launch)
{
	if (strchr(launch->name, '/'))
		return strdup(launch->name);
	for (const char *dir = getenv("PATH") ?: "/bin:/usr/bin", *end; *dir; dir = end + !!*end) {
		end = strchrnul(dir, ':');
		char *path;
		if (asprintf(&path, "%.*s%s%s", (int)(end - dir), dir, end > dir ? "/" : "",
			     launch->name) < 0)
			return NULL;
		if (access(path, X_OK) == 0)
			return path;
		free(path);
	}
	return NULL;
}

int launch_start(struct launch *launch, struct wick_error *err)
{
	AUTO(fd) int fd = MOVE_FD(launch->fd);
	int cause;
	if (send(fd, "", 1, MSG_NOSIGNAL) == 1 &&
	    TEMP_FAILURE_RETRY(read(fd, &cause, sizeof(cause))) == sizeof(cause))
		return error_sys(err, -cause, "run %s", launch->name);
	return 0;
}

int launch_wait(struct launch *launch)
{
	fd_drop(&launch->fd);
	sigset_t signals;
	sigprocmask(SIG_BLOCK, NULL, &signals);
	sigdelset(&signals, SIGPIPE); /* these two come from wick's own writes */
	sigdelset(&signals, SIGXFSZ);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	int status = 0;
	for (bool has_told = false; waitpid(launch->pid, &status, WNOHANG) == 0;) {
		siginfo_t signal;
		if (sigtimedwait(&signals, &signal, &(struct timespec){ .tv_sec = 1 }) < 0) {
			if (!EXCHANGE(has_told, true))
				log_info("waiting for %s to end", launch->name);
		} else if (signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL) {
			kill(launch->pid, signal.si_signo);
		}
	}
	launch->pid = 0;
	return WIFSIGNALED(status) ? EXIT_BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

void launch_drop(struct launch *launch)
{
	if (launch->pid)
		launch_wait(launch);
	fd_drop(&launch->fd);
}
