#include "userspace/agent/taps.h"

#include <sys/eventfd.h>
#include <wick/operations.h>

#include "base/thread.h"

int taps_init(struct taps *taps, struct wick_error *err)
{
	if ((taps->opened_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0 ||
	    (taps->finished_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
		return error_sys(err, -errno, "make an eventfd");
	return 0;
}

void taps_drop(struct taps *taps)
{
	for (int i = 0; i < MAX_TAPS; i++)
		wick_profile_free(taps_close(taps, i));
	fd_drop(&taps->opened_fd);
	fd_drop(&taps->finished_fd);
}

int taps_open(struct taps *taps, int64_t length_ns)
{
	HOLD(&taps->lock);
	for (int i = 0; i < MAX_TAPS; i++) {
		if (!taps->each[i].serial) {
			taps->each[i] = (struct tap){ ++taps->last_serial, length_ns };
			eventfd_write(taps->opened_fd, 1);
			return i;
		}
	}
	return -EBUSY;
}

bool taps_is_finished(struct taps *taps, int index)
{
	HOLD(&taps->lock);
	return taps->each[index].is_finished;
}

struct wick_profile *taps_close(struct taps *taps, int index)
{
	HOLD(&taps->lock);
	return EXCHANGE(taps->each[index], (struct tap){ 0 }).profile;
}

int64_t taps_next_cut(struct taps *taps, int64_t window_start_ns, int64_t now_ns)
{
	HOLD(&taps->lock);
	int64_t cut_ns = INT64_MAX;
	for (struct tap *tap = taps->each; tap < taps->each + MAX_TAPS; tap++) {
		if (!tap->serial || tap->is_finished)
			continue;
		tap->from_ns = tap->from_ns ?: now_ns;
		/* The first cut comes late if the finisher is busy, and the length counts from
		 * there. */
		if (!tap->until_ns && window_start_ns >= tap->from_ns)
			tap->until_ns = window_start_ns + tap->length_ns;
		int64_t next_ns = tap->until_ns ?: tap->from_ns;
		if (next_ns > window_start_ns)
			cut_ns = MIN(cut_ns, next_ns);
	}
	return cut_ns;
}

/* Merging takes a while, and the recorder must not wait for the lock. */
static bool borrow(struct taps *taps, struct tap *tap, const struct window *window,
		   struct tap *copy)
{
	HOLD(&taps->lock);
	if (!tap->until_ns || tap->is_finished || window->start_ns < tap->from_ns)
		return false;
	*copy = *tap;
	tap->profile = NULL;
	return true;
}

static void give_back(struct taps *taps, struct tap *tap, struct tap *copy, size_t byte_limit)
{
	HOLD(&taps->lock);
	if (tap->serial != copy->serial)
		return;
	*tap = *copy;
	copy->profile = NULL;
	size_t bytes = 0;
	for (int i = 0; i < MAX_TAPS; i++)
		bytes += taps->each[i].bytes;
	tap->is_finished |= bytes > byte_limit;
	if (tap->is_finished)
		eventfd_write(taps->finished_fd, 1);
}

void taps_offer(struct taps *taps, const struct window *window)
{
	int64_t end_ns = window->start_ns + wick_profile_view(window->profile).header.duration_ns;
	for (struct tap *tap = taps->each, copy; tap < taps->each + MAX_TAPS; tap++) {
		if (!borrow(taps, tap, window, &copy))
			continue;
		/* If a reload has changed the event, the profile ends there. */
		int rc = kinds_merge_next(&copy.profile, window->profile,
					  WICK_MERGE_DROP_TIMESTAMPS, NULL);
		if (rc == -ENOMEM)
			wick_profile_free(MOVE(copy.profile));
		copy.bytes = copy.profile ? wick_profile_bytes(copy.profile) : 0;
		copy.is_finished = rc < 0 || end_ns >= copy.until_ns;
		give_back(taps, tap, &copy, 2 * window->sources->byte_limit);
		wick_profile_free(copy.profile);
	}
}
