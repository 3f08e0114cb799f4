#include "userspace/agent/finisher.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"

static void *finish(void *context)
{
	struct finisher *finisher = context;
	struct window *window = finisher->window;
	int64_t deadline_ns = finisher->naming_wait_ns;
	if (deadline_ns != SYMBOLIZER_NO_DEADLINE)
		deadline_ns += clock_ns(CLOCK_MONOTONIC);
	window_check_files(window);
	/* Addresses and build ids are worth keeping even without names. */
	if (names_fill(finisher->symbolizer, window->profile, window->files.items,
		       window->files.count, deadline_ns, &finisher->err) < 0)
		log_warning("some frames have no names: %s", finisher->err.text);
	if (data_names_fill(finisher->symbolizer, window->profile, window->files.items,
			    window->files.count, &window->data_touches, &finisher->err) < 0)
		log_warning("some data has no names: %s", finisher->err.text);
	if (finisher->taps)
		taps_offer(finisher->taps, window);
	finisher->result = finisher->destination.deliver(finisher->destination.context,
							 window->profile, &finisher->err);
	eventfd_write(finisher->done_fd, 1);
	return NULL;
}

void finisher_start(struct finisher *finisher, struct window *window)
{
	finisher->window = window;
	finisher->has_thread = pthread_create(&finisher->thread, NULL, finish, finisher) == 0;
	if (!finisher->has_thread) /* the ring has to hold what comes meanwhile */
		finish(finisher);
}

struct window *finisher_collect(struct finisher *finisher)
{
	if (EXCHANGE(finisher->has_thread, false))
		pthread_join(finisher->thread, NULL);
	eventfd_t count;
	eventfd_read(finisher->done_fd, &count);
	return MOVE(finisher->window);
}
