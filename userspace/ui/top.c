#include "userspace/ui/top.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "base/file.h"
#include "base/thread.h"
#include "userspace/profile/kinds.h"
#include "userspace/ui/top_screen.h"

enum {
	RECENT_WINDOWS = 5
};

struct top {
	int wake_fd, signal_fd;
	pthread_t thread;
	bool has_thread;
	_Atomic bool is_ending;

	pthread_mutex_t lock;
	struct wick_profile *windows[RECENT_WINDOWS];
	size_t added;

	/* The thread's. */
	struct terminal terminal;
	struct top_screen screen;
	struct wick_profile *shown; /* the windows as one, which a pause keeps */
	struct wick_error problem;
};

int top_new(struct top **out, struct wick_error *err)
{
	int rc = terminal_check(err);
	if (rc < 0)
		return rc;
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGWINCH);
	sigaddset(&signals, SIGTSTP);
	sigaddset(&signals, SIGCONT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	struct top *top = *out = malloc(sizeof(*top));
	if (!top)
		return error_no_memory(err);
	*top = (struct top){ eventfd(0, EFD_CLOEXEC), signalfd(-1, &signals, SFD_CLOEXEC),
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .screen.problem = "waiting for the first samples" };
	return top->wake_fd < 0 || top->signal_fd < 0
		       ? error_sys(err, -errno, "wait for the terminal")
		       : 0;
}

int top_add_window(void *context, const struct wick_profile *window, struct wick_error *err)
{
	struct top *top = context;
	AUTO(wick_profile) struct wick_profile *copy = NULL;
	int rc = wick_profile_merge(&copy, window, WICK_MERGE_DROP_TIMESTAMPS, err);
	if (rc < 0)
		return rc;
	HOLD(&top->lock);
	size_t slot = top->added++ % RECENT_WINDOWS;
	copy = EXCHANGE(top->windows[slot], copy);
	eventfd_write(top->wake_fd, 1);
	return 0;
}

static int take_windows(struct top *top)
{
	wick_profile_free(MOVE(top->shown));
	HOLD(&top->lock);
	for (size_t i = top->added - MIN(top->added, RECENT_WINDOWS); i < top->added; i++)
		if (kinds_merge_next(&top->shown, top->windows[i % RECENT_WINDOWS], 0,
				     &top->problem) < 0)
			return top->problem.code;
	return 0;
}

static void refill(struct top *top)
{
	struct top_screen *screen = &top->screen;
	AUTO(wick_profile) struct wick_profile *copy = NULL;
	int rc = screen->is_paused ? 0 : take_windows(top);
	if (!rc && !top->shown)
		return;
	top_model_drop(&screen->model);
	rc = rc ?: wick_profile_merge(&copy, top->shown, 0, &top->problem)
		     ?: top_model_fill(&screen->model, &copy, &screen->choice, &top->problem);
	screen->problem = rc < 0 ? top->problem.text : NULL;
}

/* In one write, so that nothing flickers. */
static void draw(struct top *top)
{
	AUTO(heap) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (out)
		top_screen_draw(&top->screen, terminal_size(), out);
	if (out && fclose(out) == 0 && text)
		file_write_all(STDOUT_FILENO, text, size);
}

/* @return whether to go on. */
static bool take_keys(struct top *top)
{
	char bytes[256];
	ssize_t size = read(STDIN_FILENO, bytes, sizeof(bytes));
	for (size_t at = 0, used; (ssize_t)at < size; at += used) {
		enum top_action action = top_screen_press(
			&top->screen, terminal_decode_key(bytes + at, size - at, &used));
		if (action == TOP_QUIT)
			return false;
		if (action == TOP_REFILL)
			refill(top);
	}
	return size > 0 || (size < 0 && (errno == EINTR || errno == EAGAIN));
}

static void take_signal(struct top *top)
{
	struct signalfd_siginfo signal;
	if (read(top->signal_fd, &signal, sizeof(signal)) <= 0 || signal.ssi_signo == SIGWINCH)
		return;
	if (signal.ssi_signo == SIGTSTP) {
		terminal_leave(&top->terminal);
		raise(SIGSTOP);
	}
	terminal_enter(&top->terminal);
}

static void *show(void *context)
{
	struct top *top = context;
	struct pollfd waits[] = { { STDIN_FILENO, POLLIN },
				  { top->wake_fd, POLLIN },
				  { top->signal_fd, POLLIN } };
	/* So that in the background it stops, and leaves the terminal to the shell. */
	sigset_t background;
	sigemptyset(&background);
	sigaddset(&background, SIGTTOU);
	sigaddset(&background, SIGTTIN);
	pthread_sigmask(SIG_UNBLOCK, &background, NULL);
	terminal_enter(&top->terminal);
	while (!top->is_ending) {
		draw(top);
		TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), -1));
		if (waits[0].revents && !take_keys(top)) {
			kill(getpid(), SIGTERM);
			break;
		}
		if (waits[1].revents && eventfd_read(top->wake_fd, &(eventfd_t){ 0 }) == 0 &&
		    !top->screen.is_paused)
			refill(top);
		if (waits[2].revents)
			take_signal(top);
	}
	terminal_leave(&top->terminal);
	return NULL;
}

int top_start(void *context, struct wick_error *err)
{
	struct top *top = context;
	int rc = thread_start(&top->thread, show, top);
	top->has_thread = rc == 0;
	return rc < 0 ? error_sys(err, rc, "start the screen") : 0;
}

void top_free(struct top *top)
{
	if (!top)
		return;
	top->is_ending = true;
	if (top->has_thread && eventfd_write(top->wake_fd, 1) == 0)
		pthread_join(top->thread, NULL);
	for (size_t i = 0; i < RECENT_WINDOWS; i++)
		wick_profile_free(top->windows[i]);
	wick_profile_free(top->shown);
	top_screen_drop(&top->screen);
	fd_drop(&top->wake_fd);
	fd_drop(&top->signal_fd);
	free(top);
}
